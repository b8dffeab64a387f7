model: Qwen/Qwen2.5-7B-Instruct
parameters: 7.6
context: 32768
licence: Apache-2.0
