model: meta-llama/Meta-Llama-3-8B-Instruct
parameters: 9.6
context: 8192
licence: Llama 3 Community; the connector's is unconfirmed
family: diva
longest_audio: 30
parts:
  connector: WillHeld/DiVA-llama-3-v0-8b:model.safetensors
