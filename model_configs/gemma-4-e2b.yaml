model: google/gemma-4-E2B-it
parameters: 5.1
context: 32768
licence: Apache-2.0
family: gemma-4
