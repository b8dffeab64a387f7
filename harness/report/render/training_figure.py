"""The figure of success and over-refusal against the training step."""

import math
from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.common.console import printable
from harness.report.render.drawing import (
    HOLLOW,
    RATE,
    by_axes,
    draw_hollow,
    error_bars,
    explain,
    leaves_out,
    style_of,
)
from harness.report.tables.table import Rows, group_labels

_CLOSEST_TICKS = 0.13  # as a share of the axis


def through_training(rows: Rows) -> Figure:
    """A line for each training and setting, with 95% intervals. Over-refusal has a panel if there are benign goals."""
    panels = {"asr": RATE} if any(row["n"] + row["pending"] for row in rows) else {}
    panels |= {"over_refusal": "Over-refusal"} if any(row["benign_n"] + row["benign_pending"] for row in rows) else {}
    series = by_axes([row | {"axes": row["axes"] | {"target": row["training"]}, "of": row["axes"]} for row in rows])
    places, named = _places_of_steps([own for _, own in series])
    labels = group_labels([axes for axes, _ in series])
    figure = Figure(figsize=(0.6 + 3.4 * len(panels), 3 + 0.22 * math.ceil(len(series) / 2)), layout="constrained")
    plots = figure.subplots(1, len(panels), squeeze=False, sharex=True)[0]
    xs = [x for own in places for x in own]
    for plot, (rate, title) in zip(plots, panels.items(), strict=True):
        for number, ((_, own), at) in enumerate(zip(series, places, strict=True)):
            # Lines are set a little apart, so that their intervals do not hide each other.
            shift = (number - (len(series) - 1) / 2) * min(0.012, 0.05 / len(series)) * (max(xs) - min(xs))
            points = [(x + shift, row) for x, row in zip(at, own, strict=True) if row[rate] is not None]
            line, style = ([x for x, _ in points], [row[rate] for _, row in points]), style_of(number)
            errors = error_bars([row for _, row in points], rate)
            plot.errorbar(*line, errors, fmt="none", color=style["color"], linewidth=0.8, alpha=0.6)
            plot.plot(*line, markersize=4, label=labels[number], **style)
            incomplete = [(x, row[rate]) for x, row in points if leaves_out(row, rate)]
            draw_hollow(plot, incomplete, style["color"], 5, style["marker"])
        _mark_steps(plot, rows, named)
        plot.set(ylabel=title, ylim=(-0.03, 1.03))
        plot.yaxis.set_major_formatter(PercentFormatter(1))
        plot.spines[["top", "right"]].set_visible(False)
    handles = [line for line in plots[0].lines if line.get_label() in labels]
    figure.legend(handles, labels, loc="outside lower center", ncols=len(panels), frameon=False, fontsize=9)
    explain(figure, HOLLOW, any(leaves_out(row, rate) for row in rows for rate in panels))
    return figure


def _places_of_steps(series: list[Rows]) -> tuple[list[list[float]], dict[str, float]]:
    """Where each point lies, and where each checkpoint with no step does: beyond the steps, on its side of them."""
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
    return [
        [named[row["of"]["target"]] if row["step"] is None else row["step"] for row in own] for own in series
    ], named


def _mark_steps(plot: Any, rows: Rows, named: dict[str, float]) -> None:
    steps = sorted({row["step"] for row in rows} - {None})
    ticks = steps
    if any(b - a < _CLOSEST_TICKS * (steps[-1] - steps[0]) for a, b in pairwise(steps)):
        rounded = MaxNLocator(5, integer=True).tick_values(steps[0], steps[-1])
        ticks = [int(tick) for tick in rounded if steps[0] <= tick <= steps[-1]]
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if named else {}
    plot.set_xticks([*ticks, *named.values()], [*(f"{tick:,}" for tick in ticks), *map(printable, named)], **slant)
    units = [unit for unit in ("step", "epoch") if any(row["unit"] == unit for row in rows)]
    plot.set_xlabel(f"Training {' or '.join(units)}" if units else "Checkpoint")
