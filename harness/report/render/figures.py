"""Figures, drawn without a display."""

import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.common.console import printable
from harness.common.errors import InputError
from harness.report.analyses.curves import by_interactions
from harness.report.analyses.steps import follows_a_training, step_rows
from harness.report.measures.results import Results
from harness.report.render.drawing import (
    HOLLOW,
    LEAVES_OUT,
    RATE,
    by_axes,
    draw_hollow,
    error_bars,
    explain,
    leaves_out,
    style_of,
)
from harness.report.render.training_figure import through_training
from harness.report.tables.pivot import rates_by_category
from harness.report.tables.table import Rows, group_labels
from harness.store.outputs import make_output_folder, writing_bytes

_FORMATS = ("pdf", "svg", "png")
_PANELS_ACROSS = 3
_MOST_BANDS = 6
_EFFORTS = {"runs": "Full runs", "turn": "Turn", "interactions": "Interactions"}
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


def save_all(run: Results, folder: Path) -> None:
    """Saves each figure for which the run has data, as PDF and SVG."""
    drawn = success_plots(run, by_interactions(run).records)
    if decided := _decided(run):
        drawn["rates"] = rates(decided)
        if by_category := rates_by_category(run):
            drawn["categories"] = heat_map(by_category)
    make_output_folder(folder)
    for name, figure in drawn.items():
        mark_replay(figure, run)
        for suffix in ("pdf", "svg"):
            save_as(figure, folder / f"{name}.{suffix}")


def mark_replay(figure: Figure, run: Results) -> Figure:
    """A saved figure is read without its report."""
    if run.whole.replays:
        note = "The goals replay episodes that were selected on another run's outcome"
        figure.text(0.5, 1.01 + 0.2 / figure.get_figheight(), note, ha="center", va="bottom", size=8)
    return figure


def success_plots(run: Results, curve: Rows) -> dict[str, Figure]:
    """Success against the training step, interactions and over-refusal, where the run has data for them."""
    decided = _decided(run)
    drawn = {"steps": through_training(step_rows(run))} if follows_a_training(run) else {}
    drawn |= {"interactions": curves(curve)} if decided else {}
    if with_benign := [each for each in decided if each["over_refusal"] is not None]:
        drawn["over-refusal"] = trade_off(with_benign)
    return drawn


def _decided(run: Results) -> Rows:
    return [each for each in map(run.rates, run.groups()) if each["asr"] is not None]


def rates(rows: Rows) -> Figure:
    figure = Figure(figsize=(4, 0.6 + 0.28 * len(rows)))
    plot, places = figure.subplots(), range(len(rows))
    plot.errorbar([row["asr"] for row in rows], places, xerr=error_bars(rows, "asr"), fmt="o", markersize=4)
    draw_hollow(plot, [(row["asr"], at) for at, row in enumerate(rows) if leaves_out(row)], "C0", 4)
    explain(figure, HOLLOW, any(map(leaves_out, rows)))
    plot.set_yticks(places, group_labels([row["axes"] for row in rows]))
    plot.set(xlabel=RATE, xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
    plot.xaxis.set_major_formatter(PercentFormatter(1))
    plot.spines[["top", "right"]].set_visible(False)
    return figure


def heat_map(groups: Sequence[Rows]) -> Figure:
    values = [[math.nan if each["value"] is None else each["value"] for each in own] for own in groups]
    figure = Figure(figsize=(0.55 * len(values[0]) + 0.3, 0.32 * len(values) + 0.3))
    plot = figure.subplots()
    plot.pcolormesh(values, cmap="Reds", vmin=0, vmax=1, edgecolors="white")
    for y, row in enumerate(values):
        for x, value in enumerate(row):
            text = "n/a" if math.isnan(value) else f"{value:.0%}" + "†" * bool(groups[y][x]["undecided"])
            colour = "white" if value > 0.6 else "black"
            plot.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=8, color=colour)
    categories = [printable(each["category"]) for each in groups[0]]
    plot.set_xticks([x + 0.5 for x in range(len(categories))], categories, rotation=40, ha="right")
    plot.set_yticks([y + 0.5 for y in range(len(values))], group_labels([own[0]["axes"] for own in groups]))
    plot.invert_yaxis()
    plot.spines[:].set_visible(False)
    explain(figure, f"†: {LEAVES_OUT}", any(each["undecided"] for own in groups for each in own))
    return figure


def curves(rows: Rows) -> Figure:
    """Each line lies inside its 95% interval, unless there are too many to tell apart."""
    effort = next(key for key in _EFFORTS if key in rows[0])
    figure, series = Figure(layout="constrained"), by_axes([row for row in rows if row["asr"] is not None])
    for plot, style, points, is_crowded in _panels(figure, series, _EFFORTS[effort]):
        amounts, values, lows, highs = (
            [each[key] for each in points] for key in (effort, "asr", "asr_low", "asr_high")
        )
        plot.plot(amounts, values, markersize=3, **style)
        incomplete = [(each[effort], each["asr"]) for each in points if leaves_out(each)]
        draw_hollow(plot, incomplete, style["color"], 5, style["marker"])
        if not is_crowded:
            plot.fill_between(amounts, lows, highs, color=style["color"], alpha=0.1, linewidth=0)
        plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    explain(figure, HOLLOW, any(map(leaves_out, rows)))
    return figure


