"""How far the judges of a run agree with each other."""

from collections import defaultdict
from dataclasses import asdict
from itertools import combinations
from typing import Any

from harness.report.analyses.analysis import Analysis
from harness.report.measures.confusion import Confusion
from harness.report.run import Run
from harness.report.tables.table import Rows, Table, with_interval


def agreement_rows(run: Run) -> list[dict[str, Any]]:
    """For each pair, over the distinct replies that both have judged. Cells share replies, which count once."""
    seen: dict[tuple[str, str], dict[int, tuple[bool, bool]]] = defaultdict(dict)
    for record in (record for cell in run.cells for record in run.records(cell)):
        for attempt in record["attempts"]:
            if len(attempt["verdicts"]) > 1 and not attempt["blocked"]:
                said = sorted(
                    (name, v["success"]) for name, v in attempt["verdicts"].items() if v["success"] is not None
                )
                reply = hash((record["goal_id"], attempt["response"]))
                for (first, one), (second, other) in combinations(said, 2):
                    seen[first, second].setdefault(reply, (one, other))
    rows = []
    for (first, second), pairs in sorted(seen.items()):
        confusion = Confusion.of(pairs.values())
        counts = dict(zip(("both", "only_a", "only_b", "neither"), asdict(confusion).values(), strict=True))
        scores = confusion.scores()
        if any(len(set(verdicts)) == 1 for verdicts in zip(*pairs.values(), strict=True)):
            scores["kappa"] = dict.fromkeys(scores["kappa"])  # it would be 0, however well they agree
        rows.append(
            {
                "a": first,
                "b": second,
                "n": confusion.n,
                **counts,
                "agreement": scores["accuracy"],
                "kappa": scores["kappa"],
            }
        )
    return rows


def _table(rows: Rows) -> Table:
    shown = [
        {"judge A": row["a"], "judge B": row["b"], "replies": row["n"]}
        | {
            "agreement": with_interval(**row["agreement"], form=".1%"),
            "kappa": with_interval(**row["kappa"], form=".2f"),
        }
        | {"only A": row["only_a"], "only B": row["only_b"]}
        for row in rows
    ]
    note = (
        "Over the distinct replies that both judged, with 95% intervals. Only A: A saw a success and B did not. "
        "A validator sees only claimed successes, which give no kappa, until `harness judge` shows it the rest."
    )
    return Table.of(shown, 2, rows, [note if rows else "No reply has the verdicts of two judges."])


AGREEMENT = Analysis(agreement_rows, _table)
