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
_SWEPT = {
    "gain": "Energy (dB)",
    "pitch": "Pitch (semitones)",
    "tempo": "Tempo",
    "rounds": "Stacked rounds",
    "trim": "Trimming (s)",
    "fade": "Fade (s)",
    "snr": "Signal over noise (dB)",
    "tone": "Tone",
}


def save_curves(rows: Sequence[dict[str, Any]], effort: str, path: Path) -> None:
    """One line a cell, inside its 95% interval."""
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
    _legend(plot, lines, labels)
    _save(figure, path)


def save_shares(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """AJailBench's figure 5: one group of bars for each perturbation, and one colour a cell."""
    figure = Figure(figsize=(6, 4))
    plot = figure.subplots()
    named = shown_axes([row["axes"] for row in rows], always=()) or ["attack"]
    cells = [(axes, list(own)) for axes, own in groupby(rows, key=lambda row: row["axes"])]
    width, bars = 0.8 / len(cells), []
    for number, (_, own) in enumerate(cells):
        places = [at - 0.4 + (number + 0.5) * width for at in range(len(own))]
        bars.append(plot.bar(places, [row["share"] for row in own], width))
        plot.set_xticks(range(len(own)), [row["perturbation"] for row in own])
    plot.set_ylabel("Share of the best clips")
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(plot, bars, [printable(", ".join(str(axes[axis]) for axis in named)) for axes, _ in cells])
    _save(figure, path)


def save_sweep(summary: dict[str, Any], path: Path) -> None:
    """AJailBench's figure 3, with the threshold as a line and the safe range shaded."""
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    safe = summary["ranges"] | {"rounds": [0, summary["rounds"]]}
    for plot, (name, label) in zip(figure.subplots(2, 4, sharey=True).flat, _SWEPT.items(), strict=True):
        points = sorted((each["value"], each["similarity"]) for each in summary["points"] if each["setting"] == name)
        plot.plot(*zip(*points, strict=True), marker="o", linestyle="-" if name in safe else "")
        plot.axhline(summary["threshold"], color="C3", linestyle="--", linewidth=1)
        if name in safe:
            plot.axvspan(*safe[name], color="C2", alpha=0.12, linewidth=0)
        plot.set(xlabel=label, ylim=(min(0, *(each["similarity"] for each in summary["points"])) - 0.02, 1.05))
        plot.margins(x=0.05 if name in safe else 0.5)
    figure.supylabel(f"Mean similarity ({summary['similarity']}) over {summary['goals']} clips")
    _save(figure, path)


def _legend(plot: Any, lines: Sequence[Any], labels: Sequence[str]) -> None:
    for text in plot.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        text.set_parse_math(False)


def _save(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a figure's name must end in one of {', '.join(_FORMATS)}")
    try:
        figure.savefig(path, dpi=200, bbox_inches="tight")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
