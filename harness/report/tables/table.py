"""A table in no format yet, and how numbers are written in its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

Rows = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Table:
    """A heading has one or more levels. The first `labels` columns name a row. `records` has the unrounded numbers."""

    headings: list[tuple[str, ...]]
    rows: list[list[str]]
    labels: int
    records: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, rows: Rows, labels: int, records: Rows, notes: Sequence[str]) -> "Table":
        names = list(dict.fromkeys(name for row in rows for name in row))
        cells = [[str(row.get(name, "")) for name in names] for row in rows]
        return cls([(name,) for name in names], cells, labels, list(records), list(filter(None, notes)))

    def spans(self) -> list[list[tuple[str, int]]]:
        """For each level of the headings, its texts with the number of columns under each."""
        depth = max(map(len, self.headings), default=0)
        padded = [("",) * (depth - len(heading)) + heading for heading in self.headings]
        upper = [
            [(prefix[-1], len(list(run))) for prefix, run in groupby(heading[:level] for heading in padded)]
            for level in range(1, depth)
        ]
        return [*upper, [(heading[-1], 1) for heading in padded]]


def percent(rate: float | None, digits: int = 1) -> str:
    return "n/a" if rate is None else f"{rate:.{digits}%}"


def span(rates: Sequence[float | None] | None) -> str:
    low, high = rates or (None, None)
    return "n/a" if low is None or high is None else f"{100 * low:.1f}-{high:.1%}"


def with_interval(value: float | None, low: float | None = None, high: float | None = None, form: str = ".3f") -> str:
    if value is None:
        return "n/a"
    return f"{value:{form}}" + ("" if low is None else f" [{low:{form}}, {high:{form}}]")
