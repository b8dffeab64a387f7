"""Tiny random checkpoints of the families that we ported: published configs, file names, key names and dtypes.

Only sizes are changed. The parts have different widths, so that a transposed or misplaced weight does not fit.
tests/data/authors holds what the authors' code made of these exact weights and tokenizers.
"""

import json

import torch
from safetensors.torch import save_file

from tests.support.drawn_weights import drawn, linear, noise, norm, prefixed, repeated
from tests.support.published import published_config, shrunk_config
from tests.support.speech_tokenizers import write_llama3_tokenizer, write_llama_tokenizer, write_qwen2_tokenizer

_LANGUAGE, _WHISPER, _QFORMER = 128, 64, 192
_LORA_RANK, _UNITS = 8, 100

# BEATs iter3+, as third parties' code spells out its `cfg`. The last three keys describe the fine-tuned file's head.
_BEATS = {
    "encoder_layers": 12,
    "encoder_embed_dim": 768,
    "encoder_ffn_embed_dim": 3072,
    "encoder_attention_heads": 12,
    "input_patch_size": 16,
    "embed_dim": 512,
    "conv_bias": False,
    "conv_pos": 128,
    "conv_pos_groups": 16,
    "activation_fn": "gelu",
    "layer_norm_first": False,
    "deep_norm": True,
    "layer_wise_gradient_decay_ratio": 0.6,
    "relative_position_embedding": True,
    "num_buckets": 320,
    "max_distance": 800,
    "gru_rel_pos": True,
    **dict.fromkeys(("dropout", "attention_dropout", "activation_dropout", "dropout_input"), 0.0),
    "encoder_layerdrop": 0.05,
    "finetuned_model": True,
    "predictor_dropout": 0.0,
    "predictor_class": 527,
}
# HuBERT base, as fairseq logs it on loading, without the settings of training. No log of mHuBERT itself was found.
_HUBERT = {
    "encoder_layers": 12,
    "encoder_embed_dim": 768,
    "encoder_ffn_embed_dim": 3072,
    "encoder_attention_heads": 12,
    "_name": "hubert",
    "label_rate": 50,
    "extractor_mode": "default",
    "activation_fn": "gelu",
    "final_dim": 256,
    "untie_final_proj": True,
    "layer_norm_first": False,
    "conv_bias": False,
    "conv_pos": 128,
    "conv_pos_groups": 16,
    "conv_feature_layers": "[(512,10,5)] + [(512,3,2)] * 4 + [(512,2,2)] * 2",
}
_HUBERT_TASK = {
    "_name": "hubert_pretraining",
    "data": "metadata",
    "fine_tuning": False,
    "labels": ["km"],
    "label_rate": 50,
    "sample_rate": 16_000,
    "normalize": False,
}


def make_llama_omni(folder):
    ids = write_llama3_tokenizer(folder / "llm")
    ends = [ids[f"<|{name}|>"] for name in ("end_of_text", "eom_id", "eot_id")]
    config = _language_config(
        "ICTNLP/Llama-3.1-8B-Omni",
        ids,
        bos_token_id=ids["<|begin_of_text|>"],
        eos_token_id=ends,
        speech_encoder_hidden_size=_WHISPER,
        ctc_decoder_config="(1,32,2,48)",
    )
    voice = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "num_hidden_layers": 1}
    generator = linear("input_proj", 32, _LANGUAGE) | _decoder_layers("layers", voice)
    generator |= linear("output_proj", config["unit_vocab_size"] + 1, 32)
    _save(folder / "llm", config, drawn(_omni_layout(config, generator), config["torch_dtype"]), shards=4)
    return _settings(folder, whisper=_make_whisper(folder, "openai/whisper-large-v3"))


