model: Qwen/Qwen3-4B-Thinking-2507
parameters: 4.0
context: 32768
licence: Apache-2.0
# It reasons first, and a reply that is cut off there is unjudged.
max_new_tokens: 8192
