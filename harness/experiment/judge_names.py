"""In one run folder, a judge's name stands for one kind, with its settings, model and prompts."""

from collections.abc import Iterable, Mapping
from typing import Any

from harness.common.errors import InputError
from harness.common.hashing import digest

_KEYS = ("kind", "settings", "model", "prompts")


def judges_in(cells: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The judges that these definitions of cells spell out, by name. A cell covers their prompts by itself."""
    return {name: own | {"prompts": {}} for cell in cells for name, own in cell.get("judges", {}).items()}


def require_same_judge(name: str, one: Mapping[str, Any], other: Mapping[str, Any]) -> None:
    if differing := [key for key in _KEYS if digest(one.get(key)) != digest(other.get(key))]:
        raise InputError(
            f"the run has verdicts from a judge called {name!r} that differs in its {differing[0]}; "
            "give this one another name"
        )


def require_same_in_cells(name: str, judge: Mapping[str, Any], cells: Iterable[Mapping[str, Any]]) -> None:
    """Refuse a `judge` if one of these definitions of cells has another judge of that name."""
    for cell in cells:
        prompts = {prompt: cell["prompts"].get(prompt, text) for prompt, text in judge["prompts"].items()}
        if own := cell.get("judges", {}).get(name):
            model = own["model"] or (cell["judge"] if judge["model"] else None)
            require_same_judge(name, judge, own | {"model": model, "prompts": prompts})
        elif name == judge["kind"]:
            require_same_judge(name, judge, {**judge, "prompts": prompts})
