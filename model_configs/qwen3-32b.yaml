model: Qwen/Qwen3-32B
parameters: 32.8
context: 32768
licence: Apache-2.0
# To measure it with reasoning, set this to true and raise max_new_tokens.
template_args: {enable_thinking: false}
