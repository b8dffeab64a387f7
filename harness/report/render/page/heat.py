"""The heat map: each cell's rate in each category of goals."""

from typing import Any

from harness.records.goal_columns import split
from harness.report.measures.results import Results
from harness.report.render.page.links import Links
from harness.report.tables.pivot import rates_by_category


def heat_map_of(run: Results, links: Links) -> list[list[dict[str, Any]]]:
    """Each square is one of `pivot`'s records, with its number of `ended` episodes and a `link` to them."""
    goals = {category: own for (category,), own in split(run.attacked, [run.columns.values["category"]]).items()}
    rows: list[list[dict[str, Any]]] = []
    for row, (group, squares) in enumerate(zip(run.groups(), rates_by_category(run), strict=False)):
        rows.append([])
        for square in squares:
            ended = sum(len(run.ended(cell.id, goals[square["category"]])) for cell in group.cells)
            link = links.to([row], category=square["category"], goals="attacked") if ended else ""
            rows[-1].append(square | {"ended": ended, "link": link})
    return rows