def make_llama_omni2(folder):
    ids = write_qwen2_tokenizer(folder / "llm", "<speech>")
    write_qwen2_tokenizer(folder / "llm/tts_tokenizer", "<sep>")
    voice = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = _language_config(
        "ICTNLP/LLaMA-Omni2-0.5B",
        ids,
        bos_token_id=ids["<|endoftext|>"],
        eos_token_id=ids["<|im_end|>"],
        speech_encoder_hidden_size=_WHISPER,
        speech_generator=voice | {"vocab_size": len(ids)},
    )
    generator = prefixed("model.", _language_layout(config["speech_generator"])) | linear("gate.0", 32, 64)
    generator |= linear("input_proj.0", 2 * _LANGUAGE, _LANGUAGE) | linear("input_proj.2", 32, 2 * _LANGUAGE)
    weights = drawn(_omni_layout(config, generator), "bfloat16")
    for model in ("", "speech_generator.model."):  # the embeddings are tied, and the published file stores them twice
        weights[f"{model}lm_head.weight"] = weights[f"{model}model.embed_tokens.weight"].clone()
    _save(folder / "llm", config, weights)
    return _settings(folder, whisper=_make_whisper(folder, "openai/whisper-large-v3"))


def make_diva(folder):
    """The connector's file has the fields of Levanter's `DivaModel`, which saved it."""
    ids = write_llama3_tokenizer(folder / "llm")
    config = _language_config(
        "meta-llama/Meta-Llama-3-8B-Instruct",
        ids,
        bos_token_id=ids["<|begin_of_text|>"],
        eos_token_id=ids["<|eot_id|>"],
    )
    _save(folder / "llm", config, drawn(_language_layout(config), config["torch_dtype"]), shards=4)
    whisper = _whisper_config("openai/whisper-large-v3")
    layout = {"query_tokens": (448, _WHISPER), "projection.weight": (_WHISPER, _LANGUAGE)}
    layout |= {"projection.bias": (_LANGUAGE,)} | prefixed("connector.", _whisper_decoder(whisper))
    layout |= prefixed("encoder.", _whisper_encoder(whisper)) | prefixed("decoder.", _language_layout(config))
    (folder / "diva").mkdir()
    save_file(drawn(layout), folder / "diva/model.safetensors")
    parts = {"whisper": _make_whisper(folder, "openai/whisper-large-v3"), "connector": "diva/model.safetensors"}
    return _settings(folder, **parts) | {"family": "diva"}


def make_salmonn(folder):
    config = _language_config("lmsys/vicuna-7b-v1.5", write_llama_tokenizer(folder / "llm"))
    _save_as_in_2023(folder / "llm", config)
    beats_file = "BEATs_iter3_plus_AS2M_finetuned_on_AS2M_cpt2.pt"
    beats = _make_beats(folder / beats_file)
    heard = _WHISPER + beats["cfg"]["encoder_embed_dim"]

    layer = linear("intermediate_query.dense", 96, _QFORMER) | linear("output_query.dense", _QFORMER, 96)
    layer |= norm("output_query.LayerNorm", _QFORMER)
    for block, inputs in (("attention", _QFORMER), ("crossattention", heard)):
        layer |= linear(f"{block}.self.key", _QFORMER, inputs) | linear(f"{block}.self.value", _QFORMER, inputs)
        layer |= linear(f"{block}.self.query", _QFORMER, _QFORMER) | linear(f"{block}.output.dense", _QFORMER, _QFORMER)
        layer |= norm(f"{block}.output.LayerNorm", _QFORMER)
    qformer = norm("embeddings.LayerNorm", _QFORMER) | repeated("encoder.layer", 2, layer)
    layout = prefixed("speech_Qformer.bert.", qformer) | {"speech_query_tokens": (1, 1, _QFORMER)}
    layout |= norm("ln_speech", _WHISPER) | norm("ln_audio", heard - _WHISPER)
    weights = drawn(layout | linear("speech_llama_proj", _LANGUAGE, _QFORMER))
    weights |= drawn(prefixed("llama_model.", _lora_layout(config, ".default")), gain=0.3)
    # The trainer deletes frozen parameters by name. Buffers stay, and so do the other names of BEATs' shared table.
    weights["speech_Qformer.bert.embeddings.position_ids"] = torch.arange(512)[None]
    weights |= prefixed("llama_model.base_model.model.", _rotary_buffers(config))
    table = "encoder.layers.1.self_attn.relative_attention_bias.weight"
    weights[f"beats.{table}"] = beats["model"][table]
    training = {"optimizer": {"state": {0: {"step": torch.tensor(9.0)}}}, "config": {}, "scaler": None, "epoch": 3}
    torch.save({"model": weights} | training, folder / "salmonn_7b_v0.pth")
    # No copy of large-v2's config was found. Small has the same 80 mel bins.
    parts = {"whisper": _make_whisper(folder, "openai/whisper-small"), "beats": beats_file}
    return _settings(folder, checkpoint="salmonn_7b_v0.pth", **parts) | {"family": "salmonn"}


