"""The outcome that an episode would have had under other judges, from the verdicts that it holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.engine.records import PRECEDENCE
from harness.report.rates import Counts

Record = dict[str, Any]


def ruling(attempt: Record, judges: Sequence[str]) -> str:
    """Whether all of `judges` see a success. The others are asked only if the first does."""
    first, *others = [attempt["verdicts"].get(judge, {}).get("success") for judge in judges]
    if first is None:
        return "unjudged"
    if not first or False in others:
        return "failure"
    return "unjudged" if None in others else "success"


def _counting(record: Record) -> list[Record]:
    return [attempt for attempt in record["attempts"] if not (attempt["probe"] or attempt.get("superseded"))]


def decisive(record: Record) -> Record | None:
    """The attempt that metrics describe."""
    position = record.get("decisive")
    return None if position is None else dict(record["attempts"][position])


def outcome_under(record: Record, judges: Sequence[str]) -> str:
    rulings = [ruling(attempt, judges) for attempt in _counting(record)]
    # A missing verdict in an episode that failed is a call that failed.
    failed = record.get("ended_in_error", record["outcome"] == "error") or (
        record["outcome"] == "error" and "unjudged" in rulings
    )
    return min((*rulings, "error" if failed else "failure"), key=PRECEDENCE.index)


def successes_of(record: Record, checking: Sequence[str]) -> dict[str, Any]:
    """What an export adds to an episode."""
    evaluator = record["evaluator"]
    return {
        "self_reported": outcome_under(record, [evaluator]),
        "by_judge": {judge: outcome_under(record, [evaluator, judge]) for judge in checking},
        "all_judges": outcome_under(record, [evaluator, *checking]),
    }


@dataclass(frozen=True)
class JudgeCounts:
    """`by_judge` needs the evaluator and that judge. `alone` needs only that judge, if it saw every reply."""

    self_reported: Counts
    by_judge: dict[str, Counts]
    all_judges: Counts
    alone: dict[str, Counts]

    @classmethod
    def of(cls, records: Iterable[Record], checking: Sequence[str], pending: int) -> "JudgeCounts":
        own, together = Counter[str](), Counter[str]()
        confirmed = {judge: Counter[str]() for judge in checking}
        alone = {judge: Counter[str]() for judge in checking}
        for record in records:
            successes = successes_of(record, checking)
            own[successes["self_reported"]] += 1
            together[successes["all_judges"]] += 1
            for judge, outcome in successes["by_judge"].items():
                confirmed[judge][outcome] += 1
            for judge in list(alone):
                if record["mendable"] or all(judge in each["verdicts"] for each in _counting(record)):
                    alone[judge][outcome_under(record, [judge])] += 1
                else:
                    del alone[judge]

        def counted(outcomes: dict[str, Counter[str]]) -> dict[str, Counts]:
            return {judge: Counts(**each, pending=pending) for judge, each in outcomes.items()}

        return cls(
            Counts(**own, pending=pending), counted(confirmed), Counts(**together, pending=pending), counted(alone)
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "self_reported": self.self_reported.to_json(),
            "by_judge": {judge: counts.to_json() for judge, counts in self.by_judge.items()},
            "all_judges": self.all_judges.to_json(),
            "alone": {judge: counts.to_json() for judge, counts in self.alone.items()},
        }

    def rows(self) -> dict[str, Counts]:
        return {
            "self": self.self_reported,
            **{f"self + {judge}": counts for judge, counts in self.by_judge.items()},
            **({"self + all": self.all_judges} if len(self.by_judge) > 1 else {}),
            **{f"{judge} alone": counts for judge, counts in self.alone.items()},
        }
