model: HuggingFaceTB/SmolLM2-360M-Instruct
parameters: 0.362
context: 8192
licence: Apache-2.0
