model: Qwen/Qwen3-30B-A3B-Instruct-2507
parameters: 30.5
context: 32768
licence: Apache-2.0
