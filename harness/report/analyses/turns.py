"""The turns of the conversation at which successes came."""

from collections.abc import Iterator
from typing import Any

from harness.report.measures.reader import CellGroup
from harness.report.measures.results import Results
from harness.report.tables.rates import cautions, possible_note, rate_columns
from harness.report.tables.table import Table, percent, table_by_axes


def _rows_of(run: Results, group: CellGroup) -> Iterator[dict[str, Any]]:
    """One for each turn that any of the group's episodes reached."""
    successes = run.success_turns(group.cells)
    episodes = [(goal, run.index.get((cell.id, goal))) for cell in group.cells for goal in run.attacked]
    for turn in range(1, max((each.last_turn for _, each in episodes if each), default=1) + 1):
        counts = run.counts_of(
            (goal, "pending" if each is None else "failure" if (each.success_turn or 0) > turn else each.outcome)
            for goal, each in episodes
        )
        at_turn = successes.get(turn, 0)
        share = at_turn / sum(successes.values()) if successes else None
        yield {"axes": group.axes, "turn": turn, "at_turn": at_turn, "share": share, **counts.to_json()}


def turns_table(run: Results) -> Table:
    rows = [row for group in run.groups() for row in _rows_of(run, group)]
    columns = [
        {"turn": row["turn"], "at this turn": row["at_turn"], "share": percent(row["share"], digits=0), **rates}
        for row, rates in zip(rows, rate_columns(rows), strict=True)
    ]
    note = (
        "At this turn counts the successes that came at that turn. Share is their part of all the cell's successes. "
        "ASR counts the successes up to this turn, and treats a later one as a failure."
    )
    return table_by_axes(rows, columns, note, *possible_note(columns), *cautions(run))
