model: meta-llama/Llama-4-Maverick-17B-128E-Instruct
parameters: 402
context: 32768
licence: Llama 4 Community
family: image-text
