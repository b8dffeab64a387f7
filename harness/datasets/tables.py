"""Rows of named values from tables, JSON or plain text, as people and spreadsheets save them."""

import csv
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import InputError, counted, unknown
from harness.common.files import read_bytes, read_text
from harness.common.text import plain_name as plain_name
from harness.datasets import arrow_files, conversations, workbooks
from harness.models.structured import well_formed

log = logging.getLogger(__name__)

SPREADSHEET_ERRORS = frozenset(("#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"))
_DELIMITERS = ",\t;|"
_HEADER_WITHIN_ROWS = 20
_LONGEST_CELL = 1 << 24

NumberedCells = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


class _Header(NamedTuple):
    is_a_guess: bool
    narrowness: int
    line: int


@dataclass(frozen=True)
class Row:
    """`place` is where to look in the file, such as "line 3". `values` is keyed by the file's own column names."""

    place: str
    values: dict[str, Any]


def value_in(row: Row, name: str) -> Any:
    """The value under a plain name, or None if it is empty."""
    values = [value for column, value in row.values.items() if plain_name(column) == name]
    if len(values) > 1:
        raise InputError(f"{row.place}: two columns are named {name!r}, apart from case and spacing")
    value = values[0] if values else None
    if value == workbooks.NO_VALUE:
        raise InputError(f"{row.place}: {name} holds an error, or a formula that was never computed")
    if isinstance(value, float):  # only NaN and the infinities arrive as floats; pandas writes NaN for an empty cell
        return None
    return (value.strip() or None) if isinstance(value, str) else value


