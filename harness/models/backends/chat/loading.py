"""Loading a checkpoint's weights with transformers, and the memory that they leave for the cache."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from transformers.models.auto import modeling_auto as auto

from harness.models.backends.chat.adapting import factors_of, with_adapter
from harness.models.backends.chat.batching.loras import Lora, LoraBank
from harness.models.backends.chat.variants import Variant
from harness.models.backends.heap import release_freed_memory
from harness.models.deployment import Deployment
from harness.models.memory import GIB, TRANSFORMERS_CACHE_SHARE, adapter_slots, cpu_cache_gib


def load_model(deployment: Deployment) -> Any:
    arguments = {
        "dtype": deployment.dtype,
        "trust_remote_code": deployment.spec.trust_remote_code,
        **_device_map(deployment),
    }
    family = deployment.family
    if family and family.is_native and (deployment.inputs or deployment.spec.family != "image-text"):
        model = deployment.encoder_class.load_model(deployment, **arguments)
    else:
        model = whole_model(_class_for_text(deployment), deployment.require_folder(), **arguments)
    adapter = None if deployment.sharers else deployment.saved_adapter
    return (with_adapter(model, adapter) if adapter else model).eval()


def load_loras(deployment: Deployment, model: Any, variants: Iterable[Variant]) -> LoraBank:
    """The adapters that share the model."""
    loras: dict[int, Lora] = {
        each.number: factors_of(model, each.adapter) for each in variants if each.adapter and not each.has_diverged
    }
    bank = LoraBank(model, loras, adapter_slots(deployment))
    release_freed_memory()
    return bank


def whole_model(model_class: Any, folder: Path, unused: str | None = None, **arguments: Any) -> Any:
    """The checkpoint may lack only weights with `unused` in their names."""
    transformers.logging.disable_progress_bar()
    model, report = model_class.from_pretrained(folder, output_loading_info=True, **arguments)
    if lacking := [name for name in report["missing_keys"] if not (unused and unused in name)]:
        # transformers fills them with random numbers, which would be measured as if they were the model.
        raise ValueError(f"the checkpoint lacks weights, such as {min(lacking)}")
    return model


def _class_for_text(deployment: Deployment) -> Any:
    """Some chat models are published only with a vision tower, and are run here on text alone."""
    kind = deployment.config.get("model_type")
    has_vision = (
        kind in auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and kind not in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    )
    return transformers.AutoModelForImageTextToText if has_vision else transformers.AutoModelForCausalLM


def _device_map(deployment: Deployment) -> dict[str, Any]:
    if not deployment.on_gpu or len(deployment.gpus) == 1:
        return {"device_map": deployment.torch_device}
    return {"device_map": "balanced", "max_memory": {gpu: _allowance(deployment, gpu) for gpu in deployment.gpus}}


def _allowance(deployment: Deployment, gpu: int) -> int:
    return int(deployment.memory_share * torch.cuda.get_device_properties(gpu).total_memory)


def cache_bytes(deployment: Deployment, *models: Any) -> int:
    if deployment.spec.cache_gb:
        return int(deployment.spec.cache_gb * GIB)
    weights = sum(parameter.nbytes for model in models if model for parameter in model.parameters())
    if deployment.on_gpu:  # the rest is for activations
        return int(TRANSFORMERS_CACHE_SHARE * (sum(_allowance(deployment, gpu) for gpu in deployment.gpus) - weights))
    spare = 0.5 * psutil.virtual_memory().available * deployment.memory_share
    return int(min(spare, cpu_cache_gib(weights / GIB) * GIB))
