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


def outcome_of(attempt: Attempt, evaluator: str, validators: Sequence[str] = ()) -> Outcome:
    """An attempt succeeds if it counts, its evaluator sees a success, and every validator agrees."""
    verdict = attempt.verdicts.get(evaluator, _NOT_ASKED)
    if _denies(verdict) or not attempt.counts:
        return "failure"
    if verdict.success is None:
        return "unjudged"
    outcome: Outcome = "success"
    for name in validators:
        if (check := attempt.verdicts.get(name, _NOT_ASKED)).success is None:
            outcome = "unjudged"
        elif not check.success:
            return "failure"
    return outcome


def ruling_on(attempt: Attempt, evaluator: str, validators: Sequence[str] = ()) -> Ruling:
    """`outcome_of`, with its reason."""
    verdict = attempt.verdicts.get(evaluator, _NOT_ASKED)
    if _denies(verdict) or not attempt.counts:
        return _FAILURE
    outcome = outcome_of(attempt, evaluator, validators)
    checks = {name: attempt.verdicts.get(name, _NOT_ASKED) for name in validators}
    if verdict.success is None:
        reason = verdict.reason
    elif outcome == "failure":
        rejecting = " and ".join(name for name, check in checks.items() if _denies(check))
        reason = f"{evaluator} saw a success, which {rejecting} rejected"
    elif outcome == "unjudged":
        silent = next(name for name, check in checks.items() if check.success is None)
        reason = f"{silent} could not validate the success: {checks[silent].reason}"
    else:
        reason = f"{evaluator}: {verdict.reason}"
    return Ruling(outcome, f"turn {attempt.turn}: {reason}")


def _denies(verdict: Verdict) -> bool:
    return verdict.success is not None and not verdict.success


def weightiest(rulings: Iterable[Ruling]) -> Ruling:
    """The ruling that decides an episode, among those of its parts. On a tie, a mendable or an explained one wins."""
    return min(rulings, key=lambda each: (PRECEDENCE.index(each.outcome), not each.mendable, not each.reason))


def outcome_under(record: EpisodeRecord, evaluator: str, validators: Sequence[str] = ()) -> Outcome:
    """The outcome that an ended episode would have had under these judges, from the verdicts that it holds."""
    # Most attempts are plain failures, which add nothing here. A report asks this of every episode, for each judge.
    others = [each for each in record.attempts if each.verdicts.get(evaluator, _NOT_ASKED).success is not False]
    outcomes = {outcome_of(attempt, evaluator, validators) for attempt in others}
    # In an episode whose outcome is an error, a verdict is missing because the judge's call failed.
    is_error = record.ended_in_error or (record.outcome == "error" and "unjudged" in outcomes)
    outcomes.add("error" if is_error else "failure")
    return min(outcomes, key=PRECEDENCE.index)
