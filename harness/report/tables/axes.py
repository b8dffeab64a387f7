"""Which axes a table or a figure shows, so that its rows can be told apart."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.common.console import printable
from harness.report.tables.table import Rows, Table

_ALWAYS_SHOWN = ("target", "attack")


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
