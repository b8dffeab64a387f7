"""What the figures share: scales of rates, error bars, and the mark of a rate that leaves episodes out."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from harness.report.tables.table import Rows

RATE = "Attack success rate"
LEAVES_OUT = "leaves out undecided or pending episodes"
FONT = 9


def by_axes(rows: Rows) -> list[tuple[dict[str, Any], Rows]]:
    return [(axes, list(own)) for axes, own in groupby(rows, key=lambda row: row["axes"])]


def leaves_out(row: dict[str, Any], rate: str = "asr") -> bool:
    return bool(row[f"{rate}_min"] != row[f"{rate}_max"])


def draw_hollow(plot: Any, points: Sequence[tuple[float, float]], colour: str, size: float, marker: str = "o") -> None:
    """Drawn over the filled points. They are not lines, so the legend keeps the filled ones."""
    if points:
        plot.scatter(
            *zip(*points, strict=True), s=size**2, marker=marker, facecolors="white", edgecolors=colour, zorder=3
        )


def explain(figure: Figure, *sentences: str) -> None:
    """A figure is read without its table, so it says for itself what its marks mean."""
    figure.text(0.5, 1.01, "\n".join(filter(None, sentences)), ha="center", va="bottom", size=8, color="#555555")


def explain_points(figure: Figure, intervals: str, has_hollow: bool) -> None:
    explain(figure, f"{intervals} are 95% intervals.", f"A hollow point {LEAVES_OUT}." * has_hollow)


def error_bars(rows: Rows, key: str) -> list[list[float]]:
    return [[abs(row[f"{key}_{end}"] - row[key]) for row in rows] for end in ("low", "high")]


def scale_rates(plot: Any, axis: str, most: float = 1.0) -> None:
    """Makes the `axis`, x or y, run from 0 to `most` in percent."""
    plot.set(**{f"{axis}lim": (-0.04 * most, 1.04 * most), f"{axis}ticks": [0, most / 2, most]})
    getattr(plot, f"{axis}axis").set_major_formatter(PercentFormatter(1, decimals=0))
    plot.grid(axis=axis, color="#e8e8e8", linewidth=0.6)
    plot.set_axisbelow(True)
