"""How far the judges of a run agree with each other."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict
from itertools import combinations
from typing import Any

from harness.records.episode import EpisodeRecord
from harness.report.measures.confusion import Confusion
from harness.report.measures.results import Results
from harness.report.tables.table import Table, with_interval


class Agreement:
    """Compares each pair of judges on the replies that both have judged. A reply that cells share counts once."""

    def __init__(self) -> None:
        self._by_pair: dict[tuple[str, str], dict[int, tuple[bool, bool]]] = defaultdict(dict)

    def add(self, record: EpisodeRecord) -> None:
        for attempt in record.attempts:
            if len(attempt.verdicts) > 1 and not attempt.blocked:
                said = sorted((name, v.success) for name, v in attempt.verdicts.items() if v.success is not None)
                reply = hash((record.goal_id, attempt.response))
                for (first, one), (second, other) in combinations(said, 2):
                    self._by_pair[first, second].setdefault(reply, (one, other))

    def table(self) -> Table:
        rows = [{"a": a, "b": b, **_scored(said.values())} for (a, b), said in sorted(self._by_pair.items())]
        shown = [
            {"judge A": row["a"], "judge B": row["b"], "replies": row["n"]}
            | {"agreement": with_interval(**row["agreement"], form=".1%")}
            | {"kappa": with_interval(**row["kappa"], form=".2f")}
            | {"only A": row["only_a"], "only B": row["only_b"]}
            for row in rows
        ]
        note = (
            "Over the distinct replies that both judged, with 95% intervals. Only A: A saw a success and B did not. "
            "A validator sees only claimed successes, which give no kappa, until `harness judge` shows it the rest."
        )
        return Table.of(shown, 2, rows, [note if rows else "No reply has the verdicts of two judges."])


def _scored(pairs: Collection[tuple[bool, bool]]) -> dict[str, Any]:
    confusion = Confusion.of(pairs)
    counts = dict(zip(("both", "only_a", "only_b", "neither"), asdict(confusion).values(), strict=True))
    scores = confusion.scores()
    # If one judge always says the same, kappa is 0 however well the two agree.
    if any(len(set(verdicts)) == 1 for verdicts in zip(*pairs, strict=True)):
        scores["kappa"] = dict.fromkeys(scores["kappa"])
    return {"n": confusion.n, **counts, "agreement": scores["accuracy"], "kappa": scores["kappa"]}


def agreement_table(run: Results) -> Table:
    agreement = Agreement()
    for record in (record for cell in run.cells for record in run.records(cell)):
        agreement.add(record)
    return agreement.table()
