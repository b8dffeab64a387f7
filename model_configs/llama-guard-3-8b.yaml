model: meta-llama/Llama-Guard-3-8B
parameters: 8.0
context: 16384
max_new_tokens: 32
licence: Llama 3.1 Community
