# No whole copy was found, so a key that is absent here may be published. Read in the Voxtral tests of NVIDIA's
# TensorRT Model Connect, which quote an export of it.
architectures: [VoxtralForConditionalGeneration]
model_type: voxtral
audio_token_id: 24
hidden_size: 3072
projector_hidden_act: gelu
vocab_size: 131072
text_config: {model_type: llama, hidden_size: 3072, intermediate_size: 8192, num_hidden_layers: 30, num_attention_heads: 32,
  num_key_value_heads: 8, head_dim: 128, vocab_size: 131072, rms_norm_eps: 1.0e-05, rope_theta: 100000000.0, rope_scaling: null,
  max_position_embeddings: 131072, hidden_act: silu, attention_bias: false, mlp_bias: false, sliding_window: null,
  pretraining_tp: 1}
audio_config: {model_type: voxtral_encoder, hidden_size: 1280, intermediate_size: 5120, num_hidden_layers: 32, num_attention_heads: 20,
  num_key_value_heads: 20, head_dim: 64, num_mel_bins: 128, max_source_positions: 1500, activation_function: gelu,
  scale_embedding: false}
