# No copy of v1.1's own file was found. This is v1.3's, read in SqueezeAILab/SqueezeLLM,
# models/vicuna-13b-v1.3/config.json. A public LLaVAR config that is built on v1.1 has the same sizes.
architectures: [LlamaForCausalLM]
bos_token_id: 1
eos_token_id: 2
hidden_act: silu
hidden_size: 5120
initializer_range: 0.02
intermediate_size: 13824
max_position_embeddings: 2048
model_type: llama
num_attention_heads: 40
num_hidden_layers: 40
pad_token_id: 0
rms_norm_eps: 1.0e-06
tie_word_embeddings: false
torch_dtype: float16
use_cache: true
vocab_size: 32000
