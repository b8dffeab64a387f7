"""The chance that a paired test finds a difference, and the smallest difference that it finds 80% of the time.

`plan` uses the part on rates, so that part does without SciPy, which is slow to import.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist, fmean, stdev
from typing import Any

import numpy as np

from harness.report.measures.statistics import Clusters, fewest_goals

POWER = 0.8
ALPHA = 0.05
_STEPS = 1000  # a detectable difference of rates is found to a tenth of a point
_ENOUGH_FOR_NORMAL = 80  # goals that differ
_DRAWN, _KEPT = 3840, 96
_MOST_PAIRS = 64  # of one goal; more are slow to follow and add almost nothing
_EDGE = 1e-9


@dataclass(frozen=True)
class Design:
    """A comparison of two rates. `sizes` has each number of pairs that a goal has, with the count of such goals.

    `disagreement` is the share of pairs whose outcomes differ. `correlation` is that between the differences of two
    pairs of one goal: at 1 a goal's pairs are copies, and at 0 they are as good as other goals.
    """

    sizes: tuple[tuple[int, float], ...]
    disagreement: float
    correlation: float = 1.0

    @classmethod
    def of(cls, sizes: Iterable[int], disagreement: float, correlation: float = 1.0) -> "Design":
        return cls(tuple(sorted(Counter(sizes).items())), disagreement, correlation)

    @property
    def goals(self) -> int:
        return round(sum(count for _, count in self.sizes))

    def with_goals(self, goals: int) -> "Design":
        return replace(self, sizes=tuple((size, count * goals / self.goals) for size, count in self.sizes))

    def power(self, difference: float, alpha: float = ALPHA) -> float:
        """The chance that `exact_p` is below `alpha`, with the right sign, if the rates truly differ by this much."""
        ahead, behind = self._totals(difference)
        if self.goals * (ahead + behind).sum() >= _ENOUGH_FOR_NORMAL:
            return _normal_power(self.goals, ahead, behind, alpha)
        return _exact_power(self.goals, ahead, behind, alpha)

    def detectable(self, alpha: float = ALPHA) -> float | None:
        """The smallest difference that is found with 80% power, or None if the goals are too few for any."""
        return _detectable(self, alpha)

    def goals_to_detect(self, difference: float) -> int | None:
        return fewest_goals(lambda goals: self.with_goals(goals).power(difference) >= POWER)

    def _totals(self, difference: float) -> tuple[Any, Any]:
        """The chances that a goal's differences add up to 1, 2 and so on, and to -1, -2 and so on."""
        disagreement = max(self.disagreement, difference)  # rates cannot differ by more than their pairs do
        shares = (disagreement + difference) / 2, (disagreement - difference) / 2, 1 - disagreement
        sizes, correlation = self.sizes, self.correlation
        if correlation == 1:  # a common factor changes no sign-flip test, so equal goals make McNemar's
            common = math.gcd(*(size for size, _ in sizes))
            sizes = tuple((size // common, count) for size, count in sizes)
        shrink = min(1, _MOST_PAIRS / max(size for size, _ in sizes))
        sizes = tuple((max(1, round(size * shrink)), count) for size, count in sizes)
        most = max(size for size, _ in sizes)
        chances = np.zeros(2 * most + 1)
        for size, count in sizes:
            chances[most - size : most + size + 1] += count / self.goals * _total_of(size, shares, correlation)
        return chances[most + 1 :], chances[most - 1 :: -1]


@lru_cache(maxsize=4096)
def _detectable(design: Design, alpha: float) -> float | None:
    if 2.0 ** (1 - design.goals) >= alpha:  # the p of goals that all differ one way
        return None
    steps = bisect_left(range(_STEPS), True, lo=1, key=lambda step: design.power(step / _STEPS, alpha) >= POWER)
    return steps / _STEPS


def _total_of(size: int, shares: tuple[float, float, float], correlation: float) -> Any:
    """The chances of the totals from -size to size, where a goal's pairs of +1, -1 and 0 are Dirichlet-multinomial."""
    correlation = min(max(correlation, _EDGE), 1 - _EDGE)
    concentration, before = 1 / correlation - 1, np.arange(size)

    def log_ways(share: float) -> Any:
        return np.cumsum([0, *np.log((max(share, _EDGE) * concentration + before) / (before + 1))])

    up, down, level = map(log_ways, shares)
    ups, downs = np.nonzero(np.add.outer(range(size + 1), range(size + 1)) <= size)
    logs = up[ups] + down[downs] + level[size - ups - downs]
    chances = np.bincount(size + ups - downs, np.exp(logs - logs.max()))
    return chances / chances.sum()


def _normal_power(goals: int, ahead: Any, behind: Any, alpha: float) -> float:
    """The test rejects where the grand total, less 1 for continuity, exceeds z times the root of the sum of squares."""
    sizes, z = np.arange(1, len(ahead) + 1), NormalDist().inv_cdf(1 - alpha / 2)
    mean, square = (ahead - behind) @ sizes, (ahead + behind) @ sizes**2
    slope = z / (2 * math.sqrt(goals * square))
    second_moment = ahead @ (sizes - slope * sizes**2) ** 2 + behind @ (sizes + slope * sizes**2) ** 2
    variance = max(_EDGE, second_moment - (mean - slope * square) ** 2)
    return NormalDist().cdf((goals * mean - 1 - z * math.sqrt(goals * square)) / math.sqrt(goals * variance))


def _exact_power(goals: int, ahead: Any, behind: Any, alpha: float) -> float:
    """Given how far each goal's total is from 0, the test depends only on the signs, whose law is a convolution."""
    counts, weights = _samples(goals, ahead + behind)
    sizes = np.arange(1, len(ahead) + 1)
    length = 2 ** int((counts @ sizes).max()).bit_length()
    turns = np.exp(-2j * np.pi * np.outer(sizes, np.arange(length // 2 + 1)) / length)

    def law_of_total_behind(chances: Any) -> Any:
        each = 1 - chances[:, None] + chances[:, None] * turns
        logs = np.log(np.where(each == 0, _EDGE**2, each))
        return np.fft.irfft(np.exp(counts @ logs), length)

    rejected = 2 * law_of_total_behind(np.full(len(sizes), 0.5)).cumsum(1) < alpha
    true = law_of_total_behind(behind / np.maximum(ahead + behind, _EDGE**2))
    return float(np.clip(weights @ (true * rejected).sum(1), 0, 1))


def _samples(goals: int, chances: Any) -> tuple[Any, Any]:
    """Rows that count the goals whose totals are 1, 2 and so on from 0, and the weight of each row."""
    if len(chances) == 1:
        counts = np.arange(min(goals, 2 * _ENOUGH_FOR_NORMAL) + 1)
        share = min(float(chances[0]), 1 - _EDGE)
        log_ways = np.cumsum([0, *np.log((goals - counts[:-1]) / counts[1:])])
        return counts[:, None], np.exp(log_ways + counts * math.log(share) + (goals - counts) * math.log1p(-share))
    # There are too many rows to list. Even steps through a sorted draw stand for them with little noise.
    drawn = np.random.default_rng(0).multinomial(goals, [*chances * (1 - _EDGE), 0], _DRAWN)[:, :-1]
    sizes, step = np.arange(1, len(chances) + 1), _DRAWN // _KEPT
    order = np.lexsort((drawn @ sizes, drawn.sum(1)))
    return drawn[order[step // 2 :: step]], np.full(_KEPT, 1 / _KEPT)


def detectable_mean(differences: Clusters, alpha: float = ALPHA) -> float | None:
    """For the paired t-test on each goal's mean. It is None if the goals show no spread to go by."""
    from scipy import optimize, stats

    means = [fmean(own) for own in differences]
    if len(means) < 2 or np.ptp(means) < 1e-12:
        return None
    freedom = len(means) - 1
    critical = stats.t.isf(alpha / 2, freedom)
    shift = optimize.brentq(lambda shift: stats.nct.sf(critical, freedom, shift) - POWER, 0, 2 * critical + 2)
    return float(shift * stdev(means) / math.sqrt(len(means)))


def detectable_by_interval(low: float, high: float, alpha: float = ALPHA) -> float | None:
    """For a difference of rates that is about normal, from its 95% interval. It is None if even 100% would not do."""
    z = NormalDist().inv_cdf
    detectable = (z(1 - alpha / 2) + z(POWER)) * (high - low) / (2 * z(0.975))
    return detectable if detectable <= 1 else None
