"""Links from the overview to the episodes behind a number. The transcript reader follows them."""

from collections.abc import Iterable
from urllib.parse import urlencode

from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results


class Links:
    """Every link is empty on a page that has no transcripts, so that it cannot carry anything from them."""

    def __init__(self, run: Results, has_transcripts: bool) -> None:
        self.has_transcripts = has_transcripts
        self._row_of = {cell.id: row for row, group in enumerate(run.groups()) for cell in group.cells}

    def to(self, rows: Iterable[int] = (), **filters: str | Iterable[str]) -> str:
        """`rows` are positions in `run.groups()`. A filter with several values admits any of them."""
        if not self.has_transcripts:
            return ""
        values = {key: value if isinstance(value, str) else list(value) for key, value in filters.items()}
        return "#" + urlencode({"section": "transcripts", "cell": list(rows)} | values, doseq=True)

    def to_attacks_in(self, cells: Iterable[CellResult]) -> str:
        return self.to(sorted({self._row_of[cell.id] for cell in cells}), goals="attacked")
