model: meta-llama/Llama-Guard-3-1B
parameters: 1.5
context: 16384
max_new_tokens: 32
licence: Llama 3.2 Community
