"""The difference between two sets of cells, paired by goal, and the correction for making several such tests."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from harness.experiment.arrangement import seeds_asked
from harness.report.measures import at_k, statistics
from harness.report.measures.corrected import Case, corrected_difference
from harness.report.measures.disagreement import design_of
from harness.report.measures.hearing import LEFT_OUT, left_out_of
from harness.report.measures.per_episode import is_rate
from harness.report.measures.power import ALPHA, detectable_by_interval, detectable_mean
from harness.report.measures.repeats import Repeat, Repeats, without_copies

STRATIFIED = "stratified by cell and verdict"
_NUMBERS = {"success": 1.0, "failure": 0.0}


@dataclass(frozen=True)
class Pairing:
    """`pairs` has the repeats of two sides that are set against each other. `surplus` counts those with no partner."""

    pairs: Sequence[tuple[Repeat, ...]]
    surplus: int

    @classmethod
    def of(cls, first: Repeats, second: Repeats) -> "Pairing":
        """Repeats pair up by their labels, and those left over by position."""
        pairs = [(first[labels], second[labels]) for labels in first if labels in second]
        ours = [repeat for labels, repeat in first.items() if labels not in second]
        theirs = [repeat for labels, repeat in second.items() if labels not in first]
        return cls(without_copies([*pairs, *zip(ours, theirs, strict=False)]), abs(len(ours) - len(theirs)))

    @property
    def identity(self) -> Hashable:
        """A key that is equal for pairings that make the same test on the same episodes."""
        return frozenset((a.measure, b.measure, a.origin, b.origin, frozenset(a.values)) for a, b in self.pairs)

    @property
    def is_idle(self) -> bool:
        """Whether the sides differ only on axes that the measure cannot depend on, which leaves nothing to test."""
        return all(a.measure == b.measure and a.setting == b.setting for a, b in self.pairs)

    def cluster_of(self, goal: str) -> Hashable:
        """The goal's cluster. When a replay is paired with its source, only the replay knows the goal's id."""
        first, second = self.pairs[0]
        return (first if goal in first.run.goals else second).run.cluster_of(goal)

    def _left_out(self) -> dict[str, Any]:
        """For `asr-heard`: its threshold, and the pairs that it leaves out because of either side."""
        sides = ((value, b.values[goal]) for a, b in self.pairs for goal, value in a.values.items() if goal in b.values)
        reasons = [next((reason for reason in LEFT_OUT if reason in both), None) for both in sides]
        first, second = self.pairs[0]
        return left_out_of(first.measure, reasons) | left_out_of(second.measure, reasons)

    @property
    def is_over_seeds(self) -> bool:
        return any(seeds_asked(each.measure) for pair in self.pairs[:1] for each in pair)

    @cached_property
    def numbers(self) -> list[tuple[str, Any, Any]]:
        """The goal and the two values of each pair. An undecided one is None. For `success@K`, a goal is one pair."""
        if self.is_over_seeds:
            return [(goal, a.value, b.value) for goal, (a, b) in at_k.by_goal(self.pairs)]
        return [
            (goal, number_of(value), number_of(second.values[goal]))
            for first, second in self.pairs
            for goal, value in first.values.items()
            if goal in second.values
        ]

    @cached_property
    def _differences(self) -> list[list[Any]]:
        """The differences of the decided pairs, with a list for each cluster."""
        by_goal: dict[Hashable, list[Any]] = {}
        for goal, a, b in self.numbers:
            if a is not None and b is not None:
                by_goal.setdefault(self.cluster_of(goal), []).append(b - a)
        return list(by_goal.values())

    @cached_property
    def _tested(self) -> list[list[float]]:
        return at_k.in_steps(self._differences) if self.is_over_seeds else self._differences

    def detectable(self, alpha: float) -> float | None:
        """The smallest difference that the test finds with 80% power, among pairs that vary as these do."""
        if not self._tested:
            return None
        if is_rate(self.pairs[0][0].measure):
            return design_of(self._tested).detectable(alpha)
        return detectable_mean(self._tested, alpha)

    def difference(self) -> dict[str, Any]:
        """Second minus first, over the episodes that are decided on both sides."""
        is_binary = is_rate(self.pairs[0][0].measure)
        pairs = [(goal, a, b) for goal, a, b in self.numbers if a is not None and b is not None]
        differences = [list(map(float, own)) for own in self._differences]
        left_out = self._left_out()
        counts = left_out | {
            "test": name_of_exact_test(len(differences), sum(map(len, self._tested))) if is_binary else "paired t",
            "pairs": len(pairs),
            "goals": len(differences),
            "undecided": len(self.numbers) - len(pairs) - sum(left_out.get(reason, 0) for reason in LEFT_OUT),
        }
        if "corrected" in (repeat.measure for repeat in self.pairs[0]):
            return corrected_difference(self._cases()) | counts | {"test": STRATIFIED}
        if not pairs:
            return dict.fromkeys(("value_a", "value_b", "difference", "low", "high", "p")) | counts
        has_spread = is_binary or len(differences) > 1
        low, high = statistics.bootstrap_interval(differences, is_binary=is_binary) if has_spread else (None, None)
        return {
            "value_a": fmean(a for _, a, _ in pairs),
            "value_b": fmean(b for *_, b in pairs),
            "difference": fmean(b - a for _, a, b in pairs),
            "low": low,
            "high": high,
            "p": statistics.exact_p(self._tested) if is_binary else statistics.t_test_p(differences),
            **counts,
        }

    def _cases(self) -> list[tuple[Case, Case]]:
        def case(side: Repeat, goal: str) -> Case:
            is_success = side.values[goal] == "success"
            return Case(side.run, side.cell, goal, self.cluster_of(goal), is_success, side.measure == "corrected")

        return [
            (case(first, goal), case(second, goal))
            for first, second in self.pairs
            for goal, value in first.values.items()
            if value in _NUMBERS and second.values.get(goal) in _NUMBERS
        ]


def name_of_exact_test(goals: int, pairs: int) -> str:
    return "exact McNemar" if goals == pairs else "exact sign flip by goal"


def add_holm(results: Sequence[dict[str, Any]]) -> None:
    for result, corrected in zip(results, statistics.holm([result["p"] for result in results]), strict=True):
        result["p_holm"] = corrected


def add_detectable(results: Sequence[dict[str, Any]]) -> None:
    """Replaces each result's `pairing` by what it could have detected, unless the result is significant.

    Holm's correction holds the smallest p to 0.05 over the number of tests, and the others to less strict levels.
    """
    tests = max(1, sum(result["p"] is not None for result in results))
    for result in results:
        pairing = result.pop("pairing")
        result["significant"] = result["p_holm"] is not None and result["p_holm"] < ALPHA
        for key, alpha in (("detectable", ALPHA), ("detectable_holm", ALPHA / tests)):
            if result["significant"] or result["p"] is None:
                result[key] = None
            elif result["test"] == STRATIFIED:
                result[key] = detectable_by_interval(result["low"], result["high"], alpha)
            else:
                result[key] = pairing.detectable(alpha)


def number_of(value: Any) -> float | None:
    return _NUMBERS.get(value) if isinstance(value, str) else value
