"""Finding, fetching and fingerprinting checkpoints, without importing torch."""

import json
import os
import struct
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO

from harness.common.errors import InputError

_SUPPORT_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "chat_template.jinja")
_CONFIG_FILES = ("config.json", "generation_config.json", "adapter_config.json")
_PROCESSOR_FILES = ("chat_template.json", "preprocessor_config.json", "processor_config.json")
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_sequence_length", "seq_length")
_WHOLE_FILE_LIMIT = 64 << 20
_SAMPLE_BYTES = 4096


def hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    return huggingface_hub


def weight_files(folder: Path) -> list[Path]:
    """The checkpoint's weight files, or none if any of its shards is absent."""
    for index in ("model.safetensors.index.json", "pytorch_model.bin.index.json"):
        if (folder / index).is_file():
            shards = sorted({folder / name for name in read_json(folder / index).get("weight_map", {}).values()})
            if shards and all(shard.is_file() for shard in shards):
                return shards
    names = ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin")
    return [folder / name for name in names if (folder / name).is_file()][:1]


def find(model: str, revision: str | None = None) -> Path | None:
    """The folder of a checkpoint that is whole on this machine. It never uses the network."""
    if Path(model).is_absolute():
        if not weight_files(Path(model)):
            raise InputError(f"{model} holds no weights, or lacks a shard that its index names")
        return Path(model)
    for name in ("config.json", "adapter_config.json"):
        try:
            cached = hub().try_to_load_from_cache(model, name, revision=revision)
        except ValueError as error:
            raise InputError(f"{model!r} is not a hub id or a folder: {error}") from None
        if isinstance(cached, str) and weight_files(folder := Path(cached).parent):
            has_tokenizer = any((folder / file).is_file() for file in _TOKENIZER_FILES)
            return folder if has_tokenizer or name == "adapter_config.json" else None
    return None


def fetch(model: str, revision: str | None = None, *, with_code: bool = False) -> Path:
    """The checkpoint's folder, downloaded first if need be."""
    if folder := find(model, revision):
        return folder
    patterns = [*_SUPPORT_FILES, *(["*.py"] if with_code else [])]
    for weights in (["model*.safetensors", "adapter_model.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"]):
        try:
            folder = Path(hub().snapshot_download(model, revision=revision, allow_patterns=patterns + weights))
        except Exception as error:  # the hub client raises errors of its HTTP library too
            raise InputError(not_available(model, error)) from None
        if weight_files(folder):
            return folder
    raise InputError(f"{model!r} has no weights that transformers can load, here or on the hub")


def find_file(repository: str, file: str) -> Path | None:
    try:
        cached = hub().try_to_load_from_cache(repository, file)
    except ValueError as error:
        raise InputError(f"{repository!r} is not a hub id: {error}") from None
    return Path(cached) if isinstance(cached, str) else None


def fetch_file(repository: str, file: str) -> Path:
    try:
        return Path(hub().hf_hub_download(repository, file))
    except Exception as error:
        raise InputError(not_available(f"{repository}:{file}", error)) from None


def read_config(model: str, revision: str | None = None) -> dict[str, Any]:
    """The checkpoint's config.json. Nothing else is downloaded."""
    if folder := find(model, revision):
        return read_json(folder / "config.json")
    try:
        path = hub().hf_hub_download(model, "config.json", revision=revision)
    except Exception as error:
        raise InputError(not_available(model, error)) from None
    return read_json(Path(path))


def not_available(model: str, error: Exception) -> str:
    if hub().is_offline_mode():
        return f"{model!r} is not in the model cache, and HF_HUB_OFFLINE forbids downloading it"
    cause = str(error.__cause__ or error).strip().splitlines()[0]
    return f"{model!r} is not a folder or in the model cache, and the hub did not supply it ({cause})"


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


def has_chat_template(folder: Path) -> bool:
    if (folder / "chat_template.jinja").is_file() or (folder / "chat_template.json").is_file():
        return True
    config = folder / "tokenizer_config.json"
    return config.is_file() and bool(read_json(config).get("chat_template"))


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
