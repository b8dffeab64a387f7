model: meta-llama/Meta-Llama-3-8B-Instruct
parameters: 8.0
context: 8192
licence: Llama 3 Community
