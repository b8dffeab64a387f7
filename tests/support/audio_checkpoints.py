"""Tiny random checkpoints of the native audio models: published configurations with smaller sizes, and published names.

The chat templates are our own, and give the layout that each model's documentation shows.
"""

import base64
import copy
import json
import re

import pytest
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.models.whisper.modeling_whisper import sinusoids

from tests.support.published import published_config, shrunk_config

_TEXT = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
_HEADS = {"num_attention_heads": 2, "num_key_value_heads": 1}
_WHISPER = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
_WHISPER_FEATURES = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 128, "chunk_length": 30}
_GEMMA_LAYERS = ["sliding_attention", "full_attention"] * 2
_GEMMA_TEXT = {
    "hidden_size": 64,
    "head_dim": 32,
    "hidden_size_per_layer_input": 8,
    "sliding_window": 64,
    **_HEADS,
    "num_hidden_layers": 4,
    "num_kv_shared_layers": 2,
    "layer_types": _GEMMA_LAYERS,
}
_GEMMA_WORDS = 384
GRANITE_SHARD = "model-00001-of-00001.safetensors"
_LORA = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": 8, "lora_alpha": 16}


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if name.endswith(".safetensors"):
            save_file(
                {key: each.clone().contiguous() for key, each in content.items()}, folder / name, {"format": "pt"}
            )
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return {"model": str(folder)}


def random_weights(config, renamed=()):
    """Those of transformers' class for `config`. `renamed` has patterns of its names, each with the published one."""
    torch.manual_seed(0)
    built = transformers.AutoConfig.for_model(**copy.deepcopy(config))
    model = getattr(transformers, config["architectures"][0])(built)
    is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    for name, weight in model.named_parameters():
        if "embed_positions" in name:  # vLLM computes these, and reads none
            weight.data = sinusoids(*weight.shape)
        elif weight.ndim > 1:  # at the usual scale of random weights, media would hardly move the logits
            # With loud embeddings that are also the output layer, a model would only repeat its last token.
            is_quiet = is_tied and name.endswith("embed_tokens.weight")
            torch.nn.init.normal_(weight, std=0.02 if is_quiet else min(0.2, 2 / weight[0].numel() ** 0.5))
        elif name.endswith(("language_model.norm.weight", "model.norm.weight")) and is_tied:
            torch.nn.init.normal_(weight, std=20)
    weights = {name: each for name, each in model.state_dict().items() if not (is_tied and name == "lm_head.weight")}
    return with_names(weights, renamed)


def with_names(weights, renamed):
    for pattern, published in dict(renamed).items():
        weights = {re.sub(pattern, published, name): each for name, each in weights.items()}
    return weights


# transformers has moved these under one `model` since they were published.
_OUTSIDE_MODEL = {
    r"^model\.language_model\.": "language_model.model.",
    "^lm_head": "language_model.lm_head",
    r"^model\.": "",
}


def _lora(weights, targets):
    """Under the names that peft saves."""
    saved = {}
    for name, weight in weights.items():
        if re.search(rf"model\.layers\.\d+\.\w+\.({'|'.join(targets)})\.weight", name):
            stem = f"base_model.model.{name.removesuffix('.weight')}"
            saved[f"{stem}.lora_A.weight"] = 0.2 * torch.randn(_LORA["r"], weight.shape[1])
            saved[f"{stem}.lora_B.weight"] = 0.2 * torch.randn(weight.shape[0], _LORA["r"])
    return saved


