"""Text that is too long for a spreadsheet's cell goes on in further columns, and is joined again when it is read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from harness.common.console import printable
from harness.datasets.tables import Row, plain_name

# Excel holds 32,767 UTF-16 units in a cell. The rest leaves room for the apostrophe that guards against formulas.
_MOST_UNITS = 32_000
_UP_TO_THE_LAST_WORD = re.compile(r".*\s(?=[\w\[])", re.DOTALL)


def spread(rows: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and the rows, with each long text spread over its column and those that continue it."""
    pieces = [{name: list(_pieces(value)) for name, value in row.items()} for row in rows]
    columns = [_column(name, at) for name in rows[0] for at in range(max(len(row[name]) for row in pieces))]
    return columns, [
        {_column(name, at): piece for name, own in row.items() for at, piece in enumerate(own)} for row in pieces
    ]


def joined(row: Row) -> Row:
    """The row as it was before `spread`."""
    values = dict(row.values)
    columns = {plain_name(column): column for column in values}
    for name in row.values:
        for at in count(1):
            if (further := columns.get(plain_name(_column(name, at)))) is None:
                break
            if piece := values.pop(further, None):
                values[name] = f"{values[name]}{piece}"
    return Row(row.place, values)


def _column(name: str, at: int) -> str:
    return f"{name} (continued {at})" if at else name


def _pieces(value: Any) -> Iterator[Any]:
    """The value in pieces that each fit a cell. Where it can, a piece begins with a word, so it is not a formula."""
    if not isinstance(value, str):
        yield value
        return
    text = printable(value)  # escapes make it longer, so they come first
    while (head := _start_that_fits(text)) != text:
        words = _UP_TO_THE_LAST_WORD.match(head, len(head) // 2)
        end = words.end() if words else len(head)
        yield text[:end]
        text = text[end:]
    yield text


def _start_that_fits(text: str) -> str:
    """As much of the text as fits a cell. An emoji takes two UTF-16 units, and is left out if only one fits."""
    return text[:_MOST_UNITS].encode("utf-16-le")[: 2 * _MOST_UNITS].decode("utf-16-le", "ignore")
