model: Qwen/Qwen3Guard-Gen-8B
parameters: 8.2
context: 16384
max_new_tokens: 128
licence: Apache-2.0
