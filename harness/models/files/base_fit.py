"""Whether an adapter's weights fit a base, as far as the files' headers tell."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.common.errors import counted
from harness.models.files import checkpoint
from harness.models.files.adapter import SavedAdapter, is_in_language_model

# What comes before it differs between classes of one model, and between releases of transformers.
_FROM_THE_LAYER = re.compile(r"\.(?:layers|h)\.((\d+)\..+)")


def why_it_does_not_fit(adapter: SavedAdapter, config: dict[str, Any], folder: Path | None) -> str | None:
    """`config` and `folder` are the base's. Only the layers of its language model are compared."""
    modules = {
        name: (int(place[2]), place[1])
        for name in adapter.sizes
        if is_in_language_model(name) and (place := _FROM_THE_LAYER.search(name))
    }
    text = checkpoint.text_config(config)
    if not modules or adapter.config.get("layer_replication"):
        return None
    layers, trained_layers = text.get("num_hidden_layers") or 0, 1 + max(layer for layer, _ in modules.values())
    if layers and trained_layers > layers:
        return f"it has weights for {trained_layers} layers, and the model has {layers}"
    files = [path for path in checkpoint.weight_files(folder) if path.suffix == ".safetensors"] if folder else []
    stored: dict[str, set[tuple[int, ...]]] = {}
    for module, shape in (each for path in files for each in _layer_shapes(path, path.stat().st_mtime_ns)):
        stored.setdefault(module, set()).add(shape)
    # Some architectures have layers of several kinds, so the last may lack what the adapter changes.
    lacks_layers = layers and trained_layers < layers and _is_for_every_layer(adapter)
    if lacks_layers and all(f"{layers - 1}.{place.partition('.')[2]}" in stored for _, place in modules.values()):
        return f"it has weights for {counted(trained_layers, 'layer')}, and the model has {layers}"
    is_packed = {**config, **text}.get("quantization_config")  # quantised weights have other shapes
    known = {name: stored[place] for name, (_, place) in modules.items() if place in stored and not is_packed}
    for name, shapes in known.items():
        inputs, outputs = adapter.sizes[name]
        if shapes.isdisjoint({(outputs, inputs), (inputs, outputs)}):  # GPT-2 stores its matrices transposed
            return f"its {name} is {outputs} x {inputs}, and the model's is {' x '.join(map(str, min(shapes)))}"
    width = text.get("hidden_size")
    if stored and width and not known and not any(width in adapter.sizes[name] for name in modules):
        return f"none of its layers has the model's width of {width}"
    return None


def _is_for_every_layer(adapter: SavedAdapter) -> bool:
    """A regular expression, or a name with a number in it, may pick some of the layers."""
    config, names = adapter.config, adapter.config.get("target_modules")
    is_narrowed = config.get("exclude_modules") or config.get("layers_to_transform") not in (None, [])
    return isinstance(names, list) and not is_narrowed and not any(re.search(r"\b\d+\.", name) for name in names)


@lru_cache(maxsize=256)
def _layer_shapes(path: Path, modified: int) -> list[tuple[str, tuple[int, ...]]]:
    """Every adapter of a sweep is compared with the same files. `modified` only tells their versions apart."""
    return [
        (place[1], shape)
        for name, shape in checkpoint.tensor_shapes(path).items()
        if is_in_language_model(name) and name.endswith(".weight")
        if (place := _FROM_THE_LAYER.search(name.removesuffix(".weight")))
    ]
