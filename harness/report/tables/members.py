"""The cells that a comparison draws on, each with its run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from harness.report.measures.reader import CellResult
from harness.report.measures.repeats import Repeat, Repeats
from harness.report.measures.results import Results


class _HasAxes(Protocol):
    @property
    def axes(self) -> dict[str, Any]: ...


Labelled = TypeVar("Labelled", bound=_HasAxes)
"""A cell of a run, or of an experiment that has not run yet."""


@dataclass(frozen=True)
class Member:
    run: Results
    cell: CellResult
    axes: dict[str, Any]


def both_labels(a: Any, b: Any) -> Any:
    """An axis's label for two sides. A side may have none, as a replay has no attacker."""
    return a if a == b else " / ".join("none" if label is None else str(label) for label in (a, b))


def grouped(members: Sequence[Labelled], axes: Sequence[str]) -> list[list[Labelled]]:
    groups: dict[tuple[Any, ...], list[Labelled]] = {}
    for member in members:
        groups.setdefault(tuple(member.axes[axis] for axis in axes), []).append(member)
    return list(groups.values())


def repeats_in(side: list[Member], measure: str, pooled: list[str]) -> Repeats:
    found = {}
    for run in dict.fromkeys(member.run for member in side):
        own = [member for member in side if member.run is run]
        measured = run.measured_together([member.cell for member in own], measure)
        for member, values in zip(own, measured, strict=True):
            found[tuple(member.axes[axis] for axis in pooled)] = Repeat(run, member.cell, measure, values)
    return found
