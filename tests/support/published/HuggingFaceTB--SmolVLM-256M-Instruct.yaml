# Read on the Hugging Face hub.
architectures: [Idefics3ForConditionalGeneration]
image_token_id: 49190
model_type: idefics3
scale_factor: 4
text_config:
  _flash_attn_2_enabled: true
  architectures: [VLlama3ForCausalLM]
  attention_bias: false
  attention_dropout: 0.0
  bos_token_id: 1
  eos_token_id: 2
  head_dim: 64
  hidden_act: silu
  hidden_size: 576
  initializer_range: 0.041666666666666664
  intermediate_size: 1536
  is_llama_config: true
  max_position_embeddings: 8192
  mlp_bias: false
  model_type: llama
  neftune_noise_alpha: 0.0
  num_attention_heads: 9
  num_hidden_layers: 30
  num_key_value_heads: 3
  pad_token_id: 2
  perceiver_config: {architectures: null, attention_dropout: 0.0, bos_token_id: null, eos_token_id: null, hidden_act: silu,
    model_type: vllama3, num_key_value_heads: 1, pad_token_id: null, qk_layer_norms_perceiver: false, resampler_depth: 6,
    resampler_head_dim: 96, resampler_n_heads: 16, resampler_n_latents: 64, tie_word_embeddings: true, torch_dtype: null}
  pixel_shuffle_factor: 4
  pretraining_tp: 1
  qk_layer_norms: false
  rms_norm_eps: 1.0e-05
  rope_interleaved: false
  rope_scaling: null
  rope_theta: 100000
  tie_word_embeddings: false
  torch_dtype: bfloat16
  transformers.js_config:
    kv_cache_dtype: {fp16: float16, q4f16: float16}
  use_cache: true
  use_resampler: false
  vocab_size: 49280
tie_word_embeddings: false
torch_dtype: bfloat16
transformers.js_config:
  kv_cache_dtype: {q4f16: float16, fp16: float16}
use_cache: true
vision_config:
  use_base_siglip: true
  architectures: null
  attention_dropout: 0.0
  bos_token_id: null
  eos_token_id: null
  hidden_act: gelu_pytorch_tanh
  hidden_size: 768
  image_size: 512
  initializer_range: 0.02
  intermediate_size: 3072
  layer_norm_eps: 1.0e-06
  max_image_size: {longest_edge: 512}
  model_type: idefics3
  num_attention_heads: 12
  num_channels: 3
  num_hidden_layers: 12
  pad_token_id: null
  patch_size: 16
  size: {longest_edge: 2048}
  tie_word_embeddings: false
  torch_dtype: null
vocab_size: 49280
