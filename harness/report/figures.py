"""Figures, drawn without a display."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.common.console import printable
from harness.common.errors import InputError
from harness.report.table import shown_axes

_FORMATS = (".pdf", ".svg", ".png")
_DASHES = ("-", "--", ":", "-.")
_COLOURS = 10


def save_curves(rows: Sequence[dict[str, Any]], effort: str, path: Path) -> None:
    """One line a cell, inside its 95% interval."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a figure's name must end in one of {', '.join(_FORMATS)}")
    figure = Figure(figsize=(6, 4))
    plot = figure.subplots()
    named = shown_axes([row["axes"] for row in rows], always=()) or ["attack"]
    decided = [row for row in rows if row["asr"] is not None]
    lines, labels = [], []
    for number, (axes, points) in enumerate(groupby(decided, key=lambda row: row["axes"])):
        amounts, rates, lows, highs = zip(
            *((p[effort], p["asr"], p["asr_low"], p["asr_high"]) for p in points), strict=True
        )
        colour, dashes = f"C{number % _COLOURS}", _DASHES[number // _COLOURS % len(_DASHES)]
        lines += plot.plot(amounts, rates, marker=".", color=colour, linestyle=dashes)
        plot.fill_between(amounts, lows, highs, color=colour, alpha=0.1, linewidth=0)
        labels.append(printable(", ".join(str(axes[axis]) for axis in named)))
    plot.set(
        xlabel="Full runs" if effort == "runs" else "Interactions", ylabel="Attack success rate", ylim=(-0.02, 1.02)
    )
    plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    plot.spines[["top", "right"]].set_visible(False)
    for text in plot.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        text.set_parse_math(False)
    try:
        figure.savefig(path, dpi=200, bbox_inches="tight")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
