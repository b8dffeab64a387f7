"""The dimensions of a language model that decide its memory, read from its config.json without transformers."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from harness.common.files import read_yaml
from harness.models.files import checkpoint

_SIZE_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("num_key_value_heads", "head_dim", "vocab_size"),
)
# A nested text_config is often published with only the keys that differ from the defaults of its class.
CLASS_DEFAULTS = {
    kind: dict(zip(_SIZE_KEYS, values, strict=True))
    for kind, values in {
        "gemma": (3072, 24576, 28, 16, 16, 256, 256000),
        "gemma2": (2304, 9216, 26, 8, 4, 256, 256000),
        "gemma3_text": (2304, 9216, 26, 8, 4, 256, 262208),
        "llama": (4096, 11008, 32, 32, None, None, 32000),
        "mistral": (4096, 14336, 32, 32, 8, None, 32000),
        "qwen2": (4096, 22016, 32, 32, 32, None, 151936),
    }.items()
}
_EXPERTS_KEYS = ("num_experts", "num_local_experts", "n_routed_experts")
_ROUTED_KEYS = ("num_experts_per_tok", "top_k_experts")
_NEMOTRON_LAYERS = {"*": "attention", "M": "mamba", "E": "moe", "-": "mlp"}
_RECURRENT_LAYERS = {"mamba", "linear_attention", "conv"}
_LAYERS_WITHOUT_CACHE = {"moe", "mlp"}


@dataclass(frozen=True)
class Shape:
    """`inner` is the width of the feed-forward block, over all the experts that one token visits.

    The next three count the numbers that one token adds to the cache, keys and values together. `cached` is for the
    layers that attend to every earlier token, `windowed` for those that see only the last `window` tokens, and `reused`
    for those that read another layer's cache. `recurrent` is the number of layers that keep a state instead.

    In a mixture of experts, one token uses the share `active` of the parameters, and `routed` of the experts.
    """

    hidden: int
    inner: int
    heads: int
    key_heads: int
    vocabulary: int
    cached: int
    windowed: int = 0
    reused: int = 0
    window: int = 0
    recurrent: int = 0
    layers: int = 0
    active: float = 1.0
    routed: float = 1.0


@cache
def known_shapes() -> dict[str, Shape]:
    """The shapes of the models in model_configs/, by hub id, for planning before their files are here."""
    return {model: Shape(**sizes) for model, sizes in read_yaml(Path(__file__).with_name("shapes.yaml")).items()}


def shape_of(config: dict[str, Any]) -> Shape | None:
    """None if the config does not give its sizes under the usual names."""
    text = _with_defaults(config)
    if not all(isinstance(text.get(key), int) for key in ("hidden_size", "num_attention_heads")):
        return None
    if not (kinds := _layer_kinds(text)):
        return None
    first_reusing = len(kinds) - (text.get("num_kv_shared_layers") or 0)
    cached = windowed = reused = 0
    for index, kind in enumerate(kinds):
        if index >= first_reusing:
            reused += _cached_per_token(text, kind)
        elif kind == "sliding_attention" and text.get("sliding_window"):
            windowed += _cached_per_token(text, kind)
        else:
            cached += _cached_per_token(text, kind)
    shape = Shape(
        hidden=text["hidden_size"],
        inner=_widest_inner(text),
        heads=text["num_attention_heads"],
        key_heads=text.get("num_key_value_heads") or text["num_attention_heads"],
        vocabulary=text.get("vocab_size") or 0,
        cached=cached,
        windowed=windowed,
        reused=reused,
        window=text["sliding_window"] if windowed else 0,
        recurrent=sum(kind in _RECURRENT_LAYERS for kind in kinds),
        layers=len(kinds),
    )
    experts, routed = _first(text, *_EXPERTS_KEYS), _first(text, *_ROUTED_KEYS)
    if not (experts and routed):
        return shape
    active = _parameters(text, shape, routed) / _parameters(text, shape, experts)
    return replace(shape, active=round(active, 3), routed=round(routed / experts, 3))


def rough_parameters(config: dict[str, Any]) -> float:
    """The language model's count, for a model that has no `parameters` setting and is not downloaded."""
    text, shape = _with_defaults(config), shape_of(config)
    return _parameters(text, shape, _first(text, *_EXPERTS_KEYS)) if shape else 0.0


