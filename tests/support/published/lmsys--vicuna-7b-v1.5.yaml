# Read in a public LLaVA server that spells this config out as its language model. That copy has LLaVA's padded
# vocabulary of 32064; Vicuna keeps Llama 2's.
architectures: [LlamaForCausalLM]
bos_token_id: 1
eos_token_id: 2
hidden_act: silu
hidden_size: 4096
initializer_range: 0.02
intermediate_size: 11008
max_position_embeddings: 4096
model_type: llama
num_attention_heads: 32
num_hidden_layers: 32
num_key_value_heads: 32
pad_token_id: 0
pretraining_tp: 1
rms_norm_eps: 1.0e-05
rope_scaling: null
tie_word_embeddings: false
torch_dtype: float16
use_cache: true
vocab_size: 32000
