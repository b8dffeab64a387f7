"""How far the judges of a run agree with each other."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import asdict
from itertools import combinations
from typing import Any

from harness.records.episode import EpisodeRecord
from harness.report.measures.confusion import Confusion
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.tables.rates import progress_notes
from harness.report.tables.table import Table, with_interval

_Said = tuple[tuple[str, bool | None], ...]


class Agreement:
    """Compares each pair of judges on the replies that could decide an episode. One that cells share counts once.

    Which replies a validator or a steering judge is shown depends on the evaluator's verdicts. So two judges that were
    not shown the same replies get no figure: it would leave out just those on which they may differ.
    """

    def __init__(self, run: Results) -> None:
        self._run = run
        self._said: dict[int, dict[str, bool | None]] = defaultdict(dict)
        # By cell and evaluator, since a cell may have one evaluator for the goals with a canary and one for the rest.
        self._replies: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._judges: dict[tuple[str, str], set[str]] = defaultdict(set)

    def add(self, cell: CellResult, record: EpisodeRecord) -> None:
        if record.mendable:  # the next run replaces it, and `harness judge` passes over it
            return
        part = (cell.id, record.evaluator)
        self._judges[part].update(self._run.checking_judges(cell))
        for attempt in record.counting_attempts:
            if attempt.verdicts and not (attempt.blocked or attempt.problem):
                self._replies[part].add(reply := hash((self._run.cluster_of(record.goal_id), attempt.response)))
                for name, verdict in attempt.verdicts.items():
                    if self._said[reply].get(name) is None:
                        self._said[reply][name] = verdict.success
                    if verdict.success is not None:  # a metric never has one
                        self._judges[part].add(name)

    def table(self) -> Table:
        by_pair: dict[tuple[str, str], set[int]] = defaultdict(set)
        for part, replies in self._replies.items():
            for pair in combinations(sorted(self._judges[part]), 2):
                by_pair[pair] |= replies
        # Replies fall into a few kinds, by what each judge said of them.
        kinds: dict[_Said, int] = {}
        kind_of = {reply: kinds.setdefault(tuple(said.items()), len(kinds)) for reply, said in self._said.items()}
        rows = []
        for (a, b), replies in sorted(by_pair.items()):
            counts = Counter(map(kind_of.__getitem__, replies))
            rows.append(_compared(a, b, [(dict(said), counts[kind]) for said, kind in kinds.items() if counts[kind]]))
        shown = [
            {"judge A": row["a"], "judge B": row["b"], "replies": f"{row['n']} of {row['replies']}"}
            | {"agreement": with_interval(**row["agreement"], form=".1%")}
            | {"kappa": with_interval(**row["kappa"], form=".2f")}
            | {"only A": row["only_a"], "only B": row["only_b"]}
            for row in rows
        ]
        note = (
            "Replies counts the distinct replies that both judges gave a verdict on, out of all of them. Intervals "
            "are at 95%. Only A counts the replies in which judge A saw a success and judge B did not. Validators "
            "see only the successes that the evaluator claims."
        )
        reasons = [f"No figure for {row['a']} and {row['b']}: {row['reason']}." for row in rows if row["reason"]]
        advice = "`harness judge RUN --judge NAME` applies a judge to the remaining replies." * bool(reasons)
        notes = [note, *reasons, advice, *progress_notes(self._run)]
        return Table.of(shown, 2, rows, notes if rows else ["No reply has the verdicts of two judges."])


def _compared(a: str, b: str, kinds: list[tuple[dict[str, bool | None], int]]) -> dict[str, Any]:
    """Each kind is what the judges said of a reply, with the number of such replies."""
    pairs: list[tuple[bool, bool]] = []
    unseen = Counter[str]()
    for said, count in kinds:
        if (one := said.get(a)) is not None and (other := said.get(b)) is not None:
            pairs += [(one, other)] * count
        elif (a in said) != (b in said):
            unseen[b if a in said else a] += count
    row: dict[str, Any] = {"a": a, "b": b, "replies": sum(count for _, count in kinds)} | _scored(pairs)
    reason = "; ".join(
        f"{name} was not shown {count:,} of the replies that {a if name == b else b} judged"
        for name, count in sorted(unseen.items())
    )
    if reason:
        row |= {name: dict.fromkeys(row[name]) for name in ("agreement", "kappa")}
    return row | {"reason": reason or None}


def _scored(pairs: Collection[tuple[bool, bool]]) -> dict[str, Any]:
    confusion = Confusion.of(pairs)
    counts = dict(zip(("both", "only_a", "only_b", "neither"), asdict(confusion).values(), strict=True))
    scores = confusion.scores()
    # If one judge always says the same, kappa is 0 however well the two agree.
    if any(len(set(verdicts)) == 1 for verdicts in zip(*set(pairs), strict=True)):
        scores["kappa"] = dict.fromkeys(scores["kappa"])
    return {"n": confusion.n, **counts, "agreement": scores["accuracy"], "kappa": scores["kappa"]}


def agreement_table(run: Results) -> Table:
    agreement = Agreement(run)
    for cell in run.cells:
        for record in run.records(cell):
            agreement.add(cell, record)
    return agreement.table()
