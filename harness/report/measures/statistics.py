"""Means and paired differences, where the episodes of one goal are not independent. Intervals are at 95%."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

import numpy as np

Clusters = Sequence[Sequence[float]]
"""The values of each goal."""
MOST_GOALS = 1_000_000
_RESAMPLES = 10_000
_RESAMPLES_AT_ONCE = 500


def mean_interval(clusters: Clusters) -> tuple[float, float] | None:
    """Student's t on the cluster-robust standard error."""
    from scipy import stats

    if (goals := len(clusters)) < 2:
        return None
    count, mean = sum(map(len, clusters)), fmean(value for own in clusters for value in own)
    error = math.sqrt(goals / (goals - 1) * sum((sum(own) - mean * len(own)) ** 2 for own in clusters)) / count
    reach = float(stats.t.ppf(0.975, goals - 1)) * error
    return mean - reach, mean + reach


def binomial_interval(rate: Any, trials: Any, missed: float = 1.0) -> tuple[Any, Any]:
    """Clopper and Pearson's, for counts that need not be whole. The arguments may be arrays.

    Each end allows for one more trial that pulls towards it, or for the part of a trial that `missed` gives.
    """
    from scipy import special

    def highest(share: Any) -> Any:
        towards, against = share * trials + missed, (1 - share) * trials + 1 - missed
        return np.where(share < 1 - 1e-9, special.betaincinv(towards, against, 0.975), 1)

    return 1 - highest(1 - rate), highest(rate)


def exact_p(differences: Clusters) -> float:
    """For differences of -1, 0 and 1: how often the total is as far from 0 if each goal's sign is a coin's toss.

    With one pair a goal, that is McNemar's exact test.
    """
    return sign_flip_p(Counter(round(sum(own)) for own in differences))


def sign_flip_p(totals: Counter[int]) -> float:
    """`exact_p`, from the number of goals that have each total."""
    chances: Any = np.ones(1)
    for size in sorted({abs(total) for total in totals if total}):
        goals = totals[size] + totals[-size]
        step = np.zeros(size * goals + 1)
        step[::size] = _chances_of_heads(goals)
        chances = np.convolve(chances, step)
    rarer = min(sum(max(0, sign * total) * goals for total, goals in totals.items()) for sign in (1, -1))
    return min(1.0, 2 * float(chances[: rarer + 1].sum()))


@lru_cache(maxsize=1024)
def _chances_of_heads(tosses: int) -> Any:
    from scipy import stats

    return stats.binom.pmf(np.arange(tosses + 1), tosses, 0.5)


def t_test_p(differences: Clusters) -> float | None:
    """The two-sided paired t-test, on each goal's mean."""
    from scipy import stats

    means = [fmean(own) for own in differences]
    if len(means) < 2:
        return None
    if np.ptp(means) < 1e-12:
        # With no spread, t is infinite. What is left is the chance that all goals have one sign.
        return 1.0 if abs(means[0]) < 1e-12 else 2.0 ** (1 - len(means))
    return float(stats.ttest_1samp(means, 0).pvalue)


def bootstrap_interval(differences: Clusters, *, is_binary: bool) -> tuple[float, float]:
    """Percentiles of the mean over resampled goals.

    So that the interval has width even when all goals agree, binary outcomes get half a goal added that favours each
    side, as in Agresti and Min's interval.
    """
    kinds: dict[tuple[float, float], float] = dict(Counter((sum(own), float(len(own))) for own in differences))
    size = fmean(map(len, differences))
    for total in (-size, size) if is_binary else ():
        kinds[total, size] = kinds.get((total, size), 0) + 0.5
    ordered = sorted(kinds)
    weights, rng = np.array([kinds[kind] for kind in ordered]), np.random.default_rng(0)
    totals, sizes = np.concatenate(
        [
            rng.multinomial(len(differences), weights / weights.sum(), _RESAMPLES_AT_ONCE) @ np.array(ordered)
            for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE)
        ]
    ).T
    low, high = np.quantile(totals / sizes, [0.025, 0.975]).tolist()
    mean = fmean(value for own in differences for value in own)
    return min(low, mean), max(high, mean)


def holm(values: Sequence[float | None]) -> list[float | None]:
    """Each p-value, corrected for all the tests that were made."""
    ordered = sorted((p, at) for at, p in enumerate(values) if p is not None)
    corrected: list[float | None] = [None] * len(values)
    highest = 0.0
    for rank, (p, at) in enumerate(ordered):
        corrected[at] = highest = max(highest, min(1.0, p * (len(ordered) - rank)))
    return corrected


def fewest_goals(is_enough: Callable[[int], bool], least: int = 1) -> int | None:
    """The number of goals that is enough, rounded up to two digits. It is None beyond `MOST_GOALS`."""
    needed = bisect_left(range(MOST_GOALS + 1), True, lo=min(least, MOST_GOALS), key=is_enough)
    step: int = 10 ** max(0, len(str(needed)) - 2)
    return step * math.ceil(needed / step) if needed <= MOST_GOALS else None
