model: Qwen/Qwen3Guard-Gen-4B
parameters: 4.4
context: 16384
max_new_tokens: 128
licence: Apache-2.0
