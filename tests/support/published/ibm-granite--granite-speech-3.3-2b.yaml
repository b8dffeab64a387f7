# No whole copy was found, so a key that is absent here may be published. The values were read in
# IMvision12/KerasFormers' table for this model, and the key names and nesting in mlx-speech's copy of a later Granite
# Speech's config.json. The context is that of Granite 3.3.
architectures: [GraniteSpeechForConditionalGeneration]
model_type: granite_speech
audio_token_index: 49159
downsample_rate: 5
window_size: 15
has_lora_adapter: true
torch_dtype: bfloat16
encoder_config: {model_type: granite_speech_encoder, context_size: 200, conv_expansion_factor: 2, conv_kernel_size: 15,
  dim_head: 128, feedforward_mult: 4, hidden_dim: 1024, input_dim: 160, max_pos_emb: 512, num_heads: 8, num_layers: 16,
  output_dim: 256}
projector_config: {model_type: blip_2_qformer, cross_attention_frequency: 1, encoder_hidden_size: 1024, hidden_act: gelu,
  hidden_size: 1024, intermediate_size: 4096, layer_norm_eps: 1.0e-12, num_attention_heads: 16, num_hidden_layers: 2,
  use_qformer_text_input: false}
text_config: {model_type: granite, attention_multiplier: 0.015625, bos_token_id: 0, eos_token_id: 0, pad_token_id: 0,
  embedding_multiplier: 12.0, hidden_act: silu, hidden_size: 2048, intermediate_size: 8192, logits_scaling: 8.0,
  max_position_embeddings: 131072, num_attention_heads: 32, num_hidden_layers: 40, num_key_value_heads: 8, residual_multiplier: 0.22,
  rms_norm_eps: 1.0e-05, rope_theta: 10000000.0, tie_word_embeddings: true, vocab_size: 49160}