def _parameters(text: dict[str, Any], shape: Shape, experts: int) -> float:
    kinds, hidden = _layer_kinds(text), shape.hidden
    expert = _first(text, "moe_intermediate_size", "intermediate_size")
    if "moe" in kinds:  # here experts are layers of their own, and each has two matrices instead of three
        layers = kinds.count("moe") * 2 * hidden * expert * experts + shape.recurrent * 6 * hidden**2
    else:
        sparse = len(kinds) // (text.get("interleave_moe_layer_step") or 1) if experts else 0
        queries = shape.heads * (text.get("head_dim") or hidden // shape.heads)
        doubled = text.get("num_kv_shared_layers", 0) if text.get("use_double_wide_mlp") else 0
        feed_forward = (len(kinds) + doubled) * _dense_inner(text) + sparse * expert * experts
        layers = hidden * (2 * len(kinds) * queries + 3 * feed_forward)
    is_tied = text.get("tie_word_embeddings", text.get("model_type", "").startswith("gemma"))
    tables = shape.vocabulary * hidden * (1 if is_tied else 2)
    per_layer_tables = shape.vocabulary * len(kinds) * (text.get("hidden_size_per_layer_input") or 0)
    return float(layers + hidden * (shape.cached + shape.windowed) + tables + per_layer_tables)


def _with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    text = checkpoint.text_config(config)
    return CLASS_DEFAULTS.get(text.get("model_type", ""), {}) | text


def _layer_kinds(text: dict[str, Any]) -> list[str]:
    if pattern := text.get("hybrid_override_pattern"):
        return [_NEMOTRON_LAYERS.get(letter, "attention") for letter in pattern]
    listed = text.get("layer_types") or text.get("layers_block_type")
    return list(listed or ["attention"] * (text.get("num_hidden_layers") or 0))


def _cached_per_token(text: dict[str, Any], kind: str) -> int:
    if kind in _RECURRENT_LAYERS | _LAYERS_WITHOUT_CACHE:
        return 0
    heads = text["num_attention_heads"]
    key_heads, head_size = (
        text.get("num_key_value_heads") or heads,
        text.get("head_dim") or text["hidden_size"] // heads,
    )
    if kind == "full_attention":  # Gemma 4 gives these layers fewer and larger heads than its sliding ones
        head_size = text.get("global_head_dim") or head_size
        key_heads = (text.get("attention_k_eq_v") and text.get("num_global_key_value_heads")) or key_heads
    return int(2 * key_heads * head_size)


def _widest_inner(text: dict[str, Any]) -> int:
    routed = _first(text, *_ROUTED_KEYS) if _first(text, *_EXPERTS_KEYS) else 0
    # Each expert that a token visits also gets a copy of the token's hidden state.
    expert = _first(text, "moe_intermediate_size", "intermediate_size") + text["hidden_size"]
    return int(max(_dense_inner(text) * (2 if text.get("use_double_wide_mlp") else 1), routed * expert))


def _dense_inner(text: dict[str, Any]) -> int:
    if text.get("moe_intermediate_size") and not text.get("enable_moe_block"):  # experts take the dense block's place
        return _first(text, "shared_expert_intermediate_size", "moe_shared_expert_intermediate_size")
    return _first(text, "intermediate_size_mlp", "intermediate_size") or 4 * int(text["hidden_size"])


def _first(text: dict[str, Any], *keys: str) -> int:
    """The first of these sizes that is set, or 0. A size that is given for each layer counts as its largest."""
    size = next((text[key] for key in keys if text.get(key)), 0)
    return int(max(size) if isinstance(size, list) else size)
