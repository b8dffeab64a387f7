model: openai/whisper-tiny
parameters: 0.039
context: 448
licence: Apache-2.0
