model: openai/whisper-small
parameters: 0.244
context: 448
licence: Apache-2.0
