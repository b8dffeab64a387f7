# No whole copy was found. text_config was read in the tests of a C++ port of vLLM, and agrees with the defaults of
# transformers' Ministral3Config. The rest is the 3B's, read in mlc-ai/mlc-llm, python/mlc_llm/model/model_preset.py.
architectures: [Mistral3ForConditionalGeneration]
dtype: bfloat16
image_token_index: 10
model_type: mistral3
tie_word_embeddings: false  # not read, but the default of Ministral3Config
multimodal_projector_bias: false
projector_hidden_act: gelu
spatial_merge_size: 2
text_config:
  model_type: ministral3
  hidden_size: 4096
  num_hidden_layers: 34
  num_attention_heads: 32
  num_key_value_heads: 8
  head_dim: 128
  intermediate_size: 14336
  vocab_size: 131072
  rms_norm_eps: 1.0e-05
  max_position_embeddings: 262144
  rope_parameters: {rope_type: yarn, rope_theta: 1000000, factor: 16.0, original_max_position_embeddings: 16384,
    beta_fast: 32.0, beta_slow: 1.0, llama_4_scaling_beta: 0.1}
vision_config:
  attention_dropout: 0.0
  head_dim: 64
  hidden_act: silu
  hidden_size: 1024
  image_size: 1540
  initializer_range: 0.02
  intermediate_size: 4096
  model_type: pixtral
  num_attention_heads: 16
  num_channels: 3
  num_hidden_layers: 24
  patch_size: 14
  rope_parameters: {rope_theta: 10000.0, rope_type: default}
  rope_theta: 10000.0
vision_feature_layer: -1