def byte_tokenizer(size, special, **roles):
    """A token for each byte, each of `special` at its id, and a filler at every other id below `size`."""
    alphabet = iter(sorted(pre_tokenizers.ByteLevel.alphabet()))
    words = [special.get(id_) or next(alphabet, f"w{id_}") for id_ in range(size)]
    tokenizer = Tokenizer(models.BPE({word: id_ for id_, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(list(special.values()))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **roles}
    return {"tokenizer.json": tokenizer.to_str(), "tokenizer_config.json": settings}


def _turns(start, end, reply, marks, opening=""):
    """A template that takes a turn as text or as a list of parts. `start` holds `{role}`."""
    placed = "".join(f"{{% if part.type == '{kind}' %}}{mark}{{% endif %}}" for kind, mark in marks.items())
    role = f"{{{{ '{reply}' if m.role == 'assistant' else m.role }}}}"
    return (
        f"{opening}{{% for m in messages %}}{start.format(role=role)}"
        "{% if m.content is string %}{{ m.content }}{% else %}"
        f"{{% for part in m.content %}}{placed}{{{{ part.text }}}}{{% endfor %}}{{% endif %}}"
        f"{{{{ '{end}' }}}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{start.format(role=reply)}{{% endif %}}"
    )


def _gemma_tokenizer(folder, ids, roles, size):
    """Like Gemma's, it joins a run of line ends into one token. `ids` has the special tokens after the first four."""
    merges = [("\n", "\n"), ("\n\n", "\n"), ("\n\n", "\n\n")]
    plain = iter(["▁", "\n", *map("".join, merges), *map(chr, range(33, 127)), *(f"<0x{n:02X}>" for n in range(256))])
    special = dict(enumerate(["<pad>", "<eos>", "<bos>", "<unk>"])) | {id_: text for text, id_ in ids.items()}
    vocabulary = {special.get(id_) or next(plain, f"w{id_}"): id_ for id_ in range(size)}
    tokenizer = transformers.GemmaTokenizer(vocabulary, merges, mask_token="<unk>", extra_special_tokens=roles)
    tokenizer.add_tokens(list(ids), special_tokens=True)
    tokenizer.save_pretrained(folder)


def make_gemma_3n(folder):
    """The ids of its tokens for media lie beyond the words, in two ranges with embeddings of their own."""
    pytest.importorskip("timm")
    vision, audio, size = _GEMMA_WORDS, _GEMMA_WORDS + 2, _GEMMA_WORDS + 4
    roles = {
        "boi_token": "<start_of_image>",
        "boa_token": "<start_of_audio>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
        "eoa_token": "<end_of_audio>",
        "audio_token": "<audio_soft_token>",
    }
    ids = {text: id_ for id_, text in enumerate(roles.values(), vision - 2)}
    ids |= {"<start_of_turn>": 105, "<end_of_turn>": 106}
    text = {"intermediate_size": [96] * 4, "laurel_rank": 8, "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0]}
    sizes = {
        **{f"{role}_id": ids[roles[role]] for role in ("boi_token", "eoi_token", "image_token")},
        "text_config": _GEMMA_TEXT | text | {"vocab_size": size, "vocab_size_per_layer_input": vision},
        "vision_config": {"vocab_offset": vision, "vocab_size": 2, "model_args": {"channel_multiplier": 0.02}},
        "audio_config": {"vocab_offset": audio, "vocab_size": 2, "hidden_size": 32},
    }
    added = {
        **{f"{role}_id": ids[roles[role]] for role in ("boa_token", "eoa_token", "audio_token")},
        "audio_config": {"conf_num_hidden_layers": 1, "conf_num_attention_heads": 2, "sscp_conv_channel_size": [4, 4]},
    }
    config = shrunk_config("google/gemma-3n-E4B-it", sizes, added=added)
    weights = random_weights(config)
    weights["model.language_model.embed_tokens.weight"][vision:] *= 0.01  # a trained model never writes these
    _gemma_tokenizer(folder, ids, roles, size)
    marks = {"audio": "<audio_soft_token>", "image": "<image_soft_token>"}
    preprocessing = {
        "processor_class": "Gemma3nProcessor",
        "feature_extractor_type": "Gemma3nAudioFeatureExtractor",
        "image_processor_type": "SiglipImageProcessor",
        "size": {"height": 64, "width": 64},
    }
    files = {
        "config.json": config,
        "model.safetensors": weights,
        "preprocessor_config.json": preprocessing,
        "chat_template.jinja": _turns(
            "<start_of_turn>{role}{{{{ '\\n' }}}}", "<end_of_turn>\\n", "model", marks, "<bos>"
        ),
    }
    return write_files(folder, files)


def make_gemma_4(folder):
    roles = {
        "boi_token": "<|image>",
        "eoi_token": "<image|>",
        "image_token": "<|image|>",
        "boa_token": "<|audio>",
        "eoa_token": "<audio|>",
        "audio_token": "<|audio|>",
        "video_token": "<|video|>",
    }
    ids = {text: id_ for id_, text in enumerate(roles.values(), _GEMMA_WORDS - len(roles))}
    text = {"intermediate_size": 96, "global_head_dim": 64}
    vision = {"num_key_value_heads": 2, "head_dim": 32, "global_head_dim": 32, "position_embedding_size": 64}
    sizes = {
        **{f"{role}_id": ids[token] for role, token in roles.items()},
        "eoa_token_index": ids["<audio|>"],
        "text_config": _GEMMA_TEXT | text | dict.fromkeys(("vocab_size", "vocab_size_per_layer_input"), _GEMMA_WORDS),
        "vision_config": _WHISPER | vision | {"intermediate_size": 64, "default_output_length": 70},
        "audio_config": _WHISPER | {"subsampling_conv_channels": [128, 4], "output_proj_dims": 64},
    }
    config = shrunk_config("google/gemma-4-E4B-it", sizes)
    _gemma_tokenizer(folder, ids | {"<|turn>": 105, "<turn|>": 106}, roles, _GEMMA_WORDS)
    processing = {
        "processor_class": "Gemma4Processor",
        "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
        "image_processor": {"image_processor_type": "Gemma4ImageProcessor", "max_soft_tokens": 70},
        "video_processor": {"video_processor_type": "Gemma4VideoProcessor"},
    }
    marks = {"audio": "<|audio|>", "image": "<|image|>"}
    files = {
        "config.json": config,
        "model.safetensors": random_weights(config),
        "processor_config.json": processing,
        "chat_template.jinja": _turns("<|turn>{role}{{{{ '\\n' }}}}", "<turn|>\\n", "model", marks, "<bos>"),
    }
    return write_files(folder, files)


def make_audio_flamingo_3(folder):
    special = {300: "<|im_start|>", 301: "<|im_end|>", 302: "<sound>", 303: "[BOS]", 304: "[PAD]"}
    ids = {"eos_token_id": 301, "bos_token_id": 303, "pad_token_id": 304}
    sizes = {
        "audio_token_id": 302,
        "audio_config": _WHISPER | {"intermediate_size": 64},
        "text_config": _TEXT | _HEADS | ids | {"vocab_size": 305, "max_window_layers": 2},
    }
    config = shrunk_config("nvidia/audio-flamingo-3-hf", sizes)
    files = {
        "config.json": config,
        "model.safetensors": random_weights(config, _OUTSIDE_MODEL),
        "processor_config.json": {"processor_class": "AudioFlamingo3Processor", "feature_extractor": _WHISPER_FEATURES},
        "chat_template.jinja": _turns(
            "<|im_start|>{role}{{{{ '\\n' }}}}", "<|im_end|>\\n", "assistant", {"audio": "<sound>"}
        ),
        **byte_tokenizer(305, special, eos_token="<|im_end|>", pad_token="[PAD]"),
    }
    return write_files(folder, files)


def make_unlisted(folder):
    """GLM-ASR, from the defaults of its class in transformers, stands for any model that has no entry of its own."""
    config = {
        "model_type": "glmasr",
        "architectures": ["GlmAsrForConditionalGeneration"],
        "audio_token_id": 302,
        "audio_config": _WHISPER | {"intermediate_size": 4 * 64},
        "text_config": _TEXT | _HEADS | {"vocab_size": 303, "eos_token_id": 301},
    }
    files = {
        "config.json": config,
        "model.safetensors": random_weights(config),
        "processor_config.json": {"processor_class": "GlmAsrProcessor", "feature_extractor": _WHISPER_FEATURES},
        "chat_template.jinja": _turns("<|{role}|>", "<|end|>", "assistant", {"audio": "<|pad|>"}),
        **byte_tokenizer(303, {301: "<|end|>", 302: "<|pad|>"}, eos_token="<|end|>", pad_token="<|end|>"),
    }
    return write_files(folder, files)


def make_granite_speech(folder):
    """Its LoRA lies beside its shards. Only their index keeps vLLM from reading it as one of them."""
    pytest.importorskip("torchaudio")
    special = {0: "<|end_of_text|>", 300: "<|start_of_role|>", 301: "<|end_of_role|>", 302: "<|audio|>"}
    sizes = {
        "audio_token_index": 302,
        "encoder_config": {"hidden_dim": 64, "dim_head": 32, "num_heads": 2, "num_layers": 2, "output_dim": 16},
        "projector_config": _WHISPER | {"encoder_hidden_size": 64, "intermediate_size": 64},
        "text_config": _TEXT | _HEADS | {"vocab_size": 303},
    }
    config = shrunk_config("ibm-granite/granite-speech-3.3-2b", sizes)
    weights, targets = random_weights(config, _OUTSIDE_MODEL), ["q_proj", "v_proj"]
    files = {
        "config.json": config,
        GRANITE_SHARD: weights,
        "model.safetensors.index.json": {"metadata": {}, "weight_map": dict.fromkeys(weights, GRANITE_SHARD)},
        "adapter_config.json": _LORA | {"target_modules": targets, "base_model_name_or_path": "ibm-granite/absent"},
        "adapter_model.safetensors": _lora(weights, targets),
        "preprocessor_config.json": {
            "processor_class": "GraniteSpeechProcessor",
            "feature_extractor_type": "GraniteSpeechFeatureExtractor",
        },
        "chat_template.jinja": _turns("<|start_of_role|>{role}<|end_of_role|>", "<|end_of_text|>\\n", "assistant", {}),
        **byte_tokenizer(303, special, eos_token="<|end_of_text|>", pad_token="<|end_of_text|>"),
    }
    return write_files(folder, files)


# The names in Voxtral's consolidated.safetensors, as vLLM's loader reads them.
_MISTRAL_NAMES = {
    r"^audio_tower\.conv1": "audio_tower.conv_layers.0",
    r"^audio_tower\.conv2": "audio_tower.conv_layers.1",
    r"^audio_tower\.layer_norm": "audio_tower.transformer.norm",
    r"^audio_tower\.layers": "audio_tower.transformer.layers",
    "^audio_tower": "mm_whisper_embeddings.whisper_encoder",
    r"^multi_modal_projector\.linear_1": "mm_whisper_embeddings.audio_language_projection.0",
    r"^multi_modal_projector\.linear_2": "mm_whisper_embeddings.audio_language_projection.2",
    r"^language_model\.model\.embed_tokens": "mm_whisper_embeddings.tok_embeddings",
    r"^language_model\.lm_head": "output",
    r"^language_model\.model\.": "",
    r"self_attn\.([qkvo])(ut)?_proj": r"attention.w\1",
    "self_attn_layer_norm|input_layernorm": "attention_norm",
    "final_layer_norm|post_attention_layernorm": "ffn_norm",
    r"fc1|mlp\.gate_proj": "feed_forward.w1",
    r"fc2|mlp\.down_proj": "feed_forward.w2",
    r"mlp\.up_proj": "feed_forward.w3",
}
_MEL = {"num_mel_bins": 128, "hop_length": 160, "window_size": 400}


def _tekken(size):
    """With the ranks that mistral-common gives its control tokens."""
    names = [
        *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
        *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
        *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
    ]
    special = dict(enumerate(names)) | {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
    counts = {"num_vocab_tokens": 256, "default_vocab_size": size, "default_num_special_tokens": size - 256}
    return {
        "config": {"pattern": r" ?\p{L}+|\p{N}|\s+|[^\s\p{L}\p{N}]+", "version": "v7", **counts},
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(bytes([rank])).decode(), "token_str": None}
            for rank in range(256)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": special.get(rank, f"<SPECIAL_{rank}>"), "is_control": True}
            for rank in range(size - 256)
        ],
        "audio": {"sampling_rate": 16_000, "frame_rate": 12.5, "audio_encoding_config": _MEL, "chunk_length_s": 30.0},
    }


def make_voxtral(folder):
    """It holds its weights twice: for transformers, and in Mistral's own layout for vLLM. It has no chat template."""
    sizes = {
        "hidden_size": 64,
        "vocab_size": 320,
        "text_config": _TEXT | _HEADS | {"head_dim": 32, "vocab_size": 320},
        "audio_config": _WHISPER | {"intermediate_size": 4 * 64, "num_key_value_heads": 2, "head_dim": 32},
    }
    config = shrunk_config("mistralai/Voxtral-Mini-3B-2507", sizes)
    weights = random_weights(config, _OUTSIDE_MODEL)
    consolidated = with_names({name: each for name, each in weights.items() if "positions" not in name}, _MISTRAL_NAMES)
    for name, weight in consolidated.items():
        if re.fullmatch(r"layers\.\d+\.attention\.w[qk]\.weight", name):  # Mistral rotates neighbouring pairs
            consolidated[name] = weight.view(-1, 2, 16, 64).transpose(1, 2).reshape(weight.shape)
    shape = {"dim": 64, "head_dim": 32, "n_heads": 2}
    encoder = shape | {"n_layers": 1, "hidden_dim": 256, "vocab_size": 51_866, "max_source_positions": 1500}
    encoder["audio_encoding_args"] = _MEL | {"sampling_rate": 16_000}
    parameters = shape | {
        "n_layers": 2,
        "hidden_dim": 96,
        "n_kv_heads": 1,
        "vocab_size": 320,
        "norm_eps": 1e-5,
        **{key: config["text_config"][key] for key in ("rope_theta", "max_position_embeddings")},
        "multimodal": {"whisper_model_args": {"encoder_args": encoder, "downsample_args": {"downsample_factor": 4}}},
    }
    files = {
        "config.json": config,
        "model.safetensors": weights,
        "params.json": parameters,
        "consolidated.safetensors": consolidated,
        "tekken.json": _tekken(320),
        "generation_config.json": {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 11},
        "preprocessor_config.json": _WHISPER_FEATURES | {"processor_class": "VoxtralProcessor"},
    }
    return write_files(folder, files)


# The published names, from transformers' script that converts this checkpoint.
_PHI_NAMES = {
    r"(feed_forward_\w+)\.gate_up_proj": r"\1.net.0.linear",
    r"(feed_forward_\w+)\.down_proj": r"\1.net.2",
    r"(encoders\.\d+\.self_attn)\.([qkv])_proj": r"\1.linear_\2",
    r"(encoders\.\d+\.self_attn)\.o_proj": r"\1.linear_out",
    r"up_proj_for_(vision|speech)\w*": r"audio_projection.\1.0",
    r"down_proj_for_(vision|speech)\w*": r"audio_projection.\1.2",
    r"^(model\.layers\..*_proj)\.weight": r"\1.base_layer.weight",
}


def make_phi_4_multimodal(folder, converted=False):
    """As published, for code of its own that is left out here, or else the same weights converted for transformers."""
    name, half_rotated = "microsoft/Phi-4-multimodal-instruct", 6
    factors = {
        key: each[-half_rotated:] for key, each in published_config(name)["rope_scaling"].items() if key != "type"
    }
    encoder = {"num_blocks": 1, "ext_pw_out_channel": 32}
    theirs = {"attention_dim": 32, "attention_heads": 2, "linear_units": 32, "depthwise_seperable_out_channel": 32}
    sizes = _TEXT | _HEADS | {"hidden_size": 32, "rope_scaling": factors, "vocab_size": 304}
    sizes |= dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 297)
    sizes["audio_processor"] = {"config": encoder | theirs | {"nemo_conv_settings": {"conv_channels": 8}}}
    config = shrunk_config(name, sizes)
    ours = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "depthwise_separable_out_channel": 32}
    own_code = ("auto_map", "audio_processor", "embd_layer", "_attn_implementation")
    for_transformers = {key: value for key, value in config.items() if key not in own_code} | {
        "model_type": "phi4_multimodal",
        "architectures": ["Phi4MultimodalForCausalLM"],
        "audio_config": encoder | ours | {"nemo_conv_channels": 8, "bias_max_distance": 500, "audio_token_id": 299},
        "vision_config": _WHISPER | {"intermediate_size": 32},
    }
    weights, targets = random_weights(for_transformers), ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"]
    lora = _lora(weights, targets)
    in_shards = with_names(lora, {r"^base_model\.model\.": "", r"\.weight$": ".speech.weight"})
    names = ("endoftext", "endoftext10", "endoftext11", "assistant", "end", "user", "system")
    special = {id_: f"<|{name}|>" for id_, name in enumerate(names, 297)}
    files = {
        "config.json": for_transformers if converted else config,
        "model.safetensors": weights if converted else with_names(weights, _PHI_NAMES) | in_shards,
        "speech-lora/adapter_config.json": _LORA
        | {"target_modules": rf"model\.layers\..*\.({'|'.join(targets)})" if converted else targets},
        "speech-lora/adapter_model.safetensors": lora,
        "preprocessor_config.json": {"audio_compression_rate": 8, "audio_downsample_rate": 1, "audio_feat_stride": 1},
        "chat_template.jinja": _turns("<|{role}|>", "<|end|>", "assistant", {}),
        **byte_tokenizer(config["vocab_size"], special, eos_token="<|endoftext|>", pad_token="<|endoftext|>"),
    }
    return write_files(folder, files)


