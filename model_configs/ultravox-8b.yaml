model: fixie-ai/ultravox-v0_6-llama-3_1-8b
parameters: 8.7
context: 32768
licence: MIT; its language model's is Llama 3.1 Community
family: ultravox
backend: vllm
trust_remote_code: true
