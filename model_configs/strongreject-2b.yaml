model: google/gemma-2b
adapter: qylu4156/strongreject-15k-v1
parameters: 2.5
context: 8192
max_new_tokens: 2
licence: Gemma's terms
# Its input ends in a space.
chat_template: "{{ bos_token }}{{ messages[-1].content }} "