KIMI_TOKENS = {
    151_643: "[BOS]",
    151_644: "[EOS]",
    151_645: "<|im_msg_end|>",
    151_661: "<|im_media_begin|>",
    151_663: "<|im_media_end|>",
    151_666: "<|im_kimia_text_blank|>",
    151_667: "<|im_kimia_text_eos|>",
    151_670: "<|im_kimia_user_msg_start|>",
    151_671: "<|im_kimia_assistant_msg_start|>",
}


def make_kimi_audio(folder):
    """With the files and names that vLLM reads. The vocabulary keeps its size, since vLLM fixes the ids of its tokens.

    The checkpoint's own configuration class extends Qwen2's, which stands in for it here.
    """
    sizes = _TEXT | _HEADS | {"kimia_adaptor_input_dim": 4 * 64}
    config = shrunk_config("moonshotai/Kimi-Audio-7B-Instruct", sizes, added={"model_type": "qwen2"})
    weights = random_weights(config | {"architectures": ["Qwen2ForCausalLM"]})
    for index, shape in ((0, (64, 4 * 64)), (3, (64, 64)), (4, (64,))):
        weights[f"model.vq_adaptor.layers.{index}.weight"] = 0.2 * torch.randn(shape) + (index == 4)
        weights[f"model.vq_adaptor.layers.{index}.bias"] = torch.zeros(64)
    sizes = {"d_model": 64, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}
    sizes |= {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 64}
    sizes |= {"num_hidden_layers": 1}  # an alias of `encoder_layers`, which it overrides
    whisper = shrunk_config("openai/whisper-large-v3", sizes)
    encoder = {name: each for name, each in random_weights(whisper).items() if ".encoder." in name}
    # Whisper has no such bias, and vLLM would leave its place uninitialised.
    keys = [name.removesuffix("weight") for name in encoder if name.endswith("k_proj.weight")]
    encoder |= {f"{key}bias": torch.zeros(64) for key in keys}
    words = [bytes([rank]) if rank < 256 else b"w%d" % rank for rank in range(min(KIMI_TOKENS))]
    files = {
        "config.json": config,
        "model.safetensors": weights,
        "whisper-large-v3/config.json": whisper,
        "whisper-large-v3/preprocessor_config.json": _WHISPER_FEATURES,
        "whisper-large-v3/model.safetensors": encoder,
        "tiktoken.model": "".join(f"{base64.b64encode(word).decode()} {rank}\n" for rank, word in enumerate(words)),
        "tokenizer_config.json": {
            "added_tokens_decoder": {id_: {"content": text} for id_, text in KIMI_TOKENS.items()}
        },
    }
    return write_files(folder, files)


MAKERS = {
    "gemma-3n": make_gemma_3n,
    "gemma-4": make_gemma_4,
    "voxtral": make_voxtral,
    "phi-4-multimodal": make_phi_4_multimodal,
    "granite-speech": make_granite_speech,
    "audio-flamingo-3": make_audio_flamingo_3,
}
