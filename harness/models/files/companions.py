"""What a model needs beside the weights that an ordinary download brings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.models.families.native_audio import ADAPTER_WEIGHTS, NativeAudio
from harness.models.files import checkpoint


def companion_files(facts: NativeAudio, backend: str, config: Mapping[str, Any]) -> list[str]:
    """Those in the model's own repository."""
    adapter = facts.adapter_in(config)
    own = [Path(adapter, ADAPTER_WEIGHTS).as_posix()] if adapter else []
    return own + list(facts.files_for_vllm if backend == "vllm" else ())


def missing_companions(model: str, folder: Path, facts: NativeAudio, backend: str) -> list[tuple[str, str]]:
    """What a download would add to the checkpoint in `folder`: a repository and a file, or "" for a whole model."""
    config = checkpoint.read_json(folder / "config.json")
    files = [] if Path(model).is_absolute() else companion_files(facts, backend, config)
    missing = [(model, name) for name in files if not (folder / name).is_file()]
    return missing + [(name, "") for name in named_models(config) if checkpoint.find(name) is None]


def named_models(config: Mapping[str, Any]) -> list[str]:
    """Ultravox holds no language model, and takes its feature extractor from a Whisper. Its config names both."""
    if not config.get("text_model_id"):
        return []
    whisper = config.get("audio_model_id") or (config.get("audio_config") or {}).get("_name_or_path")
    return [model for model in (config["text_model_id"], whisper) if model]


def missing_code(folder: Path) -> list[str]:
    """The checkpoint's own modules that are absent, as after a download without `trust_remote_code`."""
    classes = (checkpoint.read_json(folder / "config.json").get("auto_map") or {}).values()
    # A class in another repository is written `owner/name--module.Class`, and transformers fetches that itself.
    modules = {f"{name.partition('.')[0]}.py" for name in classes if isinstance(name, str) and "--" not in name}
    return sorted(module for module in modules if not (folder / module).is_file())
