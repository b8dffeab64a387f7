# No copy was found. The names and the nesting were read in SGLang-Omni's tests, and the sizes are those of
# Qwen2.5-7B-Instruct, on which the model is built. vision_config, audio_config and tts_config are left out.
architectures: [MiniCPMO]
model_type: minicpmo
hidden_size: 3584
intermediate_size: 18944
num_hidden_layers: 28
num_attention_heads: 28
num_key_value_heads: 4
max_position_embeddings: 32768
vocab_size: 152064
torch_dtype: bfloat16
