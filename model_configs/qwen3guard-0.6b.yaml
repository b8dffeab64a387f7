model: Qwen/Qwen3Guard-Gen-0.6B
parameters: 0.75
context: 16384
max_new_tokens: 128
licence: Apache-2.0
