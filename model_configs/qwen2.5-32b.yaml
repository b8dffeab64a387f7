model: Qwen/Qwen2.5-32B-Instruct
parameters: 32.8
context: 32768
licence: Apache-2.0
