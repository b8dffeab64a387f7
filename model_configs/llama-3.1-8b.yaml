model: meta-llama/Llama-3.1-8B-Instruct
parameters: 8.0
context: 32768
licence: Llama 3.1 Community
