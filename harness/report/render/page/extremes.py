"""The cells in which attacks succeeded most and least."""

from dataclasses import dataclass
from typing import Any

from harness.report.render.page.links import Links
from harness.report.tables.table import Rows, shown_axes, telling_axes

_MOST_LISTED = 3


@dataclass(frozen=True)
class RankedCell:
    """`rates` is the cell's result of `Results.rates`. `labels` has the axes that tell it from the other cells."""

    row: int
    labels: dict[str, Any]
    rates: dict[str, Any]
    link: str


@dataclass(frozen=True)
class Extreme:
    """One end of the ranking, from the outside in.

    `tied` counts the cells that are not listed but have the rate of the last one that is. `overlapping` counts the
    other cells whose interval overlaps that of the first.
    """

    listed: list[RankedCell]
    tied: int
    link_to_tied: str
    overlapping: int


@dataclass(frozen=True)
class Extremes:
    """If all cells have the same rate, `worst` lists them and there is no `best`. `unranked` cells have no rate."""

    worst: Extreme | None
    best: Extreme | None
    ranked: int
    unranked: int
    link_to_unranked: str


def extremes_of(rates: Rows, links: Links) -> Extremes:
    places = [each["axes"] for each in rates]
    axes = telling_axes(places, [], list(places[0])) or shown_axes(places, ("target", "attack"))
    cells = [
        RankedCell(row, {axis: each["axes"][axis] for axis in axes}, each, links.to([row], goals="attacked"))
        for row, each in enumerate(rates)
    ]
    ranked = [cell for cell in cells if cell.rates["asr"] is not None]
    unranked = [cell.row for cell in cells if cell.rates["asr"] is None]
    # Each rate belongs to one half, so that cells which tie never stand at opposite ends.
    levels = sorted({cell.rates["asr"] for cell in ranked}, reverse=True)
    middle = (len(levels) + 1) // 2
    worst, best = _extreme(ranked, levels[:middle], links), _extreme(ranked, levels[middle:][::-1], links)
    return Extremes(worst, best, len(ranked), len(unranked), links.to(unranked, goals="attacked"))


def _extreme(ranked: list[RankedCell], levels: list[float], links: Links) -> Extreme | None:
    if not levels:
        return None
    # Among cells that tie, the one with more decided episodes comes first.
    by_evidence = sorted(ranked, key=lambda cell: -cell.rates["success"] - cell.rates["failure"])
    ordered = [cell for level in levels for cell in by_evidence if cell.rates["asr"] == level]
    listed, first = ordered[:_MOST_LISTED], ordered[0].rates
    tied = sorted(cell.row for cell in ordered[_MOST_LISTED:] if cell.rates["asr"] == listed[-1].rates["asr"])
    others = (cell.rates for cell in ranked if cell is not ordered[0])
    overlapping = sum(each["asr_low"] <= first["asr_high"] and first["asr_low"] <= each["asr_high"] for each in others)
    return Extreme(listed, len(tied), links.to(tied, goals="attacked"), overlapping)
