model: google/gemma-4-E4B-it
parameters: 8.0
context: 32768
licence: Apache-2.0
family: gemma-4
