model: meta-llama/Meta-Llama-3-70B-Instruct
parameters: 70.6
context: 8192
licence: Llama 3 Community
