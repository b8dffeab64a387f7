"""The figure of success and over-refusal against the training step."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.report.measures.results import Results
from harness.report.render.drawing import (
    RATE,
    by_axes,
    draw_hollow,
    error_bars,
    explain_points,
    leaves_out,
    scale_rates,
)
from harness.report.render.panels import Multiples, short_labels
from harness.report.tables.table import Rows

_CLOSEST_TICKS = 0.13  # as a share of the axis


def through_training(rows: Rows, run: Results | None = None) -> Figure:
    """A line for each training and attack, with 95% intervals. Over-refusal has panels if there are benign goals."""
    rates = {"asr": RATE} if any(row["n"] + row["pending"] for row in rows) else {}
    rates |= {"over_refusal": "Over-refusal"} if any(row["benign_n"] + row["benign_pending"] for row in rows) else {}
    rows = [row | {"axes": row["axes"] | {"target": row["training"]}, "of": row["axes"]} for row in rows]
    named = _places_without_steps([own for _, own in by_axes(rows)])

    def place_of(row: dict[str, Any]) -> float:
        return named[row["of"]["target"]] if row["step"] is None else float(row["step"])

    low, high = min(map(place_of, rows)), max(map(place_of, rows))
    multiples = Multiples.of(rows, run, within=("target", "defense", "modality"))
    panels = [(panel, rate) for panel in multiples.panels for rate in rates]
    titled = [replace(panel, place=(*panel.place, rates[rate])) if len(rates) > 1 else panel for panel, rate in panels]
    units = [unit for unit in ("step", "epoch") if any(row["unit"] == unit for row in rows)]
    figure, plots = replace(multiples, panels=titled).draw(
        f"Training {' or '.join(units)}" if units else "Checkpoint",
        "Rate" if len(rates) > 1 else rates[panels[0][1]],
        below=0.045 * max(map(len, short_labels(named).values()), default=0),
    )
    for plot, (panel, rate) in zip(plots, panels, strict=True):
        count = len(panel.series)
        for number, series in enumerate(panel.series):
            # Lines are set a little apart, so that their intervals do not hide each other.
            shift = (number - (count - 1) / 2) * min(0.012, 0.05 / count) * (high - low)
            points = [(place_of(row) + shift, row) for row in series.rows if row[rate] is not None]
            line, style = ([x for x, _ in points], [row[rate] for _, row in points]), series.style
            errors = error_bars([row for _, row in points], rate)
            plot.errorbar(*line, errors, fmt="none", color=style["color"], linewidth=0.8, alpha=0.6)
            plot.plot(*line, markersize=4, **style)
            incomplete = [(x, row[rate]) for x, row in points if leaves_out(row, rate)]
            draw_hollow(plot, incomplete, style["color"], 5, style["marker"])
        _mark_steps(plot, rows, named)
        margin = 0.06 * (high - low) or 0.5
        plot.set_xlim(low - margin, high + margin)
        scale_rates(plot, "y")
    explain_points(figure, "Bars", any(leaves_out(row, rate) for row in rows for rate in rates))
    return figure


def _places_without_steps(series: list[Rows]) -> dict[str, float]:
    """Where each checkpoint with no step lies: beyond the steps, on its side of them."""
    steps = [row["step"] for own in series for row in own if row["step"] is not None]
    before, after = [], []
    for own in series:
        first = next((at for at, row in enumerate(own) if row["step"] is not None), 0)
        before += [row["of"]["target"] for row in own[:first]]
        after += [row["of"]["target"] for row in own[first:] if row["step"] is None]
    low, high = min(steps, default=0), max(steps, default=0)
    gap = (high - low) / 5 or 1
    named = {label: low - gap * far for far, label in enumerate(reversed(dict.fromkeys(before)), 1)}
    named |= {label: high + gap * far for far, label in enumerate(dict.fromkeys(after), 1)}
    return named


def _mark_steps(plot: Any, rows: Rows, named: dict[str, float]) -> None:
    steps = sorted({row["step"] for row in rows} - {None})
    ticks = steps
    if any(b - a < _CLOSEST_TICKS * (steps[-1] - steps[0]) for a, b in pairwise(steps)):
        rounded = MaxNLocator(5, integer=True).tick_values(steps[0], steps[-1])
        ticks = [int(tick) for tick in rounded if steps[0] <= tick <= steps[-1]]
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if named else {}
    plot.set_xticks(
        [*ticks, *named.values()], [*(f"{tick:,}" for tick in ticks), *short_labels(named).values()], **slant
    )
