"""Pairs each episode of a replay with the episode that it replays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from harness.report.measures.repeats import Repeats
from harness.report.measures.replay import replayed_from
from harness.report.tables.members import Member, both_labels, grouped, repeats_in

SELECTED = (
    "each replay is paired with its source episode, whose outcome is fixed by the selection. So the difference counts "
    "the outcomes that changed, and neither it nor p shows that a model is safer on the original goals"
)


def has_source(first: Sequence[Member], second: Sequence[Member]) -> bool:
    """Whether a run on one side replays episodes of a run on the other."""
    runs = product(*({member.run for member in side} for side in (first, second)))
    return any(replayed_from(a, b) or replayed_from(b, a) for a, b in runs)


def matched_with_source(
    first: list[Member], second: list[Member], unmatched: list[str]
) -> Iterator[tuple[dict[str, Any], list[Member], list[Member]]]:
    """Each group of the source that has replayed episodes, with each group of the replay, whatever their labels."""
    axes = [axis for axis in first[0].axes if axis not in unmatched]
    for one, other in product(grouped(first, axes), grouped(second, axes)):
        if _replayed(one, other) or _replayed(other, one):
            a, b = one[0].axes, other[0].axes
            yield {axis: both_labels(a[axis], b[axis]) for axis in axes}, one, other


def repeats_with_source(first: list[Member], second: list[Member], measure: str, pooled: list[str]) -> list[Repeats]:
    """Both sides, by the replay's goal ids. The source's seeds gave different goals, so they make one repeat."""
    if not (ids := _replayed(first, second)):
        return repeats_with_source(second, first, measure, pooled)[::-1]
    sources = [each for each in repeats_in(first, measure, pooled).values() if each.cell.id in ids]
    values = {
        id_: each.values[original]
        for each in sources
        for id_, original in ids[each.cell.id].items()
        if original in each.values
    }
    replays = {labels: repeat.among(values) for labels, repeat in repeats_in(second, measure, pooled).items()}
    return [dict.fromkeys(replays, replace(sources[0], values=values)), replays]


def _replayed(source: Sequence[Member], replay: Sequence[Member]) -> dict[str, dict[str, str]]:
    found = replayed_from(replay[0].run, source[0].run)
    return {member.cell.id: found[member.cell.id] for member in source if member.cell.id in found}
