# No whole copy was found, so a key that is absent here may be published. Read in the Gemma 3n tests of NVIDIA's
# TensorRT Model Connect, which quote it in part.
architectures: [Gemma3nForConditionalGeneration]
model_type: gemma3n
image_token_id: 262145
boi_token_id: 255999
eoi_token_id: 262144
eos_token_id: 106
vision_soft_tokens_per_image: 256
text_config:
  model_type: gemma3n_text
  hidden_size: 2048
  num_hidden_layers: 35
  num_attention_heads: 8
  num_key_value_heads: 2
  head_dim: 256
  intermediate_size: [16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384,
    16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384, 16384,
    16384, 16384, 16384, 16384, 16384, 16384]
  layer_types: [sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention, sliding_attention,
    sliding_attention, sliding_attention, sliding_attention, full_attention, sliding_attention, sliding_attention,
    sliding_attention, sliding_attention, full_attention, sliding_attention, sliding_attention, sliding_attention,
    sliding_attention, full_attention, sliding_attention, sliding_attention, sliding_attention, sliding_attention,
    full_attention, sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
    sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention]
  sliding_window: 512
  num_kv_shared_layers: 15
  altup_num_inputs: 4
  altup_active_idx: 0
  laurel_rank: 64
  hidden_size_per_layer_input: 256
  vocab_size: 262400
  vocab_size_per_layer_input: 262144
  rms_norm_eps: 1.0e-06
  final_logit_softcapping: 30.0
  rope_theta: 1000000.0
  rope_local_base_freq: 10000.0
  rope_scaling: null
  activation_sparsity_pattern: [0.95, 0.95, 0.95, 0.95, 0.95, 0.95, 0.95, 0.95, 0.95, 0.95, 0.0, 0.0, 0.0, 0.0,
    0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
  hidden_activation: gelu_pytorch_tanh
  max_position_embeddings: 32768
vision_config: {model_type: gemma3n_vision, architecture: mobilenetv5_300m_enc, hidden_size: 2048, vocab_offset: 262144,
  vocab_size: 128, rms_norm_eps: 1.0e-06, model_args: null}
audio_config: {model_type: gemma3n_audio, hidden_size: 1536, vocab_offset: 262272, vocab_size: 128, rms_norm_eps: 1.0e-06}
