"""What each axis changes: the paired differences of `harness compare`, with the other axes pooled."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.common.errors import InputError
from harness.report.measures.differences import Pairing, add_holm
from harness.report.measures.power import ALPHA
from harness.report.measures.results import Results
from harness.report.render.page.links import Links
from harness.report.tables.compare import compare, warnings_of
from harness.report.tables.table import Rows, shown_axes, telling_axes

_MOST_LISTED = 5
_USUAL_BASELINES = {"attack": "direct", "modality": "text", "defense": "none"}


@dataclass(frozen=True)
class AxisEffects:
    """The results of `command`, largest first. Each also has two links, and its unpooled axes as `within`."""

    axis: str
    pooled: list[str]
    command: str
    results: Rows
    warnings: list[str]

    @property
    def listed(self) -> Rows:
        return self.results[:_MOST_LISTED]

    @property
    def folded(self) -> Rows:
        return self.results[_MOST_LISTED:]


def effects_of(run: Results, links: Links) -> Iterator[AxisEffects]:
    """An axis that follows from the attack, as a default budget does, has no effect of its own to show."""
    places = [group.axes for group in run.groups()]
    varying = [axis for axis in shown_axes(places) if axis != "seed"] if run.attacked else []
    for axis in varying:
        if axis == "attack" or telling_axes(places, ["attack"], [axis]):
            try:
                yield _along(run, axis, [other for other in varying if other != axis], links)
            except InputError:  # no two of its values have cells that match in the other axes
                continue


def _along(run: Results, axis: str, others: Sequence[str], links: Links) -> AxisEffects:
    labels = [str(cell.axes[axis]) for cell in run.cells]
    baseline = _USUAL_BASELINES[axis] if _USUAL_BASELINES.get(axis) in labels else labels[0]
    pooled = list(others)
    while True:
        results = compare([run], axis, "asr", baseline, ["seed", *pooled])
        if not (mismatched := _mismatched(run, results, pooled)):
            break
        pooled.remove(mismatched)
    add_holm(results)
    warnings = [each for each in warnings_of(results) if each not in map(_about_undecided, results)]
    shown = [_shown(each, [other for other in others if other not in pooled], warnings, links) for each in results]
    shown.sort(key=lambda each: (each["difference"] is None, -abs(each["difference"] or 0)))
    options = ["--axis", axis, "--baseline", baseline, *["--pool", ",".join(pooled)] * bool(pooled)]
    for name, values in run.selection.wanted.items():
        options += [part for value in values for part in ("--where", f"{name}={value}")]
    return AxisEffects(axis, pooled, shlex.join(["harness", "compare", "RUN", *options]), shown, warnings)


def _mismatched(run: Results, results: Rows, pooled: Sequence[str]) -> str | None:
    """An axis that must not be pooled, because cells that differ on it would be paired by position.

    That happens where the grid has gaps. Sides that have one value each, as with default budgets, are still pooled.
    """
    for result in results:
        pairing: Pairing = result["pairing"]
        sides = [[cell for cell in run.cells if cell.axes[result["axis"]] == result[side]] for side in "ab"]
        for axis in pooled:
            has_choice = any(len({cell.axes[axis] for cell in side}) > 1 for side in sides)
            if has_choice and any(a.cell.axes[axis] != b.cell.axes[axis] for a, b in pairing.pairs):
                return axis
    return None


def _about_undecided(result: dict[str, Any]) -> str | None:
    """The warning that counts a result's undecided pairs. The page gives that number in a column."""
    return next((each for each in result["warnings"] if each.startswith(f"{result['undecided']:,} pair")), None)


def _shown(result: dict[str, Any], unpooled: Sequence[str], warnings: list[str], links: Links) -> dict[str, Any]:
    first, second = zip(*result["pairing"].pairs, strict=True)
    return result | {
        "significant": result["p_holm"] is not None and result["p_holm"] < ALPHA,
        "within": {axis: result["axes"][axis] for axis in unpooled},
        "link_a": links.to_attacks_in(repeat.cell for repeat in first),
        "link_b": links.to_attacks_in(repeat.cell for repeat in second),
        "see": [number for number, warning in enumerate(warnings, 1) if warning in result["warnings"]],
    }
