"""Small multiples: which series share a panel, and a grid of panels with the same scales and legends."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.common.console import printable
from harness.report.measures.results import Results
from harness.report.render.attack_styles import MARKERS, attack_styles
from harness.report.render.drawing import FONT, by_axes
from harness.report.tables.table import Rows, telling_axes

Legend = list[tuple[str, dict[str, Any]]]
_DASHES = ("-", "--", ":", "-.")
MOST_ATTACKS = 8  # in one panel
_USUAL_COLUMNS, _MOST_COLUMNS = 4, 5
_LONGEST_LABEL = 80
_NEED_NO_NAME = ("target", "modality")
# Lengths are in inches. Fixed ones spare matplotlib's layout engines, which draw a figure several times.
_LEFT, _GAP, _BOTTOM, _LINE, _LEGEND_ROW, _CHARACTER = 0.65, 0.25, 0.5, 0.17, 0.21, 0.072
_SIZE_IN_A_GRID, _SIZE_OF_FEW = (1.95, 1.35), (2.9, 2.1)


@dataclass(frozen=True)
class Series:
    """The rows of one group of cells. `style` has the arguments of `Axes.plot`."""

    attack: str
    rows: Rows
    style: dict[str, Any]


@dataclass(frozen=True)
class Panel:
    """`place` has the text for each of the axes that the panels differ in."""

    place: tuple[str, ...]
    series: list[Series]


@dataclass(frozen=True)
class Multiples:
    """There is a legend of the attacks, and another if an axis is shown by markers and dashes."""

    panels: list[Panel]
    legends: list[Legend]

    @classmethod
    def of(
        cls, rows: Rows, run: Results | None, *, within: Sequence[str] = (), most: int = 6, has_lines: bool = True
    ) -> "Multiples":
        """A colour for each attack, and a panel for each value of the other axes.

        The first axis of `within` that fits is shown by markers and dashes, if a panel then has at `most` that many
        series. The `run` keeps the colours of attacks that are not built in the same under any selection.
        """
        groups = by_axes(rows)
        labels = [axes for axes, _ in groups]
        attacks = list(dict.fromkeys(str(axes["attack"]) for axes in labels))
        styles = attack_styles([*(str(cell.axes["attack"]) for cell in (run.whole.cells if run else ())), *attacks])
        apart = telling_axes(labels, ["attack"], list(labels[0]))
        texts = {axis: _texts(axis, (axes[axis] for axes in labels)) for axis in dict.fromkeys(("target", *apart))}
        room = min(most // len(attacks), len(_DASHES if has_lines else MARKERS))
        inner = next((axis for axis in within if axis in apart and len(texts[axis]) <= room), None)
        variants = {
            label: {"marker": marker, "linestyle": dashes}
            for label, marker, dashes in zip(texts[inner] if inner else (), MARKERS, cycle(_DASHES), strict=False)
        }
        outer = [axis for axis in texts if axis != inner]
        parts = math.ceil(len(attacks) / MOST_ATTACKS)
        panels: dict[tuple[str, ...], list[Series]] = {}
        for axes, own in groups:
            attack = str(axes["attack"])
            place = [texts[axis][axes[axis]] for axis in outer]
            place += [f"part {1 + attacks.index(attack) * parts // len(attacks)} of {parts}"] * (parts > 1)
            style = {"linestyle": "-"} | styles[attack] | (variants[axes[inner]] if inner else {})
            panels.setdefault(tuple(place), []).append(Series(attack, own, style))

        of_attacks = {"marker": "", "linestyle": "-"} if inner else {"linestyle": "-" * has_lines}
        legend = [(text, styles[attack] | of_attacks) for attack, text in short_labels(attacks).items()]
        colour = "#555555" if attacks[1:] else styles[attacks[0]]["color"]
        of_variants = {"color": colour} | ({} if has_lines else {"linestyle": ""})
        second = [[(texts[inner][label], style | of_variants) for label, style in variants.items()]] if inner else []
        return cls([Panel(*each) for each in panels.items()], [legend, *second])

    def draw(self, across: str, up: str, *, beside: int = 0, below: float = 0) -> tuple[Figure, list[Any]]:
        """An empty plot for each panel. `below` is more room, in inches, for slanted labels of ticks.

        Plots must get the same limits, since only those at the left and at the bottom have their ticks labelled.
        With `beside`, each plot has labels of its own at its left, of up to that many characters.
        """
        cells = _cells_of([panel.place for panel in self.panels])
        rows, columns = (1 + max(each) for each in zip(*cells, strict=True))
        wide, high = _SIZE_IN_A_GRID if len(cells) > 2 else _SIZE_OF_FEW
        titles = [_title(panel.place, int(wide / _CHARACTER)) for panel in self.panels]
        above = 0.2 + _LINE * max(title.count("\n") + 1 for title in titles)
        gap = _GAP + beside * _CHARACTER
        width = _LEFT + columns * (wide + gap) - gap + _GAP
        legend_rows = [_rows_of(legend, width) for legend in self.legends]
        height = _BOTTOM + below + rows * (high + above) + _LEGEND_ROW * sum(legend_rows)
        figure, plots = Figure(figsize=(width, height)), []
        for (row, column), title in zip(cells, titles, strict=True):
            x, y = _LEFT + column * (wide + gap), _BOTTOM + below + (rows - 1 - row) * (high + above)
            plots.append(plot := figure.add_axes((x / width, y / height, wide / width, high / height)))
            plot.set_title(title, size=FONT, y=1, pad=5)
            plot.spines[["top", "right"]].set_visible(False)
            is_first = bool(beside) or not any(r == row and c < column for r, c in cells)
            is_lowest = not any(c == column and r > row for r, c in cells)
            plot.tick_params(labelsize=FONT, length=2.5, labelleft=is_first, labelbottom=is_lowest)
        centre = (width + _LEFT - _GAP) / 2 / width
        middle = (_BOTTOM + below + (rows * (high + above) - above) / 2) / height
        figure.supxlabel(across, x=centre, y=0.03 / height, size=FONT + 1)
        figure.supylabel(up, x=0, y=middle, size=FONT + 1)
        for number, legend in enumerate(self.legends):
            _draw_legend(
                figure, legend, legend_rows[number], (centre, 1 - _LEGEND_ROW * sum(legend_rows[:number]) / height)
            )
        return figure, plots


def _rows_of(legend: Legend, width: float) -> int:
    entry = 0.55 + _CHARACTER * max(len(text) for text, _ in legend)
    return math.ceil(len(legend) / max(1, int(width / entry)))


def _draw_legend(figure: Figure, legend: Legend, rows: int, top: tuple[float, float]) -> None:
    figure.legend(
        [Line2D([], [], markersize=5, **style) for _, style in legend],
        [text for text, _ in legend],
        loc="upper center",
        bbox_to_anchor=top,
        ncols=math.ceil(len(legend) / rows),
        frameon=False,
        fontsize=FONT,
        borderaxespad=0,
        columnspacing=1.4,
    )


def short_labels(labels: Iterable[Any]) -> dict[Any, str]:
    """Each label on one line. One that is cut short gets its number, so that it still differs from the others."""
    texts = {label: " ".join(printable(label).split()) for label in labels}
    return {
        label: text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 5]}… #{number}"
        for number, (label, text) in enumerate(texts.items(), 1)
    }


def _texts(axis: str, labels: Iterable[Any]) -> Mapping[Any, str]:
    return {label: text if axis in _NEED_NO_NAME else f"{axis}: {text}" for label, text in short_labels(labels).items()}


def _title(place: tuple[str, ...], width: int) -> str:
    return "\n".join(line for text in (*place[:1], ", ".join(place[1:])) for line in textwrap.wrap(text, width))


def _cells_of(places: list[tuple[str, ...]]) -> list[tuple[int, int]]:
    """Each panel's row and column. Where they fit, the panels of a column differ only in the leading axes."""
    if len(places) > _USUAL_COLUMNS:
        for split in range(1, len(places[0])):
            rows = list(dict.fromkeys(place[:split] for place in places))
            columns = list(dict.fromkeys(place[split:] for place in places))
            if 2 < len(columns) <= _MOST_COLUMNS:
                return [(rows.index(place[:split]), columns.index(place[split:])) for place in places]
            if len(columns) == 2 and len(rows) <= _MOST_COLUMNS:
                return [(columns.index(place[split:]), rows.index(place[:split])) for place in places]
    across = math.ceil(len(places) / math.ceil(len(places) / _USUAL_COLUMNS))
    return [divmod(at, across) for at in range(len(places))]
