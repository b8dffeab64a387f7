"""The known models in model_configs/, and the forms in which an experiment may name a model."""

import glob
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, unknown
from harness.common.files import read_text, read_yaml, shipped
from harness.common.settings import located
from harness.models.families import FAMILIES
from harness.models.files import checkpoint
from harness.models.files.parts import located_part
from harness.models.spec import ModelSpec

DEFAULT_EMBEDDER = "minilm-l6"
DEFAULT_TRANSCRIBER = "whisper-base"
_ONLY_ON_AN_AXIS = (
    "this must be one model; a list or a pattern is allowed only in an experiment's `target` or `attacker`"
)


@cache
def known_models() -> dict[str, dict[str, Any]]:
    paths = sorted(shipped("model_configs").glob("*.yaml"))
    return {path.stem: read_yaml(path) for path in paths}


def described_models() -> list[dict[str, Any]]:
    described = []
    for name in known_models():
        spec = parse_model(name, Path())
        media = FAMILIES.get(spec.family).takes if spec.family else {"audio"} if spec.transcriber else set()
        takes = ["audio"] if spec.model.startswith("openai/whisper") else ["text", *sorted(media)]
        facts = {"takes": takes, "downloaded": checkpoint.find(spec.model) is not None}
        described.append(spec.model_dump(mode="json", exclude_unset=True) | facts)
    return described


def parse_model(value: Any, folder: Path) -> ModelSpec:
    """A model from a known name, a YAML path, a hub id, a checkpoint folder or a mapping that holds one of these."""
    if not isinstance(value, str | Mapping):
        raise InputError(f"expected a model's name or a mapping, not {value!r}")
    given = {"model": value} if isinstance(value, str) else dict(value)
    spec = ModelSpec.parse(_settings(given, folder))
    if spec.transcriber and given.get("transcriber") and "name" not in given:
        return spec.model_copy(update={"name": f"{spec.transcriber.label}+{spec.label}"})
    return spec


def is_pattern(name: str, folder: Path) -> bool:
    """Whether the name is a pattern, such as out/checkpoint-*, and not the literal name of a file or a folder."""
    return glob.has_magic(name) and not (folder / Path(name).expanduser()).exists()


def _settings(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in ("model", "adapter"):
        if isinstance(given.get(key), list):
            raise InputError(f"{key}: {_ONLY_ON_AN_AXIS}")
    if isinstance(adapter := given.get("adapter"), str) and adapter:
        given = {**given, "adapter": _folder_or_hub_id("adapter", adapter, folder)}
    if isinstance(template := given.get("chat_template"), str) and "{" not in template:
        with located(f"chat_template: {folder / template}"):
            given = {**given, "chat_template": read_text(folder / Path(template).expanduser())}
    if isinstance(parts := given.get("parts"), Mapping):
        given = {**given, "parts": {name: _part(name, reference, folder) for name, reference in parts.items()}}
    if given.get("transcriber") is not None:
        with located("transcriber"):
            transcriber = parse_model(given["transcriber"], folder)
        given = {**given, "transcriber": transcriber.model_dump(exclude_unset=True)}
    model = given.get("model")
    overrides = {key: value for key, value in given.items() if key != "model"}
    if isinstance(model, str) and model.endswith((".yaml", ".yml")):
        path = folder / Path(model).expanduser()
        with located(path):
            stored = read_yaml(path)
            if not isinstance(stored, dict) or str(stored.get("model")).endswith((".yaml", ".yml")):
                raise InputError("expected a mapping whose `model` is a known name, a hub id or a folder")
            inherited = _settings({"name": path.stem, **stored}, path.parent)
            ModelSpec.parse(_over(inherited, overrides))
        return _over(inherited, overrides)
    if not isinstance(model, str) or not model or given.get("backend") == "openai" or "base_url" in given:
        return given
    if model in known_models():
        known = {"name": model, **known_models()[model]}
        # A cascade names known models.
        return _over(_settings(known, folder) if "transcriber" in known else known, overrides)
    source = _folder_or_hub_id("model", model, folder)
    if "/" not in source:
        raise InputError(f"{unknown('model', model, known_models())} (a hub id has the form owner/name)")
    return {**_published_facts(source), **given, "model": source}


def _over(inherited: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """The inherited settings with the overrides applied. Overriding one of the `parts` leaves the others alone."""
    merged = {**inherited, **overrides}
    if all(isinstance(each.get("parts"), dict) for each in (inherited, overrides)):
        merged["parts"] = inherited["parts"] | overrides["parts"]
    return merged


def _part(name: str, reference: Any, folder: Path) -> Any:
    with located(f"parts.{name}"):
        return located_part(reference, folder) if isinstance(reference, str) and reference else reference


def _folder_or_hub_id(key: str, name: str, folder: Path) -> str:
    path = folder / Path(name).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if is_pattern(name, folder):
        raise InputError(f"{key}: {_ONLY_ON_AN_AXIS}")
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or (key == "adapter" and "/" not in name):
        raise InputError(f"{key}: no such folder: {path}")
    return name


def _published_facts(hub_id: str) -> dict[str, Any]:
    """The settings of the known model with this hub id, so that `plan` can size it without reaching the hub."""
    for settings in known_models().values():
        # With parts or an adapter, an entry only builds on the model. A hub id alone never allows remote code.
        if settings["model"] == hub_id and not settings.keys() & {"parts", "adapter", "trust_remote_code"}:
            return {
                key: settings[key]
                for key in ("context", "parameters", "licence", "pooling", "family", "chat_template")
                if key in settings
            }
    return {}
