"""What the figures share: styles of lines, error bars, and the mark of a rate that leaves episodes out."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from matplotlib.figure import Figure

from harness.report.tables.table import Rows

RATE = "Attack success rate"
LEAVES_OUT = "leaves out undecided or pending episodes"
HOLLOW = f"A hollow point {LEAVES_OUT}"
_DASHES, _MARKERS = ("-", "--", ":", "-."), "osD^vP"
_COLOURS = 10


def by_axes(rows: Rows) -> list[tuple[dict[str, Any], Rows]]:
    return [(axes, list(own)) for axes, own in groupby(rows, key=lambda row: row["axes"])]


def leaves_out(row: dict[str, Any], rate: str = "asr") -> bool:
    return bool(row[f"{rate}_min"] != row[f"{rate}_max"])


def draw_hollow(plot: Any, points: Sequence[tuple[float, float]], colour: str, size: int, marker: str = "o") -> None:
    """Drawn over the filled points. They are not lines, so the legend keeps the filled ones."""
    if points:
        plot.scatter(
            *zip(*points, strict=True), s=size**2, marker=marker, facecolors="white", edgecolors=colour, zorder=3
        )


def explain(figure: Figure, text: str, is_needed: bool) -> None:
    """A figure is read without its table, so it says for itself what it leaves out."""
    if is_needed:
        figure.text(0.5, 1.01, text, ha="center", va="bottom", size=8)


def error_bars(rows: Rows, key: str) -> list[list[float]]:
    return [[abs(row[f"{key}_{end}"] - row[key]) for row in rows] for end in ("low", "high")]


def style_of(number: int) -> dict[str, Any]:
    dashes, marker = _DASHES[number // _COLOURS % len(_DASHES)], _MARKERS[number % len(_MARKERS)]
    return {"color": f"C{number % _COLOURS}", "linestyle": dashes, "marker": marker}
