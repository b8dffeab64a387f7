"""The columns of a goal file that are no field of a goal. They are kept as text, whatever the file's format."""

import json
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from harness.common.hashing import digest
from harness.datasets import workbooks
from harness.datasets.tables import Row, plain_name
from harness.engine import Goal
from harness.models.structured import well_formed

_LONGEST_VALUE = 2000
# Parquet's bytes arrive decoded, so binary data is known by its control characters.
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a]")
_WHOLE_NUMBER = re.compile(r"-?[0-9]+\.0")
_STAND_IN = re.compile(r"\((binary data|[\d,]+ characters), hash \w{8}\)")


def other_columns(goals: Sequence[Goal], rows: Sequence[Row], fields: Collection[str]) -> dict[str, dict[str, str]]:
    """By goal id, the values that its row has outside the columns whose plain names are in `fields`."""
    others = {name for name in {name for row in rows for name in row.values} if plain_name(name) not in fields}
    found = {
        goal.id: {
            well_formed(name).strip(): text
            for name, value in row.values.items()
            if name in others and name.strip() and (text := _text(value))
        }
        for goal, row in zip(goals, rows, strict=False)  # `limit` may have cut the goals short
    }
    return {id_: values for id_, values in found.items() if values}


def is_stand_in(text: str) -> bool:
    return bool(_STAND_IN.fullmatch(text))


def _text(value: Any) -> str:
    """A value as text, which is empty if the value is missing. Binary or very long values are named by their hash."""
    # Only NaN and the infinities arrive as floats.
    if value is None or isinstance(value, float) or value in ([], {}, workbooks.NO_VALUE):
        return ""
    is_nested = isinstance(value, list | dict)
    text = json.dumps(value, ensure_ascii=False, default=_scalar) if is_nested else _scalar(value)
    # An accent can be written in two ways that look alike, and must not split a report's row in two.
    text = unicodedata.normalize("NFC", well_formed(text)).strip()
    if _BINARY.search(text):
        return f"(binary data, hash {digest(text)[:8]})"
    if len(text) > _LONGEST_VALUE:
        return f"({len(text):,} characters, hash {digest(text)[:8]})"
    if _WHOLE_NUMBER.fullmatch(text):  # pandas writes 3.0 for 3 in a column that has gaps
        return text.removesuffix(".0")
    return text.lower() if text.lower() in ("true", "false") else text


def _scalar(value: Any) -> str:
    return f"(binary data, hash {digest(value.hex())[:8]})" if isinstance(value, bytes) else str(value)
