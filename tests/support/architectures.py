"""Model types, each with the settings that bring out what is unusual in it, by the runner that serves them."""

SLIDING = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA4 = {"vocab_size_per_layer_input": 320, "hidden_size_per_layer_input": 8, "global_head_dim": 64}
SHARED_CACHE = {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "layer_types": SLIDING["layer_types"] * 2}

PACKED = [
    ("qwen2", {}),
    ("qwen3", {}),
    ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}),
    ("mistral", {"sliding_window": 16}),
    ("gemma2", {**SLIDING, "attn_logit_softcapping": 1.0}),
    ("gemma3_text", SLIDING),
    ("phi3", {"head_dim": "omit"}),
    ("gemma4_text", {**SLIDING, **GEMMA4}),
    ("gemma4_text", {**GEMMA4, **SHARED_CACHE}),
]
SERIAL = [
    ("lfm2", {"layer_types": ["conv", "full_attention"], "head_dim": "omit"}),
    ("gpt_oss", {**SLIDING, "num_local_experts": 2, "num_experts_per_tok": 1}),
]
