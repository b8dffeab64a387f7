"""A table in no format yet, the axes that label its rows, and how numbers are written in it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from harness.common.console import printable

Rows = Sequence[dict[str, Any]]
_ALWAYS_SHOWN = ("target", "attack")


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


def table_by_axes(
    records: Rows, columns: Rows, *notes: str, labels: int = 0, always: Sequence[str] = _ALWAYS_SHOWN
) -> Table:
    """A row for each record: the axes that vary, and then its `columns`, of which the first `labels` name the row."""
    axes = shown_axes([each["axes"] for each in records], always)
    rows = [{axis: each["axes"][axis] for axis in axes} | own for each, own in zip(records, columns, strict=True)]
    return Table.of(rows, len(axes) + labels, records, [fixed_axes(records[0]["axes"], axes), *notes])


def shown_axes(cells: Sequence[Mapping[str, Any]], always: Sequence[str] = ()) -> list[str]:
    return [axis for axis in cells[0] if axis in always or len({cell[axis] for cell in cells}) > 1]


def group_labels(groups: Sequence[Mapping[str, Any]]) -> list[str]:
    """A short name for each group of cells. It leaves out an axis whose value follows from the earlier axes."""
    axes = telling_axes(groups, [], list(groups[0])) or [axis for axis in _ALWAYS_SHOWN if axis in groups[0]]
    return [printable(", ".join(str(group[axis]) for axis in axes)) for group in groups]


def telling_axes(groups: Sequence[Mapping[str, Any]], taken: Sequence[str], offered: Sequence[str]) -> list[str]:
    """The axes among `offered` that are needed, beside those in `taken`, to tell the groups apart."""

    def distinct(axes: Sequence[str]) -> int:
        return len({tuple(group[axis] for axis in axes) for group in groups})

    needed: list[str] = []
    for axis in offered:
        needed += [axis] * (distinct([*taken, *needed, axis]) > distinct([*taken, *needed]))
    return needed


def fixed_axes(axes: Mapping[str, Any], columns: Sequence[str]) -> str:
    fixed = "; ".join(f"{axis} {label}" for axis, label in axes.items() if axis not in columns and label is not None)
    return fixed and f"Throughout: {fixed}."


def in_words(items: Iterable[Any]) -> str:
    """Each item once, as in "a, b and c"."""
    *others, last = list(dict.fromkeys(map(str, items))) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def percent(rate: float | None, digits: int = 1) -> str:
    return "n/a" if rate is None else f"{rate:.{digits}%}"


def span(rates: Sequence[float | None] | None) -> str:
    low, high = rates or (None, None)
    return "n/a" if low is None or high is None else f"{100 * low:.1f}-{high:.1%}"


def with_interval(value: float | None, low: float | None = None, high: float | None = None, form: str = ".3f") -> str:
    if value is None:
        return "n/a"
    return f"{value:{form}}" + ("" if low is None else f" [{low:{form}}, {high:{form}}]")
