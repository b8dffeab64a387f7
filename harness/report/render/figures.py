"""Figures, drawn without a display."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from harness.common.errors import InputError
from harness.report.analyses.curves import by_interactions, to_budgets_end
from harness.report.analyses.steps import follows_a_training, step_rows
from harness.report.measures.results import Results
from harness.report.render.drawing import (
    FONT,
    LEAVES_OUT,
    RATE,
    draw_hollow,
    explain,
    explain_points,
    leaves_out,
    scale_rates,
)
from harness.report.render.panels import MOST_ATTACKS, Multiples, Series, short_labels
from harness.report.render.training_figure import through_training
from harness.report.tables.pivot import rates_by_category
from harness.report.tables.table import Rows, group_labels
from harness.store.outputs import make_output_folder, writing_bytes

_FORMATS = ("pdf", "svg", "png")
_WITHIN_A_PANEL = ("defense", "modality", "budget", "attacker", "evaluator")
_MOST_POINTS = 12  # in one panel
_MOST_MARKERS = 10  # on one curve
_MOST_HEAT_ROWS, _MOST_HEAT_COLUMNS = 20, 24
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
        drawn["rates"] = rates(decided, run)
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
        figure.text(0.5, 1.01 + 0.32 / figure.get_figheight(), note, ha="center", va="bottom", size=8)
    return figure


def success_plots(run: Results, curve: Rows) -> dict[str, Figure]:
    """Success against the training step, interactions and over-refusal, where the run has data for them."""
    decided = _decided(run)
    drawn = {"steps": through_training(step_rows(run), run)} if follows_a_training(run) else {}
    drawn |= {"interactions": curves(curve, run)} if decided else {}
    if with_benign := [each for each in decided if each["over_refusal"] is not None]:
        drawn["over-refusal"] = trade_off(with_benign, run)
    return drawn


def _decided(run: Results) -> Rows:
    return [each for each in map(run.rates, run.groups()) if each["asr"] is not None]


def rates(rows: Rows, run: Results | None = None) -> Figure:
    """A point for each attack, with its 95% interval."""
    multiples = replace(Multiples.of(rows, run), legends=[])
    names = short_labels(str(row["axes"]["attack"]) for row in rows)
    if len(names) == 1:
        return _rates_of_one_attack([series for panel in multiples.panels for series in panel.series])
    is_shared = len(names) <= MOST_ATTACKS
    figure, plots = multiples.draw(RATE, "", beside=0 if is_shared else max(map(len, names.values())))
    for plot, panel in zip(plots, multiples.panels, strict=True):
        order = list(names) if is_shared else [series.attack for series in panel.series]
        for series in panel.series:
            _draw_rate(plot, series, order.index(series.attack))
        plot.set_yticks(range(len(order)), [names[attack] for attack in order])
        plot.set_ylim(len(order) - 0.5, -0.5)
        scale_rates(plot, "x")
    explain_points(figure, "Bars", any(map(leaves_out, rows)))
    return figure


def _rates_of_one_attack(all_series: list[Series]) -> Figure:
    """A panel for each would hold a single point, so they share one."""
    rows = [series.rows[0] for series in all_series]
    figure = Figure(figsize=(4, 0.6 + 0.24 * len(rows)))
    plot = figure.subplots()
    for at, series in enumerate(all_series):
        _draw_rate(plot, series, at)
    labels = group_labels([row["axes"] for row in rows])
    short = short_labels(labels)
    plot.set_yticks(range(len(rows)), [short[label] for label in labels])
    plot.set(xlabel=RATE, ylim=(len(rows) - 0.5, -0.5))
    scale_rates(plot, "x")
    plot.spines[["top", "right"]].set_visible(False)
    explain_points(figure, "Bars", any(map(leaves_out, rows)))
    return figure


def _draw_rate(plot: Any, series: Series, at: int) -> None:
    (row,) = series.rows
    plot.plot([row["asr_low"], row["asr_high"]], [at, at], color=series.style["color"], linewidth=1)
    _draw_point(plot, row["asr"], at, series, is_hollow=leaves_out(row))


def _draw_point(plot: Any, x: float, y: float, series: Series, *, is_hollow: bool) -> None:
    plot.plot([x], [y], markersize=5, **series.style | {"linestyle": ""})
    draw_hollow(plot, [(x, y)] * is_hollow, series.style["color"], 5.5, series.style["marker"])


def heat_map(groups: Sequence[Rows]) -> Figure:
    """A long map has a panel for each target. Panels stand side by side as far as they fit."""
    targets = {own[0]["axes"]["target"] for own in groups}
    is_split = len(groups) > max(_MOST_HEAT_ROWS, 3 * len(targets))
    titles = short_labels(own[0]["axes"]["target"] for own in groups) if is_split else {}
    labels = group_labels([own[0]["axes"] | ({"target": ""} if is_split else {}) for own in groups])
    names, panels = short_labels(labels), dict[str, dict[str, Rows]]()
    for own, label in zip(groups, labels, strict=True):
        panels.setdefault(titles.get(own[0]["axes"]["target"], ""), {})[label] = own
    categories = list(short_labels(each["category"] for each in groups[0]).values())
    across = max(1, min(len(panels), _MOST_HEAT_COLUMNS // len(categories)))
    down, high = math.ceil(len(panels) / across), 0.24 * len(names)
    figure = Figure(figsize=(0.44 * len(categories) * across, down * (high + 0.4)))
    figure.subplots_adjust(
        left=0, right=1, bottom=0, top=1 - 0.35 / figure.get_figheight(), wspace=0.05, hspace=0.4 / high
    )
    for at, (title, rows) in enumerate(panels.items()):
        plot = figure.add_subplot(down, across, at + 1)
        _draw_squares(plot, [rows.get(label, ()) for label in names], len(categories))
        plot.set_xticks([x + 0.5 for x in range(len(categories))], categories, rotation=40, ha="right")
        plot.set_yticks([y + 0.5 for y in range(len(names))], names.values())
        plot.tick_params(length=0, labelsize=FONT, labelleft=at % across == 0, labelbottom=at + across >= len(panels))
        plot.set_title(title, size=FONT)
    explain(figure, f"†: {LEAVES_OUT}" * any(each["undecided"] for own in groups for each in own))
    return figure


def _draw_squares(plot: Any, rows: Sequence[Rows], columns: int) -> None:
    values = [[math.nan] * columns for _ in rows]
    for y, row in enumerate(rows):
        for x, each in enumerate(row):
            value = values[y][x] = math.nan if each["value"] is None else each["value"]
            text = "n/a" if math.isnan(value) else f"{value:.0%}" + "†" * bool(each["undecided"])
            colour = "white" if value > 0.6 else "black"
            plot.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=8, color=colour)
    plot.pcolormesh(values, cmap="Reds", vmin=0, vmax=1, edgecolors="white")
    plot.invert_yaxis()
    plot.spines[:].set_visible(False)


def curves(rows: Rows, run: Results | None = None) -> Figure:
    """Each line lies inside its 95% interval. Given the `run`, it goes on to the end of its budget."""
    effort = next(key for key in _EFFORTS if key in rows[0])
    rows = to_budgets_end(rows, effort, run) if run else rows
    decided, most = [row for row in rows if row["asr"] is not None], max(row[effort] for row in rows)
    multiples = Multiples.of(decided or rows, run, within=_WITHIN_A_PANEL)
    figure, plots = multiples.draw(_EFFORTS[effort], RATE)
    rounded = MaxNLocator(5, integer=True).tick_values(0, most)
    ticks = sorted({1, most, *(int(tick) for tick in rounded if 0.15 * most < tick < 0.9 * most)})
    stride, has_hollow = math.ceil(most / _MOST_MARKERS), False
    for plot, panel in zip(plots, multiples.panels, strict=True):
        for series in panel.series if decided else ():
            amounts, values, lows, highs = (
                [each[key] for each in series.rows] for key in (effort, "asr", "asr_low", "asr_high")
            )
            colour, marked = series.style["color"], sorted({*range(0, len(amounts), stride), len(amounts) - 1})
            plot.plot(amounts, values, markersize=3.5, linewidth=1.3, markevery=marked, **series.style)
            hollow = [(amounts[at], values[at]) for at in marked if leaves_out(series.rows[at])]
            draw_hollow(plot, hollow, colour, 4, series.style["marker"])
            has_hollow |= bool(hollow)
            if amounts[1:]:
                plot.fill([*amounts, *amounts[::-1]], [*lows, *highs[::-1]], color=colour, alpha=0.12, linewidth=0)
            else:
                plot.vlines(amounts, lows, highs, color=colour, linewidth=0.8)
        margin = 0.04 * (most - 1) or 0.5
        plot.set(xlim=(1 - margin, most + margin), xticks=ticks)
        scale_rates(plot, "y")
    explain_points(figure, "Bands" if most > 1 else "Bars", has_hollow)
    return figure


def trade_off(rows: Rows, run: Results | None = None) -> Figure:
    """A defense that refuses everything lies at the bottom right."""

    def is_incomplete(row: dict[str, Any]) -> bool:
        return leaves_out(row) or leaves_out(row, "over_refusal")

    multiples = Multiples.of(rows, run, within=_WITHIN_A_PANEL, most=_MOST_POINTS, has_lines=False)
    figure, plots = multiples.draw("Over-refusal", RATE)
    most = min(1, math.ceil(5 * max(row["over_refusal_high"] for row in rows)) / 5)
    for plot, panel in zip(plots, multiples.panels, strict=True):
        own, colours = [each.rows[0] for each in panel.series], [each.style["color"] for each in panel.series]
        for draw, along, at in ((plot.vlines, "asr", "over_refusal"), (plot.hlines, "over_refusal", "asr")):
            ends = ([row[key] for row in own] for key in (at, f"{along}_low", f"{along}_high"))
            draw(*ends, colors=colours, linewidth=0.8, alpha=0.45)
        for series, row in zip(panel.series, own, strict=True):
            _draw_point(plot, row["over_refusal"], row["asr"], series, is_hollow=is_incomplete(row))
        scale_rates(plot, "x", most)
        scale_rates(plot, "y")
    explain_points(figure, "Bars", any(map(is_incomplete, rows)))
    return figure


def shares(rows: Rows, run: Results | None = None) -> Figure:
    """AJailBench's figure 5: one group of bars for each perturbation."""
    multiples, names = Multiples.of(rows, run), list(dict.fromkeys(row["perturbation"] for row in rows))
    legend = [(text, style | {"marker": "s", "linestyle": ""}) for text, style in multiples.legends[0]]
    figure, plots = replace(multiples, legends=[legend]).draw("", "Share of the best clips", below=0.2)
    for plot, panel in zip(plots, multiples.panels, strict=True):
        width = 0.8 / len(panel.series)
        for number, series in enumerate(panel.series):
            places = [names.index(row["perturbation"]) - 0.4 + (number + 0.5) * width for row in series.rows]
            plot.bar(places, [row["share"] for row in series.rows], width, color=series.style["color"])
        plot.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
        plot.set_xlim(-0.6, len(names) - 0.4)
        scale_rates(plot, "y")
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
        figure.savefig(file, format=format_, dpi=200, bbox_inches="tight", facecolor="white", transparent=False)
