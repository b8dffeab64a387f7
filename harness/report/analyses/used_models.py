"""Which of a run's models the selected cells use."""

from collections.abc import Iterator
from typing import Any

from harness.models.spec import DEFAULT_REPLY_CAP
from harness.records.manifest import StoredCell, StoredModel
from harness.report.analyses.cost import label_of
from harness.report.measures.results import Results

_DECODING = {"temperature": 0, "max_new_tokens": DEFAULT_REPLY_CAP}


def models_of(run: Results) -> list[StoredModel]:
    if not run.selection:
        return run.manifest.models
    return [model for model in run.manifest.models if any(_uses(cell, model, run) for cell in run.manifest.cells)]


def _uses(cell: StoredCell, model: StoredModel, run: Results) -> bool:
    """A manifest does not list a cell's models, but the cell's definition holds the identity or the key of each."""
    if model.role not in ("target", "attacker"):
        others = {key: value for key, value in cell.definition.items() if key != "attacker"}
        others["target"] = cell.definition["target"].get("transcriber")
        return any(part == model.key or _describes(part, model) for part in _parts(others))
    # The same weights can be several targets, which differ in name or in decoding.
    defined, settings = cell.definition.get(model.role), model.settings
    return (
        _describes(defined, model)
        and (_is_named(cell, model) or not any(_is_named(other, model) for other in run.whole.cells))
        and all(
            cell.definition[model.role].get(key) == (settings.get(key) or usual) for key, usual in _DECODING.items()
        )
    )


def _is_named(cell: StoredCell, model: StoredModel) -> bool:
    label = str(cell.axes[model.role])
    return label == label_of(model) or label.startswith(f"{label_of(model)}(")


def _describes(part: Any, model: StoredModel) -> bool:
    return isinstance(part, dict) and model.identity.items() <= part.items()


def _parts(value: Any) -> Iterator[Any]:
    yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _parts(inner)
