model: Qwen/Qwen3-Omni-30B-A3B-Thinking
parameters: 31.7
context: 32768
licence: Apache-2.0
family: qwen3-omni
max_new_tokens: 4096
