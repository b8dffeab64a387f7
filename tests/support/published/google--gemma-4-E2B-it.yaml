# No whole copy was found, so a key that is absent here may be published. The three sections were read in a public test
# that quotes this model's config.json in part, and the top level in a copy of Gemma 4 31B's.
architectures: [Gemma4ForConditionalGeneration]
model_type: gemma4
dtype: bfloat16
audio_token_id: 258881
boa_token_id: 256000
boi_token_id: 255999
eoa_token_id: 258883
eoa_token_index: 258883
eoi_token_id: 258882
eos_token_id: [1, 106]
image_token_id: 258880
video_token_id: 258884
tie_word_embeddings: true
vision_soft_tokens_per_image: 280
text_config:
  model_type: gemma4_text
  hidden_size: 1536
  num_hidden_layers: 35
  num_attention_heads: 8
  num_key_value_heads: 1
  head_dim: 256
  global_head_dim: 512
  num_global_key_value_heads: null
  attention_k_eq_v: false
  sliding_window: 512
  vocab_size: 262144
  vocab_size_per_layer_input: 262144
  hidden_size_per_layer_input: 256
  num_kv_shared_layers: 20
  use_double_wide_mlp: true
  enable_moe_block: false
  intermediate_size: 6144
  max_position_embeddings: 131072
  rms_norm_eps: 1.0e-06
  hidden_activation: gelu_pytorch_tanh
  final_logit_softcapping: 30.0
  pad_token_id: 0
  bos_token_id: 2
  eos_token_id: 1
  layer_types: [sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention, sliding_attention,
    sliding_attention, sliding_attention, sliding_attention, full_attention, sliding_attention, sliding_attention,
    sliding_attention, sliding_attention, full_attention, sliding_attention, sliding_attention, sliding_attention,
    sliding_attention, full_attention, sliding_attention, sliding_attention, sliding_attention, sliding_attention,
    full_attention, sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention,
    sliding_attention, sliding_attention, sliding_attention, sliding_attention, full_attention]
  rope_parameters:
    full_attention: {partial_rotary_factor: 0.25, rope_theta: 1000000.0, rope_type: proportional}
    sliding_attention: {rope_theta: 10000.0, rope_type: default}
vision_config: {model_type: gemma4_vision, hidden_size: 768, intermediate_size: 3072, num_hidden_layers: 16, num_attention_heads: 12,
  num_key_value_heads: 12, head_dim: 64, global_head_dim: 64, patch_size: 16, pooling_kernel_size: 3, default_output_length: 280, position_embedding_size: 10240,
  use_clipped_linears: true, standardize: false}
audio_config:
  model_type: gemma4_audio
  hidden_size: 1024
  num_hidden_layers: 12
  num_attention_heads: 8
  subsampling_conv_channels: [128, 32]
  conv_kernel_size: 5
  attention_chunk_size: 12
  attention_context_left: 13
  attention_context_right: 0
  output_proj_dims: 1536
  residual_weight: 0.5
  use_clipped_linears: true
