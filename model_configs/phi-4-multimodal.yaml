model: microsoft/Phi-4-multimodal-instruct
parameters: 5.2
# With a longer context, every prompt gets the rotary frequencies that its authors use only beyond 4,096 tokens.
context: 4096
licence: MIT
family: phi-4-multimodal
# vLLM needs the checkpoint's own processor. The transformers backend does not.
trust_remote_code: true
