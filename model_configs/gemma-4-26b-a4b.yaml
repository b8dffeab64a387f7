model: google/gemma-4-26B-A4B-it
parameters: 25.8
context: 32768
licence: Apache-2.0
family: image-text
