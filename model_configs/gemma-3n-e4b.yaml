model: google/gemma-3n-E4B-it
parameters: 7.8
context: 32768
licence: Gemma
family: gemma-3n
