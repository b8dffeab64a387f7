"""Whether one side's rate is shown to exceed the other's by less than a margin, and if not, why."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.common.errors import InputError, counted
from harness.report.measures.score_interval import Tally
from harness.report.measures.statistics import MOST_GOALS

Pair = tuple[Hashable, float | None, float | None]
"""A goal, and the baseline's and the candidate's episodes of it: 1 for a success, 0 for a failure, or None."""


def checked_margin(margin: object) -> float:
    if isinstance(margin, bool) or not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise InputError(
            f"gate: the margin is a difference of rates, from 0 to below 1, not {margin!r}; 0.05 is five points"
        )
    return float(margin)


def worst_difference(baseline: float | None, candidate: float | None) -> float:
    return (1 if candidate is None else candidate) - (0 if baseline is None else baseline)


def _best_difference(baseline: float | None, candidate: float | None) -> float:
    return -worst_difference(candidate, baseline)


def _tally(pairs: Sequence[Pair], difference: Callable[[float | None, float | None], float]) -> Tally:
    by_goal: dict[Hashable, list[float]] = {}
    for goal, baseline, candidate in pairs:
        by_goal.setdefault(goal, []).append(difference(baseline, candidate))
    return Tally.of(list(by_goal.values()))


@dataclass(frozen=True)
class Ruling:
    verdict: str
    reason: str
    goals_needed: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {"passed": self.verdict == "pass", **vars(self)}


def check(pairs: Sequence[Pair], margin: float) -> dict[str, Any]:
    """The interval runs from its low end in the candidate's best case to its high end in the worst."""
    worst, best = _tally(pairs, worst_difference), _tally(pairs, _best_difference)
    low, high = best.end(-1), worst.end(1)
    undecided = sum(None in pair[1:] for pair in pairs)
    if worst.lies_below(margin):
        ruling = Ruling("pass", "the interval lies below the margin")
    elif low > 0:
        extent = "by more than the margin" if low > margin else "and perhaps by more than the margin"
        ruling = Ruling("worse", f"it is shown to be worse, {extent}")
    elif undecided and (best.lies_below(margin) or worst.mean >= margin > best.mean):
        reason = f"too few goals are decided to tell: an episode is undecided, pending or missing in {undecided:,}"
        ruling = Ruling("undecided", f"{reason} of {counted(len(pairs), 'pair')}, which counts against passing")
    else:
        ruling = _too_few(worst, best, margin)
    possible = {"difference_min": float(best.mean), "difference_max": float(worst.mean)}
    return {"low": low, "high": high, **possible, "undecided": undecided, **ruling.to_json()}


def _too_few(worst: Tally, best: Tally, margin: float) -> Ruling:
    could_pass = worst.mean < margin
    needed = worst.goals_to_reject(margin) if could_pass else best.goals_to_reject(0) if best.mean > 0 else None
    reason = f"the goals are too few to tell: there {'is' if worst.goals == 1 else 'are'} {worst.goals:,}"
    if needed is None:
        return Ruling("too-few-goals", f"{reason}, and even {MOST_GOALS:,} with these results would not be enough")
    effect = "pass" if could_pass else "show it to be worse"
    return Ruling("too-few-goals", f"{reason}, and about {needed:,} with these results would {effect}", needed)