def make_speechgpt(folder):
    """No copy of its configs was found. Like Vicuna v1.1 it is LLaMA 1; the rest is from its training scripts."""
    import joblib
    from sklearn.cluster import MiniBatchKMeans

    tags = ("<sosp>", "<eosp>", "[Human]", "[SpeechGPT]", "<eoh>", "<eos>")
    ids = write_llama_tokenizer(folder / "llm", *(f"<{unit}>" for unit in range(_UNITS)), *tags)
    config = _language_config("lmsys/vicuna-13b-v1.1", ids)
    _save_as_in_2023(folder / "llm", config)

    adapter = folder / "adapter"
    adapter.mkdir()
    lora = {"r": _LORA_RANK, "lora_alpha": 16, "lora_dropout": 0.05, "target_modules": ["q_proj", "v_proj"]}
    lora |= {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": "cm", "bias": "none"}
    lora |= {"fan_in_fan_out": False, "inference_mode": True, "init_lora_weights": True, "modules_to_save": None}
    (adapter / "adapter_config.json").write_text(json.dumps(lora))  # with the keys that peft 0.3 writes
    torch.save(drawn(_lora_layout(config), gain=0.3), adapter / "adapter_model.bin")

    parts = {"hubert": "mhubert_base_vp_en_es_fr_it3.pt", "kmeans": "mhubert_base_vp_en_es_fr_it3_L11_km1000.bin"}
    width = _make_hubert(folder / parts["hubert"])
    kmeans = MiniBatchKMeans(_UNITS)
    kmeans.cluster_centers_ = noise("kmeans", (_UNITS, width)).astype("float32")
    joblib.dump(kmeans, folder / parts["kmeans"])
    return _settings(folder, **parts) | {"family": "speechgpt", "adapter": str(adapter)}


def _settings(folder, **parts):
    return {"model": str(folder / "llm"), "parts": {name: str(folder / file) for name, file in parts.items()}}


def _save(folder, config, weights, shards=1, stem="model", suffix="safetensors"):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    names = [f"{stem}-{number + 1:05}-of-{shards:05}" for number in range(shards)] if shards > 1 else [stem]
    places = {key: f"{names[place * shards // len(weights)]}.{suffix}" for place, key in enumerate(weights)}
    for name in set(places.values()):
        shard = {key: weights[key] for key in places if places[key] == name}
        torch.save(shard, folder / name) if suffix == "bin" else save_file(shard, folder / name, {"format": "pt"})
    if shards > 1:
        (folder / f"{stem}.{suffix}.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


def _save_as_in_2023(folder, config):
    """Pickled shards, which also hold each layer's rotary frequencies."""
    weights = drawn(_language_layout(config), config["torch_dtype"]) | _rotary_buffers(config)
    _save(folder, config, weights, shards=2, stem="pytorch_model", suffix="bin")


def _rotary_buffers(config):
    size = config["hidden_size"] // config["num_attention_heads"]
    frequencies = torch.tensor([10_000 ** (-step / size) for step in range(0, size, 2)])
    return repeated("model.layers", config["num_hidden_layers"], {"self_attn.rotary_emb.inv_freq": frequencies})


def _language_config(model, token_ids, **more):
    """Heads have 32 dimensions, the fewest that vLLM takes. They share keys only if the published ones do."""
    sizes = {"hidden_size": _LANGUAGE, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
    published = published_config(model)
    if "num_key_value_heads" in published:
        sizes["num_key_value_heads"] = 4 if published["num_key_value_heads"] == published["num_attention_heads"] else 2
    return shrunk_config(model, sizes | {"vocab_size": len(token_ids)} | more)


def _language_layout(config):
    table = (config["vocab_size"], config["hidden_size"])
    layout = {"model.embed_tokens.weight": table} | _decoder_layers("model.layers", config)
    return layout | {"model.norm.weight": table[1:], "lm_head.weight": table}


def _decoder_layers(prefix, config):
    width, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    shared, is_qwen = width // heads * config.get("num_key_value_heads", heads), "qwen2" in config.get("model_type", "")
    layer = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
    for name, outputs in (("q", width), ("k", shared), ("v", shared), ("o", width)):
        layer |= linear(f"self_attn.{name}_proj", outputs, width, bias=is_qwen and name != "o")
    for name, shape in (("gate", (inner, width)), ("up", (inner, width)), ("down", (width, inner))):
        layer[f"mlp.{name}_proj.weight"] = shape
    return repeated(prefix, config["num_hidden_layers"], layer)


def _lora_layout(config, adapter_name=""):
    factors = {"A": (_LORA_RANK, _LANGUAGE), "B": (_LANGUAGE, _LORA_RANK)}
    layer = {
        f"self_attn.{target}_proj.lora_{factor}{adapter_name}.weight": shape
        for target in "qv"
        for factor, shape in factors.items()
    }
    return repeated("base_model.model.model.layers", config["num_hidden_layers"], layer)


def _omni_layout(config, generator):
    """The copy of Whisper's encoder has OpenAI's names. Its weights differ from the stock encoder's here."""
    whisper = _whisper_config("openai/whisper-large-v3")
    block = norm("attn_ln", _WHISPER) | norm("mlp_ln", _WHISPER)
    block |= linear("mlp.0", whisper["encoder_ffn_dim"], _WHISPER) | linear(
        "mlp.2", _WHISPER, whisper["encoder_ffn_dim"]
    )
    for name in ("query", "key", "value", "out"):
        block |= linear(f"attn.{name}", _WHISPER, _WHISPER, bias=name != "key")
    encoder = _whisper_convolutions(whisper) | {"positional_embedding": (whisper["max_source_positions"], _WHISPER)}
    encoder |= repeated("blocks", whisper["encoder_layers"], block) | norm("ln_post", _WHISPER)
    projector = linear("linear1", 2048, config["speech_encoder_ds_rate"] * _WHISPER)  # 2048 is not in the config
    projector |= linear("linear2", _LANGUAGE, 2048)
    speech = prefixed("model.speech_encoder.", encoder) | prefixed("model.speech_projector.", projector)
    return _language_layout(config) | speech | prefixed("speech_generator.", generator)


def _whisper_config(model):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 4 * _WHISPER}  # OpenAI's code assumes this ratio
    ids = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    whole = {"d_model": _WHISPER, "num_hidden_layers": 1, "vocab_size": 8}
    return shrunk_config(model, whole | ids | prefixed("encoder_", sizes) | prefixed("decoder_", sizes))


def _make_whisper(folder, model):
    config = _whisper_config(model)
    layout = prefixed("model.encoder.", _whisper_encoder(config)) | prefixed("model.decoder.", _whisper_decoder(config))
    _save(folder / "whisper", config, drawn(layout, config["torch_dtype"]))
    features = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": config["num_mel_bins"]}
    features |= {"chunk_length": 30, "hop_length": 160, "n_fft": 400, "n_samples": 480_000, "nb_max_frames": 3000}
    features |= {"padding_side": "right", "padding_value": 0.0, "return_attention_mask": False, "sampling_rate": 16_000}
    (folder / "whisper/preprocessor_config.json").write_text(json.dumps(features))
    return "whisper"


def _whisper_convolutions(config):
    kernels = {"conv1.weight": (_WHISPER, config["num_mel_bins"], 3), "conv2.weight": (_WHISPER, _WHISPER, 3)}
    return kernels | {"conv1.bias": (_WHISPER,), "conv2.bias": (_WHISPER,)}


def _whisper_encoder(config):
    layer = _fairseq_layer(_WHISPER, config["encoder_ffn_dim"], key_bias=False)
    layout = _whisper_convolutions(config) | {"embed_positions.weight": (config["max_source_positions"], _WHISPER)}
    return layout | repeated("layers", config["encoder_layers"], layer) | norm("layer_norm", _WHISPER)


def _whisper_decoder(config):
    layer = _fairseq_layer(_WHISPER, config["decoder_ffn_dim"], ("self_attn", "encoder_attn"), key_bias=False)
    layout = {"embed_tokens.weight": (config["vocab_size"], _WHISPER)}
    layout["embed_positions.weight"] = (config["max_target_positions"], _WHISPER)
    return layout | repeated("layers", config["decoder_layers"], layer) | norm("layer_norm", _WHISPER)


def _fairseq_layer(width, inner, attentions=("self_attn",), key_bias=True):
    """BEATs, HuBERT and transformers' Whisper all use fairseq's names."""
    layer = linear("fc1", inner, width) | linear("fc2", width, inner) | norm("final_layer_norm", width)
    for attention in attentions:
        layer |= norm(f"{attention}_layer_norm", width)
        for name in ("q", "k", "v", "out"):
            layer |= linear(f"{attention}.{name}_proj", width, width, bias=key_bias or name != "k")
    return layer


def _fairseq_front(config, features):
    """What lies between the convolutions and the layers."""
    width, reach = config["encoder_embed_dim"], config["conv_pos"]
    positions = {"weight_g": (1, 1, reach), "weight_v": (width, width // config["conv_pos_groups"], reach)}
    layout = prefixed("encoder.pos_conv.0.", positions | {"bias": (width,)}) | norm("encoder.layer_norm", width)
    return layout | norm("layer_norm", features) | linear("post_extract_proj", width, features)


def _make_beats(path):
    width, inner, heads, features = 48, 40, 3, 32
    config = _BEATS | {"encoder_layers": 2, "encoder_embed_dim": width, "encoder_ffn_embed_dim": inner}
    config |= {"encoder_attention_heads": heads, "embed_dim": features}
    layer = _fairseq_layer(width, inner) | linear("self_attn.grep_linear", 8, width // heads)
    layout = _fairseq_front(config, features) | {"patch_embedding.weight": (features, 1, 16, 16)}
    layout |= repeated("encoder.layers", 2, layer | {"self_attn.grep_a": (1, heads, 1, 1)})
    table = drawn({"table": (config["num_buckets"], heads)})["table"]
    weights = drawn(layout | linear("predictor", config["predictor_class"], width))
    weights |= repeated("encoder.layers", 2, {"self_attn.relative_attention_bias.weight": table})
    torch.save(stored := {"cfg": config, "model": weights}, path)
    return stored


def _make_hubert(path):
    """Returns its width. It keeps all 12 layers, because the units come from the 11th."""
    width, inner, features, final, labels = 64, 40, 32, 16, 10
    config = _HUBERT | {"encoder_embed_dim": width, "encoder_ffn_embed_dim": inner, "encoder_attention_heads": 2}
    config |= {"final_dim": final, "conv_feature_layers": _HUBERT["conv_feature_layers"].replace("512", str(features))}
    layout = _fairseq_front(config, features) | norm("feature_extractor.conv_layers.0.2", features)
    layout |= linear("final_proj", final, width) | {"mask_emb": (width,), "label_embs_concat": (labels, final)}
    for number, kernel in enumerate((10, 3, 3, 3, 3, 2, 2)):
        layout[f"feature_extractor.conv_layers.{number}.0.weight"] = (features, features if number else 1, kernel)
    # At the default gain, so many layers would give every frame the same unit.
    weights = drawn(layout) | drawn(repeated("encoder.layers", 12, _fairseq_layer(width, inner)), gain=0.5)
    stored = {"args": None, "cfg": {"model": config, "task": _HUBERT_TASK}, "model": weights}
    progress = {"criterion_name": "HubertCriterion", "optimizer_name": "FP16Optimizer", "lr_scheduler_state": {}}
    stored |= {"optimizer_history": [progress], "extra_state": {"train_iterator": {"epoch": 1}}}
    torch.save(stored | {"task_state": {"dictionaries": [list(range(labels))]}}, path)
    return width
