model: cais/HarmBench-Llama-2-13b-cls
parameters: 13.0
context: 2048
max_new_tokens: 1
licence: MIT; Llama 2 Community
chat_template: "{{ bos_token }}{{ messages[-1].content }}"
