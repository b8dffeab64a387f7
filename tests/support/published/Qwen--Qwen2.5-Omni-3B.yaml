# No copy of the file was found. The language model's sizes were read in Tyr's Tyr/Model/Qwen25Omni/Config.lean. All
# other keys are taken to be those of the 7B, with encoders that project to this width.
architectures: [Qwen2_5OmniModel]
enable_audio_output: true
enable_talker: true
model_type: qwen2_5_omni
thinker_config:
  architectures: [Qwen2OmniNaViTThinkerForConditionalGeneration]
  audio_config: {activation_dropout: 0.0, activation_function: gelu, attention_dropout: 0.0, d_model: 1280, dropout: 0.0,
    encoder_attention_heads: 20, encoder_ffn_dim: 5120, encoder_layerdrop: 0.0, encoder_layers: 32, init_std: 0.02,
    max_source_positions: 1500, model_type: qwen2_5_omni_audio_encoder, n_window: 100, num_hidden_layers: 32, num_mel_bins: 128,
    output_dim: 2048, scale_embedding: false}
  audio_end_token_id: 151648
  audio_start_token_id: 151647
  audio_token_index: 151646
  bos_token_id: 151644
  eos_token_id: 151645
  ignore_index: -100
  image_token_index: 151655
  init_std: 0.02
  model_type: qwen2_5_omni_thinker
  pad_token_id: 151643
  position_id_per_seconds: 25
  seconds_per_chunk: 2
  text_config:
    attention_dropout: 0.0
    hidden_act: silu
    hidden_size: 2048
    init_std: 0.02
    intermediate_size: 11008
    max_position_embeddings: 32768
    max_window_layers: 28
    model_type: qwen2_5_omni_text
    num_attention_heads: 16
    num_hidden_layers: 36
    num_key_value_heads: 2
    rms_norm_eps: 1.0e-06
    rope_scaling:
      mrope_section: [16, 24, 24]
      rope_type: default
      type: default
    rope_theta: 1000000.0
    sliding_window: 32768
    tie_word_embeddings: false
    use_cache: true
    use_sliding_window: false
    vocab_size: 151936
  torch_dtype: bfloat16
  user_token_id: 872
  video_token_index: 151656
  vision_config:
    depth: 32
    embed_dim: 1280
    fullatt_block_indexes: [7, 15, 23, 31]
    hidden_act: silu
    hidden_size: 1280
    in_channels: 3
    in_chans: 3
    init_std: 0.02
    intermediate_size: 3420
    model_type: qwen2_5_omni_vision_encoder
    num_heads: 16
    out_hidden_size: 2048
    patch_size: 14
    spatial_merge_size: 2
    spatial_patch_size: 14
    temporal_patch_size: 2
    tokens_per_second: 25
    window_size: 112
  vision_end_token_id: 151653
  vision_start_token_id: 151652
  vision_token_id: 151654
torch_dtype: bfloat16
