"""Tiny random Qwen audio and omni checkpoints, made from the published configurations by shrinking their sizes.

Each file is written as Qwen published it, since `save_pretrained` would add the keys and names of today's transformers.
The vocabulary and the chat templates are our own.
"""

import json
import re
from dataclasses import dataclass

import torch
import transformers
from safetensors.torch import save_file

from tests.support.checkpoints import make_tokenizer
from tests.support.published import shrunk_config

_FIRST_ADDED_ID = 151_643
_WORDS = 320
"""Our vocabulary has this many ordinary tokens. The added tokens follow them, at their published distances."""
_VOCABULARY = 384  # as published, the model has more rows than the tokenizer has tokens
_ADDED = {151_643: "<|endoftext|>", 151_644: "<|im_start|>", 151_645: "<|im_end|>"}
_AUDIO_ROLES = ("audio_token", "audio_bos_token", "audio_eos_token")
_ROLES = (*_AUDIO_ROLES, "image_token", "video_token", "vision_bos_token", "vision_eos_token")

_TEXT = {"intermediate_size": 96, "max_position_embeddings": 4096, "vocab_size": _VOCABULARY}
_LAYERS = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
# The base shrinks with the context. At the published base, no position within a small picture would move the logits.
_ROPE = {"rope_theta": 100, "rope_scaling": {"mrope_section": [6, 5, 5]}}
_AUDIO = {"d_model": 64, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}
_OMNI_AUDIO = _AUDIO | {"num_hidden_layers": 1, "output_dim": 64}
_VISION = {"depth": 2, "hidden_size": 64, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 64}

# The keys of preprocessor_config.json, as the fine-tunes named in tests/support/published/ keep them.
_FEATURES = {
    "feature_extractor_type": "WhisperFeatureExtractor",
    "feature_size": 128,
    "hop_length": 160,
    "n_fft": 400,
    "padding_side": "right",
    "padding_value": 0.0,
    "return_attention_mask": True,
    "sampling_rate": 16_000,
}
_OMNI_FEATURES = _FEATURES | {
    "dither": 0.0,
    "n_samples": 4_800_000,
    "nb_max_frames": 30_000,
    "image_processor_type": "Qwen2VLImageProcessor",
    "min_pixels": 3136,
    "max_pixels": 12_845_056,
    "merge_size": 2,
    "temporal_patch_size": 2,
}


@dataclass(frozen=True)
class _Published:
    """`tokens` has the id and name of the token for each of `_ROLES`."""

    prefix: str
    config: dict
    tokens: dict
    preprocessing: dict
    generation: dict

    @property
    def roles(self):
        return {role: f"<|{name}|>" for role, name in zip(_ROLES, self.tokens.values(), strict=False)}


def make_qwen2_audio(folder):
    sizes = {"audio_config": _AUDIO, "text_config": _TEXT, "vocab_size": _VOCABULARY}
    published = _Published(
        "Qwen2Audio",
        shrunk_config("Qwen/Qwen2-Audio-7B-Instruct", sizes, added={"text_config": _LAYERS}),
        {151_646: "AUDIO", 151_647: "audio_bos", 151_648: "audio_eos"},
        _FEATURES | {"chunk_length": 30, "n_samples": 480_000, "nb_max_frames": 3000},
        # No copy of its generation_config.json was found.
        {},
    )
    return _write(folder, published)


def make_qwen25_omni(folder):
    sizes = {
        "audio_config": _OMNI_AUDIO,
        "text_config": _TEXT | _LAYERS | _ROPE,
        "vision_config": _VISION | {"embed_dim": 64, "fullatt_block_indexes": [1]},
    }
    colours = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
    published = _Published(
        "Qwen2_5Omni",
        shrunk_config("Qwen/Qwen2.5-Omni-7B", {"thinker_config": sizes}),
        {151_646: "AUDIO", 151_647: "audio_bos", 151_648: "audio_eos", 151_655: "IMAGE", 151_656: "VIDEO"}
        | {151_652: "vision_bos", 151_653: "vision_eos"},
        _OMNI_FEATURES | colours | {"chunk_length": 300, "patch_size": 14},
        {"_from_model_config": True},
    )
    return _write(folder, published)


def make_qwen3_omni(folder):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    sizes = {
        "audio_config": _OMNI_AUDIO | {"downsample_hidden_size": 8},
        "text_config": _TEXT | _LAYERS | _ROPE | experts | {"head_dim": 32},
        "vision_config": _VISION | {"deepstack_visual_indexes": [0]},
    }
    published = _Published(
        "Qwen3OmniMoe",
        shrunk_config("Qwen/Qwen3-Omni-30B-A3B-Instruct", {"thinker_config": sizes}),
        {151_675: "audio_pad", 151_669: "audio_start", 151_670: "audio_end", 151_655: "image_pad"}
        | {151_656: "video_pad", 151_652: "vision_start", 151_653: "vision_end"},
        # It has no chunk_length, so transformers takes its window for 30 s, whatever n_samples says.
        _OMNI_FEATURES | {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "patch_size": 16},
        {"talker_max_new_tokens": 4096, "talker_repetition_penalty": 1.05, "talker_temperature": 0.9}
        | {"talker_top_k": 50, "talker_top_p": 1.0},
    )
    return _write(folder, published)


