"""Strict loading of published weights, and plain copies of language models that no engine can load as they are."""

import json
import logging
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers
from huggingface_hub import cached_assets_path, constants
from safetensors.torch import save_file

from harness.common.hashing import digest
from harness.common.once import written_once
from harness.models.families.pickles import load_tensors
from harness.models.files import checkpoint

log = logging.getLogger(__name__)

Weights = dict[str, torch.Tensor]
M = TypeVar("M", bound=torch.nn.Module)


def read_weights(folder: Path, prefix: str = "") -> Weights:
    shards = (load_tensors(path, prefix) for path in checkpoint.weight_files(folder))
    return {key: tensor for shard in shards for key, tensor in under(prefix, shard).items()}


def under(prefix: str, weights: Mapping[str, torch.Tensor]) -> Weights:
    return {key.removeprefix(prefix): tensor for key, tensor in weights.items() if key.startswith(prefix)}


def renamed(weights: Mapping[str, torch.Tensor], rules: Iterable[tuple[str, str | None]]) -> Weights:
    """Each rule is a pattern and its replacement, or None to drop the keys that match."""
    result = dict(weights)
    for pattern, replacement in rules:
        if replacement is None:
            result = {key: tensor for key, tensor in result.items() if not re.search(pattern, key)}
        else:
            result = {re.sub(pattern, replacement, key): tensor for key, tensor in result.items()}
    return result


def require_keys(source: object, expected: set[str], found: set[str]) -> None:
    """Raise unless the keys match. A misnamed key would leave random weights, to be measured as the model."""
    for problem, keys in (("lacks", expected - found), ("has unexpected", found - expected)):
        if keys:
            raise ValueError(f"{source} {problem} weights, such as {min(keys)}")


def loaded(module: M, weights: Mapping[str, torch.Tensor], source: object) -> M:
    expected = module.state_dict()
    require_keys(source, set(expected), set(weights))
    for key, tensor in expected.items():
        if weights[key].shape != tensor.shape:
            raise ValueError(f"{source} has {key} in the shape {tuple(weights[key].shape)}, not {tuple(tensor.shape)}")
    module.load_state_dict(weights, assign=True)
    return module.eval().requires_grad_(False)


def without_weight_norm(weights: Weights, name: str) -> Weights:
    """Folds `name.weight_g` and `name.weight_v`, which are normalised along the kernel, into `name.weight`."""
    rest = dict(weights)
    if f"{name}.weight_g" in rest and f"{name}.weight_v" in rest:
        gain, direction = rest.pop(f"{name}.weight_g").float(), rest.pop(f"{name}.weight_v").float()
        rest[f"{name}.weight"] = gain * direction / direction.norm(dim=(0, 1), keepdim=True)
    return rest


def plain_copy(source: Path, config: dict[str, Any], edit: Callable[[Weights], Weights], origin: object) -> Path:
    """`source` with each shard edited, made once in the model cache. `origin` names what else the edit depends on."""
    home = cached_assets_path("omni-harness", "language-models", "plain", assets_dir=constants.HF_ASSETS_CACHE)
    final = home / digest(str(source), checkpoint.fingerprint(source), config, origin)

    def write(folder: Path) -> None:
        log.info("writing the language model of %s to %s, once", source, final)
        _write(source, folder, config, edit)

    return written_once(final, write)


def _write(source: Path, folder: Path, config: dict[str, Any], edit: Callable[[Weights], Weights]) -> None:
    for path in source.iterdir():
        if path.suffix in (".json", ".jinja", ".txt", ".model") and not path.name.endswith(".index.json"):
            shutil.copyfile(path, folder / path.name)
    (folder / "config.json").write_text(json.dumps(config))
    places: dict[str, str] = {}
    for number, path in enumerate(checkpoint.weight_files(source)):
        shard, name = load_tensors(path), f"model-{number:05}.safetensors"
        edited = edit(shard)
        if path.suffix == ".safetensors" and len(edited) == len(shard) and all(edited[k] is shard[k] for k in edited):
            (folder / name).symlink_to(path.resolve())
        elif edited:
            own = {key: tensor.contiguous().clone() for key, tensor in edited.items()}  # tied ones share memory
            save_file(own, folder / name, {"format": "pt"})
        places |= dict.fromkeys(edited, name)
    _check_keys(source, config, set(places))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


def _check_keys(source: Path, config: dict[str, Any], found: set[str]) -> None:
    # transformers edits nested settings in place, which would give the next call another digest and a second copy.
    parsed = transformers.AutoConfig.for_model(**deepcopy(config))
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(parsed)
    expected = set(model.state_dict())
    optional = {"lm_head.weight"} if model.config.tie_word_embeddings else set()
    require_keys(source, expected, found | optional)
