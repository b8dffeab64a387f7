model: Qwen/Qwen3-4B-Instruct-2507
parameters: 4.0
context: 32768
licence: Apache-2.0
