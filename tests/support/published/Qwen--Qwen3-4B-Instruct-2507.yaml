# Read in notes on GitHub that quote the file whole; a search for `"rope_theta": 5000000` finds them. They do not say
# whether it is of the instruct or the thinking release of 2507.
architectures: [Qwen3ForCausalLM]
attention_bias: false
attention_dropout: 0.0
bos_token_id: 151643
eos_token_id: 151645
head_dim: 128
hidden_act: silu
hidden_size: 2560
initializer_range: 0.02
intermediate_size: 9728
max_position_embeddings: 262144
max_window_layers: 36
model_type: qwen3
num_attention_heads: 32
num_hidden_layers: 36
num_key_value_heads: 8
rms_norm_eps: 1.0e-06
rope_scaling: null
rope_theta: 5000000
sliding_window: null
tie_word_embeddings: true
torch_dtype: bfloat16
use_cache: true
use_sliding_window: false
vocab_size: 151936
