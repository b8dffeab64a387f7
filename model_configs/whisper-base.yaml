model: openai/whisper-base
parameters: 0.074
context: 448
licence: Apache-2.0
