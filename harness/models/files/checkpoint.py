"""Finding, fetching and fingerprinting checkpoints, without importing torch."""

import glob
import json
import struct
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO

from harness.common.errors import InputError
from harness.models.files.hub import asking_the_hub, hub

_SUPPORT_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
_MODEL_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "chat_template.jinja")
_CONFIG_FILES = ("config.json", "generation_config.json", "adapter_config.json")
_PROCESSOR_FILES = ("chat_template.json", "preprocessor_config.json", "processor_config.json")
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_sequence_length", "seq_length")
_HUB_SECONDS = 60
_WHOLE_FILE_LIMIT = 64 << 20
_SAMPLE_BYTES = 4096


def weight_files(folder: Path) -> list[Path]:
    """The checkpoint's weight files, or none if any of its shards is absent."""
    for index in (folder / f"{whole}.index.json" for whole in _MODEL_WEIGHTS):
        shards = sorted(folder / name for name in _shards_in(index)) if index.is_file() else []
        if shards and all(shard.is_file() for shard in shards):
            return shards
    return [folder / name for name in (*_MODEL_WEIGHTS, *_ADAPTER_WEIGHTS) if (folder / name).is_file()][:1]


def adapter_weights(folder: Path) -> list[Path]:
    return [folder / name for name in _ADAPTER_WEIGHTS if (folder / name).is_file()][:1]


def tensor_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each tensor in a weight file. torch is imported only for a pickled file."""
    try:
        if path.suffix != ".safetensors":
            import torch

            return {name: tuple(each.shape) for name, each in torch.load(path, "meta", weights_only=True).items()}
        from safetensors import safe_open

        with safe_open(path, "numpy") as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.offset_keys()}
    except Exception as error:  # both libraries have errors of their own
        raise InputError(f"cannot read the weights in {path}: {error}") from None


def module_names(folder: Path) -> set[str]:
    """The modules that have weights in a checkpoint."""
    indexes = [index for whole in _MODEL_WEIGHTS if (index := folder / f"{whole}.index.json").is_file()]
    names = read_json(indexes[0]).get("weight_map", {}) if indexes else tensor_shapes(weight_files(folder)[0])
    return {name.rpartition(".")[0] for name in names}


def has_tokenizer(folder: Path) -> bool:
    return any((folder / file).is_file() for file in (*_TOKENIZER_FILES, "tekken.json"))


def _shards_in(index: Path) -> list[str]:
    return sorted(set(read_json(index).get("weight_map", {}).values()))


def find(model: str, revision: str | None = None) -> Path | None:
    """The checkpoint's folder, if all its weights are on this machine. It never uses the network."""
    if Path(model).is_absolute():
        if not weight_files(Path(model)):
            steps = sorted(Path(model).glob("checkpoint-*"), key=lambda path: (len(path.name), path.name))
            advice = f"; name one of the trainer's folders in it, such as {steps[-1].name}" if steps else ""
            raise InputError(f"{model} holds no weights, or lacks a shard that its index names{advice}")
        return Path(model)
    for name in ("config.json", "adapter_config.json"):
        if (cached := find_file(model, name, revision)) and weight_files(folder := cached.parent):
            return folder if has_tokenizer(folder) or name == "adapter_config.json" else None
    return None


def fetch(model: str, revision: str | None = None, *, also: Sequence[str] = ()) -> Path:
    """The checkpoint's folder, downloaded first if need be. `also` has patterns of more files to download."""
    if folder := find(model, revision):
        return folder
    return fetch_matching(model, list(map(glob.escape, files_to_fetch(model, revision, also))), revision)


def fetch_matching(repository: str, patterns: list[str], revision: str | None) -> Path:
    with asking_the_hub(repository):
        return Path(hub().snapshot_download(repository, revision=revision, allow_patterns=patterns))


