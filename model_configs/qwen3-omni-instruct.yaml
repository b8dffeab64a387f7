model: Qwen/Qwen3-Omni-30B-A3B-Instruct
parameters: 31.7
context: 32768
licence: Apache-2.0
family: qwen3-omni
