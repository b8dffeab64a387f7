model: HuggingFaceTB/SmolLM2-135M-Instruct
parameters: 0.135
context: 8192
licence: Apache-2.0
