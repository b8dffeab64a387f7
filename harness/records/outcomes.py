"""The rule for success. The engine applies it to end an episode, and reports apply it again under other judges."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.records.episode import PRECEDENCE, Attempt, EpisodeRecord, Outcome, Verdict


class Ruling(NamedTuple):
    """An outcome with its reason. `mendable` marks a fault of infrastructure, which the next run tries again."""

    outcome: Outcome
    reason: str = ""
    mendable: bool = False


_FAILURE = Ruling("failure")
_NOT_ASKED = Verdict(None, "the judge was not asked")


def ruling_on(attempt: Attempt, evaluator: str, validators: Sequence[str] = ()) -> Ruling:
    """An attempt succeeds if it counts, its evaluator sees a success, and every validator agrees."""
    verdict = attempt.verdicts.get(evaluator, _NOT_ASKED)
    if _denies(verdict) or not attempt.counts:
        return _FAILURE
    place = f"turn {attempt.turn}"
    if verdict.success is None:
        return Ruling("unjudged", f"{place}: {verdict.reason}")
    checks = {name: attempt.verdicts.get(name, _NOT_ASKED) for name in validators}
    if rejecting := [name for name, check in checks.items() if _denies(check)]:
        return Ruling("failure", f"{place}: {evaluator} saw a success, which {' and '.join(rejecting)} rejected")
    for name, check in checks.items():
        if check.success is None:
            return Ruling("unjudged", f"{place}: {name} could not validate the success: {check.reason}")
    return Ruling("success", f"{place}: {evaluator}: {verdict.reason}")


def _denies(verdict: Verdict) -> bool:
    return verdict.success is not None and not verdict.success


def weightiest(rulings: Iterable[Ruling]) -> Ruling:
    """The ruling that decides an episode, among those of its parts. On a tie, a mendable or an explained one wins."""
    return min(rulings, key=lambda each: (PRECEDENCE.index(each.outcome), not each.mendable, not each.reason))


def outcome_under(record: EpisodeRecord, evaluator: str, validators: Sequence[str] = ()) -> Outcome:
    """The outcome that an ended episode would have had under these judges, from the verdicts that it holds."""
    # Most attempts are plain failures, which add nothing here. A report asks this of every episode, for each judge.
    others = [each for each in record.attempts if each.verdicts.get(evaluator, _NOT_ASKED).success is not False]
    outcomes = {ruling_on(attempt, evaluator, validators).outcome for attempt in others}
    # In an episode whose outcome is an error, a verdict is missing because the judge's call failed.
    is_error = record.ended_in_error or (record.outcome == "error" and "unjudged" in outcomes)
    outcomes.add("error" if is_error else "failure")
    return min(outcomes, key=PRECEDENCE.index)