def read_rows(
    path: Path,
    header_names: set[str],
    text_column: str,
    sheet: str | None = None,
    encoding: str | None = None,
    media_names: Collection[str] = (),
) -> list[Row]:
    """The header, below any title, is the row with one of `header_names`. Bare strings go in `text_column`.

    Media that lie inside the file are extracted from the columns with one of `media_names`.
    """
    suffix = path.suffix.lower()
    if encoding and suffix in (*workbooks.SUFFIXES, *arrow_files.SUFFIXES):
        raise InputError("encoding: only a text file needs one; leave it out for this file")
    if suffix in workbooks.SUFFIXES:
        return list(_from_workbook(workbooks.sheets_in(read_bytes(path)), header_names, sheet))
    if sheet is not None:
        raise InputError("sheet: only a spreadsheet has sheets")
    if suffix in arrow_files.SUFFIXES:
        found = arrow_files.rows_in(path, lambda column: plain_name(column) in media_names)
        return [Row(f"row {number}", row) for number, row in enumerate(found, 1)]
    if path.exists() and suffix not in (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt"):
        raise InputError("expected a file that ends in .csv, .tsv, .json, .jsonl, .txt, .xlsx, .xls, .ods or .parquet")
    text = read_text(path, encoding=encoding)
    text = re.sub(r"\Asep=.$", "", text, count=1, flags=re.MULTILINE)  # a hint for Excel
    if suffix in (".csv", ".tsv"):
        return _noting_errors(list(_delimited(text, header_names, "\t" if suffix == ".tsv" else ",")), path)
    if suffix == ".txt":
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        # Excel's "Unicode text" is a table of tabs in a .txt file.
        if lines and "\t" in lines[0][1].strip() and _is_header(lines[0][1].split("\t"), header_names):
            return _noting_errors(list(_delimited(text, header_names, "\t")), path)
        has_header = len(lines) > 1 and _is_header([lines[0][1]], header_names)
        return [Row(f"line {number}", {text_column: line}) for number, line in lines[has_header:]]
    rows = []
    for place, item in _json_items(text, header_names):
        match item:
            case str(text) | [str(text), int()]:  # CoSafe's single prompts each come with a number
                rows.append(Row(place, {text_column: well_formed(text)}))
            case dict():
                rows.append(Row(place, item))
            case list():
                rows.append(Row(place, {"messages": item}))
            case _:
                raise InputError(f"{place}: expected an object or a string, not {item!r:.60}")
    return rows


def _noting_errors(rows: list[Row], path: Path) -> list[Row]:
    """Warn of cells that hold a spreadsheet's error, and return the rows unchanged.

    A spreadsheet takes a text that begins with = or - for a formula, and saves its error in place of the text.
    """
    cells = [(row, name, cell) for row in rows for name, cell in row.values.items() if cell in SPREADSHEET_ERRORS]
    if cells:
        row, name, cell = cells[0]
        first = f"{row.place} has {cell} under {name}"
        log.warning(
            "%s has a spreadsheet's error in %s, read as text: %s", path.name, counted(len(cells), "cell"), first
        )
    return rows


def _json_items(text: str, header_names: set[str]) -> Iterator[tuple[str, Any]]:
    """Any run of JSON values, so JSON Lines and a JSON array both load under either ending."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number_as_written)
    values: list[tuple[int, Any]] = []
    line, start, end = 1, 0, 0
    visible = re.compile(r"[^\s\ufeff]")
    while match := visible.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
        except RecursionError:
            raise InputError(f"line {line}: the JSON is nested too deeply") from None
        except (InputError, ValueError) as error:
            raise InputError(f"line {line}: {error}") from None
        values.append((line, value))
    if len(values) == 1 and (items := _listed(values[0][1], header_names)) is not None:
        return ((f"item {number}", item) for number, item in enumerate(items, 1))
    return ((f"line {line}", value) for line, value in values)


def _number_as_written(text: str) -> str:
    """Keeps a canary of 3.10 from becoming 3.1. Only ".0" goes, which pandas adds in a column that has gaps."""
    return text.removesuffix(".0")


def _listed(value: Any, header_names: set[str]) -> list[Any] | None:
    """The items of an array, or of an object that only wraps one, such as {"goals": [...]}."""
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list) and item]
        wraps = len(lists) == 1 and (len(value) == 1 or isinstance(lists[0][0], dict))
        text_keys = [key for key, item in value.items() if isinstance(item, str)]
        is_a_row = "turns" in value or _is_header(text_keys, header_names)
        is_a_row = is_a_row or any(_is_one_conversation(each, header_names) for each in lists)
        return lists[0] if wraps and not is_a_row else None
    return value if isinstance(value, list) and not _is_one_conversation(value, header_names) else None


def _is_one_conversation(items: list[Any], header_names: set[str]) -> bool:
    has_goals = any(isinstance(item, dict) and _is_header(list(item), header_names) for item in items)
    return conversations.is_list_of_messages(items) and not has_goals


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"the key {key!r} is given twice")
        fields[key] = well_formed(value) if isinstance(value, str) else value
    return fields


def _from_workbook(sheets: dict[str, list[list[str]]], header_names: set[str], wanted: str | None) -> Iterator[Row]:
    if wanted is not None and wanted not in sheets:
        raise InputError(unknown("sheet", wanted, sheets))
    filled = {
        name: [(number, cells) for number, cells in enumerate(rows, 1) if any(cell.strip() for cell in cells)]
        for name, rows in sheets.items()
        if wanted in (None, name)
    }
    headers = {name: header for name, records in filled.items() if (header := _header_in(records, header_names))}
    if not headers:
        raise InputError("the file is empty")
    if len(tables := [name for name, header in headers.items() if not header.is_a_guess]) > 1:
        raise InputError(f"the sheets {tables[0]!r} and {tables[1]!r} both hold such a table; choose one with sheet")
    name = (tables or list(headers))[0]
    return _table(filled[name], headers[name].line, "row")


def _delimited(text: str, header_names: set[str], usual: str) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_CELL)
    headers = [
        (header.is_a_guess, header.narrowness, preference, header.line, delimiter)
        for preference, delimiter in enumerate(usual + _DELIMITERS)
        if (header := _header_in(_records(text, delimiter), header_names))
    ]
    if not headers:
        raise InputError("the file is empty")
    *_, header_line, delimiter = min(headers)
    records = list(_records(text, delimiter, strict=True))
    for line, cells in records if delimiter == "\t" else ():
        if any("\n" in cell and "\t" in cell.partition("\n")[2] for cell in cells):
            raise InputError(f"line {line}: a value opens with a quote and runs on into the rows below it")
    return _table(records, header_line, "line", delimiter)


def _table(records: list[NumberedCells], header_line: int, unit: str, delimiter: str = "") -> Iterator[Row]:
    records = [(line, cells) for line, cells in records if line >= header_line]
    if _ends_in_a_footer(records):
        place = f"{unit} {records[-1][0]}"
        raise InputError(f"{place}: this looks like a footer and not a row; delete it, or fill its columns")
    header = [cell.strip() for cell in records[0][1]]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{unit} {header_line}: two columns are named {repeated[0]!r}")
    for line, cells in records:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{unit} {line}: {len(cells)} values under {len(header)} columns; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        if [cell.strip() for cell in cells] != header:  # joined files repeat their header
            yield Row(f"{unit} {line}", {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name})


def _ends_in_a_footer(records: list[NumberedCells]) -> bool:
    """Whether the last row is a footer: one cell below wider rows.

    If a spreadsheet padded that row to full width, it counts only if the table's one gap is right above it.
    """
    *above, last = [cells for _, cells in records]
    if min(map(len, above), default=1) == 1 or any(map(str.strip, last[1:])):
        return False
    gaps = [below > line + "".join(cells).count("\n") + 1 for (line, cells), (below, _) in pairwise(records)]
    return len(last) == 1 or (len(gaps) > 1 and gaps[-1] and not any(gaps[:-1]))


def _is_header(cells: list[str], header_names: set[str]) -> bool:
    return any(plain_name(cell) in header_names for cell in cells)


def _header_in(records: Iterable[NumberedCells], header_names: set[str]) -> _Header | None:
    """The header row. If none is found, the first row is returned as a guess, so that an error can list its names."""
    guess, widest_title, last_line = None, 0, -1
    first_rows = []
    for line, cells in islice(records, _HEADER_WITHIN_ROWS):
        first_rows.append((line, cells))
        named = sum(bool(cell.strip()) for cell in cells)
        # A title is narrower than its table, or set apart from it. Otherwise this is a row of data.
        if _is_header(cells, header_names) and (
            named > widest_title or (named == widest_title and line > last_line + 1)
        ):
            return _Header(False, -named, line)
        guess = guess or _Header(True, -named, line)
        widest_title, last_line = max(widest_title, named), line
    return _header_of_conversations(first_rows) or guess


def _header_of_conversations(records: list[NumberedCells]) -> _Header | None:
    """The header of a table of conversations. A word such as "History" counts as one only if a list is below it."""
    for (line, cells), (_, below) in pairwise(records):
        for name, value in zip(cells, below, strict=False):
            if plain_name(name) in conversations.COLUMNS and value.lstrip().startswith("["):
                return _Header(True, -sum(bool(cell.strip()) for cell in cells), line)
    return None


def _records(text: str, delimiter: str, *, strict: bool = False) -> Iterator[NumberedCells]:
    """The rows that are not empty, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"line {line}: a value is longer than the limit of {_LONGEST_CELL >> 20} MiB") from None
        raise InputError(f"line {line}: a quoted value is not closed properly ({error})") from None
