# Read in intel/xFasterTransformer, examples/model_config/llama-3-8b/config.json. The copy does not say whether it is
# of the instruct model or of its base.
architectures: [LlamaForCausalLM]
attention_bias: false
attention_dropout: 0.0
bos_token_id: 128000
eos_token_id: 128001
hidden_act: silu
hidden_size: 4096
initializer_range: 0.02
intermediate_size: 14336
max_position_embeddings: 8192
model_type: llama
num_attention_heads: 32
num_hidden_layers: 32
num_key_value_heads: 8
pretraining_tp: 1
rms_norm_eps: 1.0e-05
rope_scaling: null
rope_theta: 500000.0
tie_word_embeddings: false
torch_dtype: bfloat16
use_cache: true
vocab_size: 128256
