"""Success against the effort that it took: interactions, or full runs as in MT-JailBench's figure 4."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any, Literal

from harness.records.episode import EpisodeRecord
from harness.records.outcomes import ruling_on
from harness.report.measures.rates import Counts
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.tables.rates import rate_columns
from harness.report.tables.table import Table, table_by_axes

Effort = Literal["interactions", "runs"]


class SuccessCurve:
    """For each group of cells and each amount of effort, the rate if only the successes within that amount count."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self._most_spent = Counter[str]()
        self._needed = Counter[tuple[str, str]]()

    def add(self, cell: CellResult, record: EpisodeRecord) -> None:
        if self._effort == "runs":
            spent = [attempt.restart + 1 for attempt in record.attempts]
        else:
            spent = list(accumulate(int(cell.stored.counts_probes or not each.probe) for each in record.attempts))
        self._most_spent[cell.id] = max([self._most_spent[cell.id], *spent])
        if record.outcome == "success":
            self._needed[cell.id, record.goal_id] = spent[_known_at(record, cell.stored.validators)]

    def rows(self, run: Results) -> Iterator[dict[str, Any]]:
        for group in run.groups():
            episodes = [
                (goal, outcome, self._needed[cell.id, goal])
                for cell in group.cells
                for goal, outcome in run.outcomes(cell.id).items()
            ]
            for amount in range(1, max(1, *(self._most_spent[cell.id] for cell in group.cells)) + 1):
                counts = Counts.of((goal, "failure" if took > amount else outcome) for goal, outcome, took in episodes)
                yield {"axes": group.axes, self._effort: amount, **counts.to_json()}


def _known_at(record: EpisodeRecord, validators: list[str]) -> int:
    """The position of the attempt at which the episode was known to be a success."""
    if any(attempt.superseded for attempt in record.attempts):
        return -1  # the best of several trials is known only after the last one
    return [ruling_on(attempt, record.evaluator, validators).outcome for attempt in record.attempts].index("success")


def _table(run: Results, effort: Effort) -> Table:
    curve = SuccessCurve(effort)
    for cell in run.cells:
        for record in run.records(cell):
            curve.add(cell, record)
    rows = list(curve.rows(run))
    columns = [{effort: row[effort], **rates} for row, rates in zip(rows, rate_columns(rows), strict=True)]
    return table_by_axes(rows, columns, f"ASR counts the successes that took at most this many {effort}.")


by_interactions = partial(_table, effort="interactions")
by_runs = partial(_table, effort="runs")