def files_to_fetch(model: str, revision: str | None = None, also: Sequence[str] = ()) -> dict[str, int]:
    """The files to download, with their sizes. Many repositories hold weights in several formats, and we load one."""
    with asking_the_hub(model):
        # This call fails at once without a network, where the listing would be tried again for a long time.
        commit = hub().model_info(model, revision=revision, timeout=_HUB_SECONDS).sha
        listing = hub().list_repo_tree(model, revision=commit, recursive=True)
        sizes = {entry.path: entry.size for entry in listing if hasattr(entry, "size")}
    weights = _weights_among(sizes, model, revision) + [name for name in _ADAPTER_WEIGHTS if name in sizes][:1]
    if not weights:
        raise InputError(f"{model!r} has no weights that transformers can load, here or on the hub")
    support = [name for name in sizes if any(fnmatchcase(name, pattern) for pattern in (*_SUPPORT_FILES, *also))]
    return {name: sizes[name] for name in (*weights, *support)}


def _weights_among(files: Collection[str], model: str, revision: str | None) -> list[str]:
    for whole in _MODEL_WEIGHTS:
        index = f"{whole}.index.json"
        shards = _shards_in(fetch_file(model, index, revision)) if index in files else []
        if shards and all(shard in files for shard in shards):
            return shards
        if whole in files:
            return [whole]
    return []


def find_file(repository: str, file: str, revision: str | None = None) -> Path | None:
    try:
        cached = hub().try_to_load_from_cache(repository, file, revision=revision)
    except ValueError as error:
        raise InputError(f"{repository!r} is not a hub id or a folder: {error}") from None
    return Path(cached) if isinstance(cached, str) else None


def fetch_file(repository: str, file: str, revision: str | None = None) -> Path:
    with asking_the_hub(f"{repository}:{file}"):
        return Path(hub().hf_hub_download(repository, file, revision=revision))


def read_config(model: str, revision: str | None = None) -> dict[str, Any]:
    """The checkpoint's config.json. Nothing else is downloaded."""
    if folder := find(model, revision):
        return read_json(folder / "config.json")
    with asking_the_hub(model):
        path = hub().hf_hub_download(model, "config.json", revision=revision)
    return read_json(Path(path))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a JSON object")
    return content


def text_config(config: dict[str, Any]) -> dict[str, Any]:
    """The language model's part of a config."""
    for key in ("thinker_config", "text_config"):
        if isinstance(config.get(key), dict):
            return text_config(config[key])
    return config


def context_of(config: dict[str, Any]) -> int | None:
    text = text_config(config)
    return next((text[key] for key in _CONTEXT_KEYS if isinstance(text.get(key), int)), None)


def fingerprint(folder: Path) -> str:
    """A hash of the configuration, tokenizer, template and weights, or of one file, wherever they lie.

    Reading 100 GB at every start would take minutes, so large weight files are sampled, in every tensor.
    """
    hasher = blake2b(digest_size=16)
    names = (*_CONFIG_FILES, *_TOKENIZER_FILES, *_PROCESSOR_FILES)
    support = [folder / name for name in names if (folder / name).is_file()]
    is_file = folder.is_file()
    for path in [folder] if is_file else (*support, *weight_files(folder)):
        size = path.stat().st_size
        hasher.update(f"{'' if is_file else path.name}:{size}".encode())
        with path.open("rb", buffering=0) as file:
            if size <= _WHOLE_FILE_LIMIT:
                hasher.update(file.read())
                continue
            for offset in _sample_offsets(path, file, size):
                file.seek(offset)
                hasher.update(file.read(_SAMPLE_BYTES))
    return hasher.hexdigest()


def _sample_offsets(path: Path, file: BinaryIO, size: int) -> list[int]:
    if path.suffix != ".safetensors":
        return list(range(0, size, size // 4096))
    try:
        (header_size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(min(header_size, _WHOLE_FILE_LIMIT)))
        spans = sorted(entry["data_offsets"] for name, entry in header.items() if name != "__metadata__")
    except (ValueError, KeyError):
        raise InputError(f"{path} is damaged: its safetensors header cannot be read") from None
    data_start = 8 + header_size
    return [data_start + start + (end - start) * third // 3 for start, end in spans for third in range(3)]
