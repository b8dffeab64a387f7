"""Applying a user's LoRA to a model of transformers, so that it computes what it did in training."""

import math
import re
import warnings
from typing import Any

import torch
from safetensors.torch import load_file

from harness.models.backends.chat.batching.loras import Factors
from harness.models.files import checkpoint
from harness.models.files.adapter import SavedAdapter, has_a_row_for_each_token

# PEFT saves resized embeddings a second time, under the names of its wrappers, and does not read those.
_SECOND_COPY = re.compile(r"\.(modules_to_save|original_module|token_adapter)\.")
_SETTINGS_BY_LAYER = ("rank_pattern", "alpha_pattern", "exclude_modules", "target_parameters")


def with_adapter(model: Any, adapter: SavedAdapter) -> Any:
    adapted = _wrapped(model, adapter)
    return adapted.merge_and_unload() if _merges_exactly(model, adapter) else adapted.get_base_model()


def factors_of(model: Any, adapter: SavedAdapter) -> dict[str, Factors]:
    """The factors of a plain LoRA, by the names of the model's layers. The model is left as it was."""
    if not _is_saved_as_it_applies(model, adapter):
        return _factors_through_peft(model, adapter)
    config, weights = adapter.config, _weights_of(adapter)
    scaling = config["lora_alpha"] / (math.sqrt(config["r"]) if config.get("use_rslora") else config["r"])
    factors = {}
    for name in adapter.modules:
        down, up = (weights[f"{name}.lora_{which}.weight"].T.float() for which in "AB")
        factors[name] = Factors(down.clone(), up * scaling)  # a copy, since the trainer may delete or rewrite the file
    return factors


def _is_saved_as_it_applies(model: Any, adapter: SavedAdapter) -> bool:
    """Whether it has one rank and one alpha, and holds just the linear layers that it targets, under their names.

    Most adapters do. PEFT would take far longer to wrap and unwrap every layer than it takes to read the file.
    """
    config, targets = adapter.config, adapter.config.get("target_modules")
    if not isinstance(targets, list) or "lora_alpha" not in config or any(map(config.get, _SETTINGS_BY_LAYER)):
        return False
    endings = tuple(f".{target}" for target in targets)
    targeted = {
        name: (layer.in_features, layer.out_features) if isinstance(layer, torch.nn.Linear) else None
        for name, layer in model.named_modules()
        if f".{name}".endswith(endings)
    }
    is_for_all = config.get("layers_to_transform") is None
    return is_for_all and targeted == adapter.sizes and set(adapter.ranks.values()) == {config.get("r")}


def _factors_through_peft(model: Any, adapter: SavedAdapter) -> dict[str, Factors]:
    """Read the factors with PEFT, which knows the patterns and older names of layers, and reports missing weights."""
    from peft.tuners.lora import LoraLayer

    try:
        adapted = _wrapped(model, adapter)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{adapter.folder}: {error}") from error
    factors = {}
    for name, layer in model.named_modules():
        if isinstance(layer, LoraLayer):
            down, up = (each["default"].get_parameter("weight").detach() for each in (layer.lora_A, layer.lora_B))
            factors[name] = Factors(down.T.float().cpu(), (up.T.float() * layer.scaling["default"]).cpu())
    adapted.unload()
    return factors


def has_diverged(adapter: SavedAdapter) -> bool:
    return not all(each.isfinite().all() for each in _weights_of(adapter).values())


def _weights_of(adapter: SavedAdapter) -> dict[str, torch.Tensor]:
    (path,) = checkpoint.adapter_weights(adapter.folder)
    weights = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    return {name.removeprefix("base_model.model."): each for name, each in weights.items()}


def _wrapped(model: Any, adapter: SavedAdapter) -> Any:
    from peft import PeftConfig, PeftModel

    rows = len(model.get_input_embeddings().weight)
    if (trained_rows := adapter.vocabulary_size(rows)) != rows:
        _resize_vocabulary(model, rows, trained_rows)
    config = PeftConfig.from_pretrained(str(adapter.folder))
    config.inference_mode = True
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*a tied layer is part of the adapter")  # nothing is merged here
        adapted = PeftModel(model, config)
    # As `from_pretrained` does, which would go on without weights that are missing or match no module.
    renamed = getattr(model, "_checkpoint_conversion_mapping", {})
    report = adapted.load_adapter(str(adapter.folder), "default", key_mapping=renamed, strict_adapter_check="ignore")
    if report.missing_keys:
        raise ValueError(f"the adapter lacks weights, such as {min(report.missing_keys)}")
    if strange := [name for name in report.unexpected_keys if not _SECOND_COPY.search(name)]:
        raise ValueError(f"the adapter has weights that match no module of the model, such as {min(strange)}")
    return adapted


def has_unmerged_adapter(model: Any) -> bool:
    return hasattr(model, "peft_config")


def _merges_exactly(model: Any, adapter: SavedAdapter) -> bool:
    """Whether merging the adapter into the model leaves its results as they are.

    Half precision rounds small updates away, and a merge into shared weights changes every layer that has them.
    """
    is_exact = model.dtype == torch.float32 and not getattr(model, "is_quantized", False)
    may_share = adapter.config.get("layer_replication") or any(map(has_a_row_for_each_token, adapter.shapes))
    return is_exact and not may_share


@torch.no_grad()
def _resize_vocabulary(model: Any, rows: int, trained_rows: int) -> None:
    """New rows that the adapter does not hold get the mean of the others, around which transformers draws them."""
    model.resize_token_embeddings(trained_rows, mean_resizing=False)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        for parameter in layer.parameters():
            parameter[rows:] = parameter[:rows].mean(0)
