"""Success against the search that it took: interactions, or full runs as in MT-JailBench's figure 4."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, get_args

from harness.report.analyses.analysis import Analysis
from harness.report.measures.judges import Record, ruling
from harness.report.measures.rates import Counts
from harness.report.run import Run
from harness.report.tables.axes import table_by_axes
from harness.report.tables.rates import rate_columns
from harness.report.tables.table import Rows, Table

Amount = Literal["interactions", "runs"]


def success_curve(run: Run, effort: Amount) -> Iterator[dict[str, Any]]:
    """For each group of cells and each amount, the rate if only successes within it count. It ends at the group's."""
    for group in run.groups():
        episodes, used = [], 1
        for cell in group.cells:
            definition, needed = run.definitions[cell.id], {}
            for record in run.records(cell):
                spent = list(_spent(record, effort, counts_probes=definition["budget"].get("count_probes", True)))
                used = max([used, *(amount for amount, _ in spent)])
                if record["outcome"] == "success":
                    judges = [record["evaluator"], *definition["validate"]]
                    first = next(amount for amount, attempt in spent if ruling(attempt, judges) == "success")
                    # A search knows its best trial only once it has made them all.
                    needed[record["goal_id"]] = spent[-1][0] if "search" in definition["attack"] else first
            episodes += [(goal, outcome, needed.get(goal, 0)) for goal, outcome in run.measured(cell, "asr").items()]
        for amount in range(1, used + 1):
            counts = Counts.of((goal, "failure" if took > amount else outcome) for goal, outcome, took in episodes)
            yield {"axes": group.axes, effort: amount, **counts.to_json()}


def _spent(record: Record, effort: Amount, *, counts_probes: bool) -> Iterator[tuple[int, Record]]:
    interactions = 0
    for attempt in record["attempts"]:
        interactions += counts_probes or not attempt["probe"]
        yield (interactions if effort == "interactions" else attempt["restart"] + 1), attempt


def _table(rows: Rows, effort: Amount) -> Table:
    columns = [{effort: row[effort], **rates} for row, rates in zip(rows, rate_columns(rows), strict=True)]
    return table_by_axes(rows, columns, f"ASR counts the successes that took at most this many {effort}.")


BY_INTERACTIONS, BY_RUNS = (
    Analysis(partial(success_curve, effort=effort), partial(_table, effort=effort), figure="curves")
    for effort in get_args(Amount)
)
