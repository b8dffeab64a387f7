"""Tiny random Qwen audio and omni checkpoints, with the published key names and files."""

import json

import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.support.checkpoints import make_tokenizer

_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,
    "tie_word_embeddings": False,
}
_AUDIO = {"d_model": 64, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}
_VISION = {"depth": 2, "hidden_size": 64, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 64}
_ROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 6, 6]}
_NAMES = ("audio", "audio_bos", "audio_eos", "image", "video", "vision_bos", "vision_eos")
_TOKENS = {
    "qwen2.5-omni": ("AUDIO", "audio_bos", "audio_eos", "IMAGE", "VIDEO", "vision_bos", "vision_eos"),
    "qwen3-omni": ("audio_pad", "audio_start", "audio_end", "image_pad", "video_pad", "vision_start", "vision_end"),
}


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


def _tokenizer(family):
    tokens = {f"{name}_token": f"<|{text}|>" for name, text in zip(_NAMES, _TOKENS[family], strict=True)}
    tokenizer = transformers.Qwen2Tokenizer(
        **_vocabulary(), eos_token="<|im_end|>", pad_token="<|endoftext|>", extra_special_tokens=tokens
    )
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    return tokenizer, tokens, {name: tokenizer.convert_tokens_to_ids(tokens[f"{name}_token"]) for name in _NAMES}


def _vocabulary():
    model = json.loads(make_tokenizer().backend_tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def make_qwen2_audio(folder):
    tokenizer, _, ids = _tokenizer("qwen2.5-omni")
    config = transformers.Qwen2AudioConfig(
        audio_config=_AUDIO | {"initializer_range": 0.2},
        text_config=_TEXT | {"vocab_size": len(tokenizer)},
        audio_token_index=ids["audio"],
    )
    torch.manual_seed(0)
    _louder(transformers.Qwen2AudioForConditionalGeneration(config)).save_pretrained(folder)
    # Some versions of transformers do not save the published names.
    weights = {
        key.replace(".model.model.", ".model."): each for key, each in load_file(folder / "model.safetensors").items()
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    transformers.Qwen2AudioProcessor(transformers.WhisperFeatureExtractor(128), tokenizer).save_pretrained(folder)
    return {"model": str(folder)}


def make_omni(folder, family):
    """As published: the thinker's keys have a prefix, and lie beside those of a talker."""
    tokenizer, tokens, ids = _tokenizer(family)
    is_third, prefix = family == "qwen3-omni", "Qwen3OmniMoe" if family == "qwen3-omni" else "Qwen2_5Omni"
    text = _TEXT | {"vocab_size": len(tokenizer), "rope_parameters": _ROPE}
    audio, vision = _AUDIO | {"output_dim": 64}, dict(_VISION)
    if is_third:
        text |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "head_dim": 32}
        audio |= {"downsample_hidden_size": 8}
        vision |= {"deepstack_visual_indexes": [0], "num_position_embeddings": 64}
    else:
        vision |= {"fullatt_block_indexes": [1]}
    thinker = {"text_config": text, "audio_config": audio, "vision_config": vision}
    thinker |= {f"{kind}_token_{'id' if is_third else 'index'}": ids[kind] for kind in ("audio", "image", "video")}
    thinker |= {
        f"{kind}_{edge}_token_id": ids[f"{kind}_{tag}"]
        for kind in ("audio", "vision")
        for edge, tag in (("start", "bos"), ("end", "eos"))
    }
    thinker["position_id_per_seconds"] = 13 if is_third else 25
    config = getattr(transformers, f"{prefix}Config")(thinker_config=thinker)
    torch.manual_seed(0)
    _louder(getattr(transformers, f"{prefix}ThinkerForConditionalGeneration")(config.thinker_config)).save_pretrained(
        folder
    )
    weights = {
        f"thinker.{key.removeprefix('thinker.')}": each for key, each in load_file(folder / "model.safetensors").items()
    }
    save_file(weights | {"talker.codec_head.weight": torch.ones(2, 2)}, folder / "model.safetensors", {"format": "pt"})
    config.architectures = [f"{prefix}ForConditionalGeneration" if is_third else "Qwen2_5OmniModel"]
    config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": _template(tokens)}))
    preprocessing = {
        "processor_class": f"{prefix}Processor",
        "feature_extractor_type": "WhisperFeatureExtractor",
        "image_processor_type": "Qwen2VLImageProcessor",
        "feature_size": 128,
        "chunk_length": 30 if is_third else 300,
        "patch_size": 16 if is_third else 14,
        "min_pixels": 3136,
        "max_pixels": 12845056,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return {"model": str(folder)}


def _louder(model):
    """At the usual scale of random weights, media would hardly move the logits."""
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and "embed_positions" not in name:
            torch.nn.init.normal_(parameter, std=min(0.2, 2 / parameter[0].numel() ** 0.5))
    return model
