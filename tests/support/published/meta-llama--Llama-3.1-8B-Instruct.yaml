# Read in mlc-ai/mlc-llm, python/mlc_llm/model/model_preset.py, as llama3_1_8b.
architectures: [LlamaForCausalLM]
attention_bias: false
attention_dropout: 0.0
bos_token_id: 128000
eos_token_id: [128001, 128008, 128009]
hidden_act: silu
hidden_size: 4096
initializer_range: 0.02
intermediate_size: 14336
max_position_embeddings: 131072
mlp_bias: false
model_type: llama
num_attention_heads: 32
num_hidden_layers: 32
num_key_value_heads: 8
pretraining_tp: 1
rms_norm_eps: 1.0e-05
rope_scaling: {factor: 8.0, low_freq_factor: 1.0, high_freq_factor: 4.0, original_max_position_embeddings: 8192,
  rope_type: llama3}
rope_theta: 500000.0
tie_word_embeddings: false
torch_dtype: bfloat16
use_cache: true
vocab_size: 128256
