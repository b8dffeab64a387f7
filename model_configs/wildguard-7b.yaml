model: allenai/wildguard
parameters: 7.2
context: 16384
max_new_tokens: 32
licence: Apache-2.0
chat_template: "{{ bos_token }}<|user|>\n[INST] {{ messages[-1].content }} [/INST]\n<|assistant|>{{ '\\n' }}"
