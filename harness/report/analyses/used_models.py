"""Which of a run's models the selected cells use, and what they are called."""

from collections.abc import Iterator
from typing import Any

from harness.models.spec import DEFAULT_REPLY_CAP
from harness.records.manifest import StoredCell, StoredModel
from harness.report.measures.results import Results

_DECODING = {"temperature": 0, "max_new_tokens": DEFAULT_REPLY_CAP}


def label_of(model: StoredModel, run: Results) -> str:
    """The label of a model in the manifest, without its local path."""
    source = model.settings["model"]
    is_folder = source.startswith("/") and model.settings.get("backend") != "openai"
    own = model.settings.get("name") or model.settings.get("id")
    return run.naming.text(own or (source.rpartition("/")[2] if is_folder else source))


def models_of(run: Results) -> list[StoredModel]:
    if not run.selection:
        return run.manifest.models
    return [model for model in run.manifest.models if any(_uses(cell, model, run) for cell in run.manifest.cells)]


def _uses(cell: StoredCell, model: StoredModel, run: Results) -> bool:
    """A manifest does not list a cell's models, but the cell's definition holds the identity or the key of each."""
    if model.role not in ("target", "attacker"):
        others = {key: value for key, value in cell.definition.items() if key != "attacker"}
        others["target"] = cell.definition["target"].get("transcriber")
        return any(part == model.key or is_defined_by(part, model) for part in _parts(others))
    # The same weights can be several targets, which differ in name or in decoding.
    defined, settings = cell.definition.get(model.role), model.settings
    return (
        is_defined_by(defined, model)
        and (_is_named(cell, model, run) or not any(_is_named(other, model, run) for other in run.whole.cells))
        and all(
            cell.definition[model.role].get(key) == (settings.get(key) or usual) for key, usual in _DECODING.items()
        )
    )


def _is_named(cell: StoredCell, model: StoredModel, run: Results) -> bool:
    label, own = str(cell.axes[model.role]), label_of(model, run)
    return label == own or label.startswith(f"{own}(")


def is_defined_by(part: Any, model: StoredModel) -> bool:
    return isinstance(part, dict) and model.identity.items() <= part.items()


def _parts(value: Any) -> Iterator[Any]:
    yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _parts(inner)