def _write(folder, published):
    config, processor = _with_our_ids(published.config), {"processor_class": f"{published.prefix}Processor"}
    files = {
        "config.json": config,
        "preprocessor_config.json": published.preprocessing | processor,
        "generation_config.json": published.generation,
        "tokenizer_config.json": _tokenizer_config(published) | processor,
    }
    if "thinker_config" in config:  # Qwen2-Audio's template is the default of its processor
        files["chat_template.json"] = {"chat_template": _template(published.roles)}
        files["tokenizer_config.json"] |= {"extra_special_tokens": published.roles}
    for name, content in files.items():
        if content:
            (folder / name).write_text(json.dumps(content))
    _write_vocabulary(folder)
    _write_weights(folder, published_shapes(config))
    return {"model": str(folder)}


def _our_id(published_id):
    return published_id - _FIRST_ADDED_ID + _WORDS if published_id >= _FIRST_ADDED_ID else published_id % _WORDS


def _with_our_ids(section):
    def ours(key, value):
        if isinstance(value, dict):
            return _with_our_ids(value)
        return _our_id(value) if value and key.endswith(("_token_id", "_token_index")) else value

    return {key: ours(key, value) for key, value in section.items()}


def _tokenizer_config(published):
    named = _ADDED | {id_: f"<|{name}|>" for id_, name in published.tokens.items()}
    added = {id_: named.get(id_, f"<|unused_{id_}|>") for id_ in range(_FIRST_ADDED_ID, max(named) + 1)}
    flags = {"lstrip": False, "normalized": False, "rstrip": False, "single_word": False, "special": True}
    return {
        "add_prefix_space": False,
        "added_tokens_decoder": {_our_id(id_): {"content": text, **flags} for id_, text in added.items()},
        "additional_special_tokens": list(added.values())[1:],
        "bos_token": None,
        "clean_up_tokenization_spaces": False,
        "eos_token": "<|im_end|>",
        "errors": "replace",
        "model_max_length": 32_768,
        "pad_token": "<|endoftext|>",
        "split_special_tokens": False,
        "tokenizer_class": "Qwen2Tokenizer",
        "unk_token": None,
    }


def _write_vocabulary(folder):
    ours = make_tokenizer()
    model = json.loads(ours.backend_tokenizer.to_str())["model"]
    words = [word for word in sorted(model["vocab"], key=model["vocab"].get) if word not in ours.get_added_vocab()]
    words += [f"word{number}" for number in range(len(words), _WORDS)]
    (folder / "vocab.json").write_text(json.dumps({word: id_ for id_, word in enumerate(words)}))
    merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
    (folder / "merges.txt").write_text(f"#version: 0.2\n{merges}", encoding="utf-8")


def _template(tokens):
    placed = "".join(
        f"{{% if part.type == '{kind}' %}}{tokens[f'{frame}_bos_token']}{tokens[f'{kind}_token']}"
        f"{tokens[f'{frame}_eos_token']}{{% endif %}}"
        for kind, frame in (("audio", "audio"), ("image", "vision"), ("video", "vision"))
    )
    return (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
        f"{{% for part in m.content %}}{placed}{{{{ part.text }}}}{{% endfor %}}{{% endif %}}<|im_end|>\n{{% endfor %}}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def published_shapes(config):
    """The shape of each weight that the backends load, under its published name."""
    whole = transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))
    is_omni = "thinker_config" in config
    loaded = whole.thinker_config if is_omni else whole
    with torch.device("meta"):
        model = getattr(transformers, type(loaded).__name__.replace("Config", "ForConditionalGeneration"))(loaded)
    shapes = {}
    for loaded_name, weight in model.state_dict().items():
        name = _published_name(loaded_name, is_omni)
        stem, _, last = name.rpartition(".")
        if stem.endswith(".experts"):  # transformers stacks the experts, and joins two of their matrices
            parts = ("gate_proj", "up_proj") if last == "gate_up_proj" else (last,)
            shape = torch.Size((weight.shape[1] // len(parts), weight.shape[2]))
            shapes |= {f"{stem}.{n}.{part}.weight": shape for n in range(len(weight)) for part in parts}
        else:
            shapes[name] = weight.shape
    return shapes


def _published_name(name, is_omni):
    """Newer versions of transformers put the encoders and the language model under one `model`."""
    name = re.sub(r"^model\.(?=audio_tower|visual|multi_modal_projector)", "", name)
    name = name.replace("model.language_model.", "model.")
    return f"thinker.{name}" if is_omni else re.sub(r"^(?=model|lm_head)", "language_model.", name)


def _write_weights(folder, shapes):
    """In two shards of bfloat16. An omni model's thinker lies beside a talker, which the backends must pass over."""
    generator, weights = torch.Generator().manual_seed(0), {}
    for name, shape in sorted(shapes.items()):
        noise = torch.randn(shape, generator=generator)
        if len(shape) > 1:  # at the usual scale of random weights, media would hardly move the logits
            weights[name] = noise * min(0.2, 2 / shape[1:].numel() ** 0.5)
        else:
            weights[name] = noise * 0.02 + name.endswith(".weight")
    if "thinker.lm_head.weight" in weights:
        weights["talker.codec_head.weight"] = torch.ones(2, 2)
    shard_of = {name: f"model-0000{1 + index % 2}-of-00002.safetensors" for index, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        held = {name: weight.bfloat16() for name, weight in weights.items() if shard_of[name] == shard}
        save_file(held, folder / shard, {"format": "pt"})
    size = sum(2 * weight.numel() for weight in weights.values())
    index = {"metadata": {"total_size": size}, "weight_map": shard_of}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
