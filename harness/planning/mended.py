"""Inputs that release 0.1.0 prepared differently, under the same cell ids. A run that spans both must be told."""

from collections.abc import Iterable
from pathlib import Path

from harness.experiment.cell import Cell
from harness.models.deployment import Deployment
from harness.models.files.checkpoint import read_json
from harness.records.manifest import Manifest


def notes_on_mended_inputs(manifest: Manifest, unfinished: Iterable[Cell]) -> list[str]:
    if all(versions.get("omni-harness") != "0.1.0" for versions in manifest.versions):
        return []
    changes = {
        role.deployment.spec.label: change
        for cell in {cell.id: cell for cell in unfinished}.values()
        for name, role in cell.roles.items()
        if (change := _change(role.deployment, name == "target" and bool(cell.inputs & {"audio", "video"})))
    }
    return [
        f"{label}: this run began under omni-harness 0.1.0, and since then {change}, so new replies may differ from "
        "stored ones; for episodes that are all comparable, run the experiment again with another --out"
        for label, change in changes.items()
    ]


def _change(model: Deployment, gets_timed_media: bool) -> str | None:
    if model.spec.family == "qwen3-omni" and gets_timed_media and not model.transcriber:
        return "the padding of clips and the timing of video have been corrected"
    if model.task == "chat" and model.folder and _has_reordered_merges(model.folder):
        return "the tokens for runs of spaces have been corrected"
    return None


def _has_reordered_merges(folder: Path) -> bool:
    """Whether `merge_by_score` changes this tokenizer, as far as its files tell. With no class named, it may."""
    if not (folder / "tokenizer.model").is_file() or (folder / "tokenizer.json").exists():
        return False
    settings = folder / "tokenizer_config.json"
    named = read_json(settings).get("tokenizer_class") if settings.is_file() else None
    return named in (None, "LlamaTokenizer", "LlamaTokenizerFast")
