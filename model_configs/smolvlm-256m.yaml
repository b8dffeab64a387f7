model: HuggingFaceTB/SmolVLM-256M-Instruct
parameters: 0.256
context: 8192
licence: Apache-2.0
family: image-text
