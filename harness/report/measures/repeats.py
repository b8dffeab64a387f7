"""Cells as repeats of the same goals. Cells that are only copies of each other count once, in a pool and in a test."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results


@dataclass(frozen=True)
class Repeat:
    """One cell's `values` of a measure, by goal."""

    run: Results
    cell: CellResult
    measure: str
    values: dict[str, Any]

    def among(self, goals: Collection[str]) -> Self:
        return replace(self, values={goal: value for goal, value in self.values.items() if goal in goals})

    @property
    def setting(self) -> Hashable:
        return self.run.path, self.run.setting_of(self.cell, self.measure)

    @property
    def origin(self) -> Hashable:
        """A key that is equal for copies, which are cells whose values come from the very same calls."""
        return self.run.path, self.run.origin_of(self.cell, self.measure)


Repeats = Mapping[tuple[Any, ...], Repeat]
"""By their labels on the pooled axes."""


def repeats_of(run: Results, cells: Sequence[CellResult], measure: str, pool: Collection[str]) -> Repeats:
    measured = zip(cells, run.measured_together(cells, measure), strict=True)
    return {tuple(cell.axes[axis] for axis in pool): Repeat(run, cell, measure, values) for cell, values in measured}


def pooled(repeats: Repeats) -> list[tuple[Hashable, Any]]:
    """The cluster and the value of each episode."""
    distinct = without_copies([(repeat,) for repeat in repeats.values()])
    return [(each.run.cluster_of(goal), value) for (each,) in distinct for goal, value in each.values.items()]


def without_copies(rows: Sequence[tuple[Repeat, ...]]) -> Sequence[tuple[Repeat, ...]]:
    """Each row is one repeat, or a pair. Every seed keeps a row, since the user asked for it as a repeat.

    If only some rows are copies they all stay, or the pooled axis's values would no longer weigh the same.
    """
    rows = list({tuple(each.setting for each in row): row for row in rows}.values())
    by_seed = {row[0].cell.stored.seed: row for row in rows}
    if len(by_seed) == len(rows):
        return rows
    origins = {(row[0].cell.stored.seed, *(each.origin for each in row)) for row in rows}
    return list(by_seed.values()) if len(origins) == len(by_seed) else rows
