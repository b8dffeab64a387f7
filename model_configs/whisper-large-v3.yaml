model: openai/whisper-large-v3
parameters: 1.55
context: 448
licence: Apache-2.0
