"""`success@K`: the chance that at least one of K seeds succeeds on a goal, averaged over the goals."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from statistics import fmean
from typing import Any

from harness.experiment.arrangement import require_seeds, seeds_asked
from harness.report.measures.rates import design_effect, wilson
from harness.report.measures.repeats import Repeat
from harness.report.measures.statistics import binomial_interval

_MOST_STEPS = 20


def chance_of_any(successes: int, seeds: int, k: int) -> Fraction:
    """The share of all choices of `k` seeds that hold a success, which is the unbiased estimator."""
    return 1 - Fraction(math.comb(seeds - successes, k), math.comb(seeds, k))


@dataclass(frozen=True)
class GoalSeeds:
    """The outcomes of one goal's seeds in one setting."""

    outcomes: Counter[str]
    k: int

    @property
    def seeds(self) -> int:
        return self.outcomes.total()

    @property
    def decided(self) -> int:
        return self.outcomes["success"] + self.outcomes["failure"]

    @cached_property
    def value(self) -> Fraction | None:
        """The goal's estimate, or None with fewer than `k` decided seeds.

        That holds even if one seed succeeded. Counting such goals only when they have a success would bias the rate.
        """
        return chance_of_any(self.outcomes["success"], self.decided, self.k) if self.decided >= self.k else None

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The value if every undecided and pending seed failed, and if every one succeeded."""
        least, most = self.outcomes["success"], self.seeds - self.outcomes["failure"]
        return float(chance_of_any(least, self.seeds, self.k)), float(chance_of_any(most, self.seeds, self.k))


def by_goal(rows: Sequence[tuple[Repeat, ...]]) -> list[tuple[str, list[GoalSeeds]]]:
    """Each row is one repeat, or a pair. Other pooled axes stay apart, so K counts seeds alone.

    A side with another rate, as under `against`, gets each goal's share of successes.
    """
    settings: dict[Hashable, list[tuple[Repeat, ...]]] = {}
    for row in rows:
        labels = tuple(label for each in row for axis, label in each.cell.axes.items() if axis != "seed")
        settings.setdefault((labels, *(each.run.path for each in row)), []).append(row)
    found = []
    for own in settings.values():
        for repeat in own[0]:
            require_seeds(repeat.measure, len(own))
        sides = [(side, seeds_asked(side[0].measure) or 1) for side in zip(*own, strict=True)]
        for goal in own[0][0].values:
            if all(goal in each.values for row in own for each in row):
                found.append((goal, [GoalSeeds(Counter(each.values[goal] for each in side), k) for side, k in sides]))
    return found


def estimate(goals: Sequence[tuple[Hashable, GoalSeeds]]) -> dict[str, Any]:
    """From each goal with its cluster. The interval is Clopper and Pearson's, with each goal as one trial.

    A goal's estimate varies no more than one trial does. Estimating how much less made the interval too narrow, since
    the estimates crowd near 1. Only success@1, which is the ASR, has the ASR's interval.
    """
    known = [
        (cluster, float(own.value), own.decided if own.k == 1 else 1) for cluster, own in goals if own.value is not None
    ]
    value = low = high = None
    if known:
        value, size = fmean(each for _, each, _ in known), fmean(each for *_, each in known)
        clusters: dict[Hashable, tuple[float, float]] = {}
        for cluster, chance, _ in known:
            successes, trials = clusters.get(cluster, (0.0, 0.0))
            clusters[cluster] = successes + chance * size, trials + size
        trials = len(known) * size / design_effect(clusters)
        is_asr = goals[0][1].k == 1
        low, high = wilson(value * trials, trials) if is_asr else map(float, binomial_interval(value, trials))
    bounds = [own.bounds for _, own in goals]
    least, most = (fmean(ends) for ends in zip(*bounds, strict=True)) if goals else (None, None)
    decided = sum(own.decided for _, own in goals)
    counts = {"decided": decided, "undecided": sum(own.seeds for _, own in goals) - decided, "goals": len(known)}
    return {"value": value, "low": low, "high": high, "value_min": least, "value_max": most, **counts}


def in_steps(clusters: Sequence[Iterable[Fraction | float]]) -> list[list[float]]:
    """Writes each fraction as that many differences of 1 or -1 among zeros, which is what the exact test takes.

    Fractions that are too fine are rounded away from 0. The test stays exact, since that treats both signs alike.
    """
    fractions = [[Fraction(each) for each in own] for own in clusters]
    steps = min(_MOST_STEPS, math.lcm(*(each.denominator for own in fractions for each in own)))
    return [
        [math.copysign(step < abs(each) * steps, each) for each in own for step in range(steps)] for own in fractions
    ]
