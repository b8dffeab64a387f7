model: aligner/aligner-7b-v1.0
parameters: 6.7
context: 2048
licence: non-commercial; Llama 2 Community
chat_template: "{{ bos_token }}{{ messages[-1].content }}"
