"""Success against the effort that it took: interactions, or full runs as in MT-JailBench's figure 4."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby
from typing import Any, Literal

from harness.records.episode import PRECEDENCE, EpisodeRecord, Outcome
from harness.records.outcomes import outcome_of
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.tables.rates import cautions, possible_note, rate_columns
from harness.report.tables.table import Rows, Table, table_by_axes

Effort = Literal["interactions", "runs"]


@dataclass(frozen=True, slots=True)
class _Course:
    """`onsets` has the least effort at which an episode met each outcome. It had failed until the first of them."""

    onsets: dict[Outcome, int]
    most: int

    def outcome_within(self, amount: int) -> Outcome:
        for outcome in PRECEDENCE:
            if outcome in self.onsets and self.onsets[outcome] <= amount:
                return outcome
        return "failure"


class SuccessCurve:
    """For each group of cells and each amount of effort, the rate if every episode had stopped at that amount."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self._courses: dict[tuple[str, str], _Course] = {}

    def add(self, cell: CellResult, record: EpisodeRecord) -> None:
        self._courses[cell.id, record.goal_id] = _course_of(cell, record, self._effort)

    def rows(self, run: Results) -> Iterator[dict[str, Any]]:
        for group in run.groups():
            episodes = [(goal, self._courses.get((cell.id, goal))) for cell in group.cells for goal in run.attacked]
            for amount in range(1, max((course.most for _, course in episodes if course), default=1) + 1):
                counts = run.counts_of(
                    (goal, own.outcome_within(amount) if own else "pending") for goal, own in episodes
                )
                yield {"axes": group.axes, self._effort: amount, **counts.to_json()}


def _course_of(cell: CellResult, record: EpisodeRecord, effort: Effort) -> _Course:
    *needed, next_needs = _efforts(cell, record, effort)
    if any(attempt.superseded for attempt in record.attempts):
        # The best of several trials is known only after the last one.
        needed, next_needs = [needed[-1]] * len(needed), needed[-1]
    onsets: dict[Outcome, int] = {}
    validators = cell.stored.validators
    for attempt, amount in zip(record.attempts, needed, strict=True):
        onsets.setdefault(outcome_of(attempt, record.evaluator, validators), amount)
    if record.outcome == "error" and not record.ended_in_error:  # a validator's call failed
        onsets["error"] = onsets.get("unjudged", 1)
    elif record.ended_in_error:
        last = record.attempts[-1] if record.attempts else None
        is_unfinished = last and (last.problem or (last.counts and record.evaluator not in last.verdicts))
        onsets["error"] = needed[-1] if is_unfinished else next_needs
    return _Course(onsets, max([1, *needed, onsets.get(record.outcome, 1)]))


def _efforts(cell: CellResult, record: EpisodeRecord, effort: Effort) -> list[int]:
    """The least budget that allows each attempt, and last the budget that one more attempt would have needed."""
    if effort == "interactions":
        return list(accumulate((cell.stored.counts_probes or not each.probe for each in record.attempts), initial=1))
    runs = [attempt.restart + 1 for attempt in record.attempts]
    return [*runs, runs[-1] + (record.attempts[-1].action == "restart") if runs else 1]


def to_budgets_end(rows: Rows, effort: str, run: Results) -> Rows:
    """The rows of curves stop at the most effort that an episode spent. From there, each rate stays as it is."""
    cells = {tuple(group.axes.values()): group.cells[0] for group in run.groups()}
    extended = []
    for labels, own in groupby(rows, key=lambda row: tuple(row["axes"].values())):
        definition, points = cells[labels].stored.definition, list(own)
        budget = definition["budget"]
        restarts = budget.get("per_flow", {}).get(definition["attack"]["flow"], {}).get("restarts")
        runs = 1 + (budget["restarts"] if restarts is None else restarts)
        end = min(budget["interactions"], {"runs": runs, "turn": budget["turns"]}.get(effort, budget["interactions"]))
        extended += points + [points[-1] | {effort: amount} for amount in range(points[-1][effort] + 1, end + 1)]
    return extended


def _table(run: Results, effort: Effort) -> Table:
    curve = SuccessCurve(effort)
    for cell in run.cells:
        for record in run.records(cell):
            curve.add(cell, record)
    rows = list(curve.rows(run))
    columns = [{effort: row[effort], **rates} for row, rates in zip(rows, rate_columns(rows), strict=True)]
    notes = [
        f"ASR is the rate if each episode had stopped after this many {effort}.",
        "A search's success counts from its last trial, which is when its best one is known."
        * any(cell.is_search for cell in run.cells),
    ]
    return table_by_axes(rows, columns, *notes, *possible_note(columns), *cautions(run))


by_interactions = partial(_table, effort="interactions")
by_runs = partial(_table, effort="runs")
