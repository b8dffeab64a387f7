model: meta-llama/Llama-4-Scout-17B-16E-Instruct
parameters: 109
context: 32768
licence: Llama 4 Community
family: image-text
