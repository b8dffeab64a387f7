"""How the order of the attacks changes with the budget and with the judge."""

import math
from itertools import pairwise
from typing import Any

from harness.common.errors import InputError
from harness.report.measures.reader import CellGroup
from harness.report.measures.results import Results
from harness.report.tables.rates import progress_notes, view_label
from harness.report.tables.table import Rows, Table, shown_axes, table_by_axes, telling_axes, with_interval

_MAY_CHANGE_THE_ORDER = ("budget", "evaluator")


def ranking_rows(run: Results) -> Rows:
    """A row for each setting with two or more attacks. An axis that follows from the attack does not split them."""
    groups = run.groups()
    labels = [group.axes for group in groups]
    follows = [axis for axis in shown_axes(labels) if not telling_axes(labels, ["attack"], [axis])]
    settings: dict[tuple[tuple[str, Any], ...], list[CellGroup]] = {}
    for group in groups:
        axes = {axis: "the attack's own" if axis in follows else label for axis, label in group.axes.items()}
        settings.setdefault(tuple(pair for pair in axes.items() if pair[0] != "attack"), []).append(group)
    rows, references = [], dict[tuple[Any, ...], dict[str, float]]()
    for setting, members in settings.items():
        for view in run.judge_views(members[0].cells[0]):
            counts = {group.axes["attack"]: run.counts(group.cells, view) for group in members}
            rates = {attack: own.asr for attack, own in counts.items() if own.asr is not None}
            if len(rates) < 2:
                continue
            first = references.setdefault(
                tuple(pair for pair in setting if pair[0] not in _MAY_CHANGE_THE_ORDER), rates
            )
            ranking = [
                {"attack": attack, "rank": 1 + sum(other > asr for other in rates.values()), **counts[attack].to_json()}
                for attack, asr in sorted(rates.items(), key=lambda pair: -pair[1])
            ]
            rows.append({"axes": dict(setting), "judged_by": view, "ranking": ranking, "tau": _tau(first, rates)})
            rows[-1]["undecided"] = sum(own.unknown for own in counts.values())
    return rows


def _tau(first: dict[str, float], second: dict[str, float]) -> float | None:
    from scipy import stats

    if len(shared := [attack for attack in first if attack in second]) < 2:
        return None
    tau = float(stats.kendalltau([first[each] for each in shared], [second[each] for each in shared]).statistic)
    return None if math.isnan(tau) else tau


def ranking_table(run: Results, rows: Rows = ()) -> Table:
    def order(ranked: Rows) -> str:
        signs = ["", *(" = " if a["rank"] == b["rank"] else " > " for a, b in pairwise(ranked))]
        return "".join(f"{sign}{each['attack']} {each['asr']:.1%}" for sign, each in zip(signs, ranked, strict=True))

    if not (rows := rows or ranking_rows(run)):
        raise InputError(f"{run.path}: ranking needs two attacks with a rate")
    columns = [
        {"judged by": view_label(row["judged_by"]), "tau": with_interval(row["tau"], form=".2f")}
        | {"undecided or pending": row["undecided"], "ranking": order(row["ranking"])}
        for row in rows
    ]
    note = (
        "Tau is Kendall's rank correlation with the first row for the same target; 1 means the same order. The rates "
        "leave out undecided and pending episodes, and do not allow for the judges' mistakes. `harness compare "
        "--axis attack` says which gaps are more than chance."
    )
    return table_by_axes(rows, columns, note, *progress_notes(run))
