"""What `harness analyse` needs to know about an analysis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.report.tables.table import Rows, Table


@dataclass(frozen=True)
class Analysis:
    """`rows` is given the run. With `uses_embedder`, it is a coroutine that is also given a measure of similarity.

    `figure` names the function in render/figures.py that draws the rows. `needs` says what a run with no rows lacks.
    """

    rows: Callable[..., Any]
    table: Callable[[Rows], Table]
    figure: str | None = None
    needs: str | None = None
    uses_embedder: bool = False