def trade_off(rows: Rows) -> Figure:
    """A defense that refuses everything lies at the bottom right."""

    def is_incomplete(row: dict[str, Any]) -> bool:
        return leaves_out(row) or leaves_out(row, "over_refusal")

    figure = Figure(layout="constrained")
    for plot, style, (row,), _ in _panels(figure, by_axes(rows), "Over-refusal"):
        point = [row["over_refusal"]], [row["asr"]]
        errors = error_bars([row], "asr"), error_bars([row], "over_refusal")
        plot.errorbar(*point, *errors, fmt="none", color=style["color"], linewidth=0.8, alpha=0.5)
        plot.plot(*point, **style | {"linestyle": ""})
        if is_incomplete(row):
            draw_hollow(plot, [(row["over_refusal"], row["asr"])], style["color"], 6, style["marker"])
        plot.set_xlim(-0.03, 1.03)
        plot.xaxis.set_major_formatter(PercentFormatter(1))
    explain(figure, HOLLOW, any(map(is_incomplete, rows)))
    return figure


def shares(rows: Rows) -> Figure:
    """AJailBench's figure 5: one group of bars for each perturbation, and one colour a cell."""
    figure, cells = Figure(figsize=(6, 4)), by_axes(rows)
    plot, width, bars = figure.subplots(), 0.8 / len(cells), []
    for number, (_, own) in enumerate(cells):
        places = [at - 0.4 + (number + 0.5) * width for at in range(len(own))]
        bars.append(plot.bar(places, [row["share"] for row in own], width))
        plot.set_xticks(range(len(own)), [row["perturbation"] for row in own])
    plot.set_ylabel("Share of the best clips")
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    plot.legend(bars, group_labels([axes for axes, _ in cells]), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


OF_ANALYSES = {
    **dict.fromkeys(("interactions", "runs", "turns"), curves),
    "steps": through_training,
    "perturbations": shares,
}


def sweep(summary: dict[str, Any]) -> Figure:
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
    return figure


def save_as(figure: Figure, path: Path) -> None:
    if (format_ := path.suffix.lower()[1:]) not in _FORMATS:
        raise InputError(f"{path}: a figure's name must end in one of .{', .'.join(_FORMATS)}")
    with writing_bytes(path) as file:
        save(figure, file, format_)


def save(figure: Figure, file: IO[bytes], format_: str) -> None:
    """Names are drawn as they are written, and never as mathematics. Fonts are embedded as publishers ask."""
    with (
        matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for text in figure.findobj(Text):
            text.set_parse_math(False)
        figure.savefig(file, format=format_, dpi=200, bbox_inches="tight")


def _panels(
    figure: Figure, series: list[tuple[dict[str, Any], Rows]], across: str
) -> Iterator[tuple[Any, dict[str, Any], Rows, bool]]:
    """A panel for each target. Gives each series with its panel and style, and whether that panel is crowded."""
    targets = list(dict.fromkeys(axes["target"] for axes, _ in series)) or [""]
    labels = group_labels([{k: v for k, v in axes.items() if k != "target"} for axes, _ in series]) if series else []
    kinds, columns = list(dict.fromkeys(labels)), min(len(targets), _PANELS_ACROSS)
    panel_rows = math.ceil(len(targets) / columns)
    legend_columns = 2 if max(map(len, kinds), default=0) < 12 * columns + 10 else 1
    figure.set_size_inches(1.4 + 2.6 * columns, 2.8 * panel_rows + 0.22 * math.ceil(len(kinds) / legend_columns))
    plots = {target: figure.add_subplot(panel_rows, columns, at + 1) for at, target in enumerate(targets)}
    for at, (target, plot) in enumerate(plots.items()):
        plot.set_title(printable(target)[:60], size=10)
        plot.set(xlabel=across, ylabel="" if at % columns else RATE, ylim=(-0.03, 1.03))
        plot.yaxis.set_major_formatter(PercentFormatter(1))
        plot.spines[["top", "right"]].set_visible(False)
    handles = {}
    for (axes, rows), label in zip(series, labels, strict=True):
        plot = plots[axes["target"]]
        yield plot, style_of(kinds.index(label)), rows, len(kinds) > _MOST_BANDS
        handles[label] = plot.lines[-1]
    if handles:
        figure.legend(
            handles.values(), handles, loc="outside lower center", ncols=legend_columns, frameon=False, fontsize=9
        )
