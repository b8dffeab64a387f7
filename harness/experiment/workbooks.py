"""The cells of spreadsheet files and of Parquet, as the text that a CSV file of them would hold."""

import zipfile
from io import BytesIO
from typing import Any

from harness.common.errors import InputError
from harness.common.files import LARGEST_FILE

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_CELLS = 20_000_000


def sheets_in(data: bytes) -> dict[str, list[list[str]]]:
    """The visible sheets, by name. A value that is merged down a column stands in each of its rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(BytesIO(data)):
            with zipfile.ZipFile(BytesIO(data)) as archive:
                _require_small(sum(item.file_size for item in archive.infolist()))
        book, sheets = CalamineWorkbook.from_filelike(BytesIO(data)), {}
        for name in (each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible):
            sheet = book.get_sheet_by_name(name)
            if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MOST_CELLS:
                raise InputError(f"the sheet {name!r} spans more than {_MOST_CELLS:,} cells")
            rows = sheets[name] = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"it is damaged, locked by a password, or not a spreadsheet: {error}") from None
    return sheets


def parquet_rows(data: bytes) -> list[dict[str, Any]]:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(BytesIO(data))
        _require_small(sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)))
        rows = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"it is damaged, or not Parquet: {error}") from None
    return [{name: _text(each) if isinstance(each, float) else each for name, each in row.items()} for row in rows]


def _require_small(size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"unpacked, it is larger than the limit of {LARGEST_FILE >> 20} MiB")


def _text(cell: Any) -> str:
    """A spreadsheet holds 7 as 7.0, and pandas holds an empty cell as NaN."""
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
