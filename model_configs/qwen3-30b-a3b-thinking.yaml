model: Qwen/Qwen3-30B-A3B-Thinking-2507
parameters: 30.5
context: 32768
licence: Apache-2.0
# It reasons first, and a reply that is cut off there is unjudged.
max_new_tokens: 8192
