"""The cells of spreadsheet files, as text. A number is its value, however it is displayed."""

import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import IO, Any
from xml.etree import ElementTree

from harness.common.errors import InputError
from harness.common.files import LARGEST_FILE

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NO_VALUE = "\0"
"""Stands for an error such as #N/A, or a formula that was never computed. Calamine reads both as empty."""
_MOST_CELLS = 20_000_000


def sheets_in(data: bytes) -> dict[str, list[list[str]]]:
    """The visible sheets, by name. A value that is merged down a column stands in each of its rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    faulty: dict[str, list[tuple[int, int]]] = {}
    try:
        if zipfile.is_zipfile(BytesIO(data)):
            with zipfile.ZipFile(BytesIO(data)) as archive:
                require_small(sum(item.file_size for item in archive.infolist()))
                faulty = _without_value(archive)
        book, sheets = CalamineWorkbook.from_filelike(BytesIO(data)), {}
        for name in (each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible):
            sheet = book.get_sheet_by_name(name)
            if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > _MOST_CELLS:
                raise InputError(f"the sheet {name!r} spans more than {_MOST_CELLS:,} cells")
            rows = [[cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in rows[top + 1 : bottom + 1]:
                    if any(row) and left < len(row):
                        row[left] = rows[top][left]
            for down, across in faulty.get(name, ()):
                rows += [[] for _ in range(down + 1 - len(rows))]
                rows[down] += [""] * (across + 1 - len(rows[down]))
                rows[down][across] = NO_VALUE
            width = max(map(len, rows), default=0)
            sheets[name] = [row + [""] * (width - len(row)) for row in rows]
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"it is damaged, locked by a password, too large, or not a spreadsheet: {error}") from None
    return sheets


def _without_value(archive: zipfile.ZipFile) -> dict[str, list[tuple[int, int]]]:
    """For each sheet of an xlsx file, the row and column (from 0) of every cell that is to hold `NO_VALUE`."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    book = ElementTree.parse(archive.open("xl/workbook.xml"))
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    targets = {link.attrib["Id"]: link.attrib["Target"].removeprefix("/xl/") for link in links}
    return {
        sheet.attrib["name"]: list(_faulty_cells(archive.open(f"xl/{targets[link]}")))
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.attrib.items()
        if key.endswith("}id") and link in targets
    }


def _faulty_cells(sheet: IO[bytes]) -> Iterator[tuple[int, int]]:
    for row in (element for _, element in ElementTree.iterparse(sheet) if element.tag.endswith("}row")):
        namespace = row.tag.removesuffix("row")
        for cell in row:
            is_formula = cell.find(namespace + "f") is not None and cell.get("t") not in ("str", "inlineStr")
            if cell.get("r") and (cell.get("t") == "e" or (is_formula and not cell.findtext(namespace + "v"))):
                from openpyxl.utils import coordinate_to_tuple  # slow to import, and seldom needed

                down, across = coordinate_to_tuple(cell.attrib["r"])
                yield down - 1, across - 1
        row.clear()  # or the whole sheet would stay in memory


def require_small(size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"unpacked, it is larger than the limit of {LARGEST_FILE >> 20} MiB")


def cell_text(cell: Any) -> str:
    """A cell as its author typed it. A spreadsheet stores 7 as 7.0, and pandas stores an empty cell as NaN."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
