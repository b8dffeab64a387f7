"""A true rate, or a difference of two, from a judge's verdicts on all episodes and labels on some.

A stratum is the episodes of one cell that have one verdict. Its labels give its share of true successes, and no
stratum borrows from another, so the judge may err differently in each. This is stratified prediction-powered inference.

The usual normal interval has no width where every label agrees with the judge. Here each end allows for a goal that
the sample missed and that pulls towards that end, as Clopper and Pearson's interval does, and follows the skew.
A rate's interval also stays within the binomial one of its labels, so a poor judge costs almost nothing.

Every array may have leading axes, with one sample in each place, so that a simulation estimates many at once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness.report.measures.statistics import binomial_interval

_TAIL = 0.025
# Clopper and Pearson allow for one whole goal. With less than this, a binomial rate is not always covered at 93%.
_MISSED_AT_MOST = 0.85
# These were chosen with benchmarks/corrected.py.
_MISSED_AT_LEAST = 0.45  # where the sample's own spread is much larger than one goal
_SHRINKAGE_OF_RATE, _SHRINKAGE_OF_DIFFERENCE = 1.0, 1.9
_TINY = 1e-18


@dataclass(frozen=True)
class Strata:
    """`episodes`, `labelled` and `confirmed` are counts by stratum and goal. Judged successes are the odd strata.

    `signs` is -1 for a stratum that is subtracted. `sizes` has each goal's episodes, or pairs for a difference, with
    those whose outcome is certain. `certain` has what those add to the total.
    """

    episodes: Any
    labelled: Any
    confirmed: Any
    signs: Any
    sizes: Any
    certain: Any = 0.0
    is_difference: bool = False

    @staticmethod
    def counted(goals: Any, strata: Any, labels: Any, shape: tuple[int, int]) -> tuple[Any, Any, Any]:
        """The three counts, from each episode's goal, stratum and label. NaN is no label, and -1 is no stratum."""
        leading, places = labels.shape[:-1], shape[0] * shape[1]
        samples = np.arange(np.prod(leading, dtype=int)).reshape(*leading, 1)
        at = samples * places + strata * shape[1] + goals
        episodes, labelled, confirmed = (
            np.bincount(at[is_counted & (strata >= 0)], minlength=samples.size * places)
            .reshape(*leading, *shape)
            .astype(float)
            for is_counted in (np.ones(labels.shape, bool), labels >= 0, labels == 1)
        )
        return episodes, labelled, confirmed

    @property
    def value(self) -> Any:
        """A stratum with no label counts as the judge has it."""
        return self._total(np.where(self._labels > 0, self._shares, np.arange(len(self.signs)) % 2))

    def interval(self) -> tuple[Any, Any]:
        from scipy import stats

        low, high = (side * stats.pearson3.isf(_TAIL, *self._towards(side)) for side in (-1, 1))
        if not self.is_difference:
            # However the judge errs, the variance is at most a binomial one with every goal as heavy as the heaviest.
            rates = np.clip([self._total(self._shares_towards(side)) for side in (-1, 1)], 0, 1)
            (least, _), (_, most) = binomial_interval(rates, 1 / self._heaviest, _MISSED_AT_MOST)
            low, high = np.maximum(low, least), np.minimum(high, most)
        return np.clip(low, -1 if self.is_difference else 0, self.value) + 0.0, np.clip(high, self.value, 1)  # not -0

    def p(self) -> Any:
        """Two-sided, for a difference of 0. It is below 0.05 just where the interval leaves out 0."""
        from scipy import stats

        return np.minimum(1, 2 * np.minimum(*(stats.pearson3.sf(0, *self._towards(side)) for side in (-1, 1))))

    @cached_property
    def _labels(self) -> Any:
        return self.labelled.sum(-1)

    @cached_property
    def _shares(self) -> Any:
        return self.confirmed.sum(-1) / np.maximum(self._labels, 1)

    @cached_property
    def _weights(self) -> Any:
        return self.signs * self.episodes.sum(-1) / self.sizes.sum()

    @cached_property
    def _per_label(self) -> Any:
        return self._weights / np.maximum(self._labels, 1)

    def _total(self, shares: Any) -> Any:
        return (self._weights * shares).sum(-1) + np.sum(self.certain) / self.sizes.sum()

    @cached_property
    def _pull_of_labels(self) -> Any:
        """How far each goal's labels move the estimate."""
        goals = (self.labelled > 0).sum(-1)
        # One goal shows no spread within its stratum, so it is set against all the labels.
        overall = self.confirmed.sum((-2, -1)) / np.maximum(self._labels.sum(-1), 1)
        centres = np.where(goals > 1, self._shares, overall[..., None])
        scale = self._per_label * np.sqrt(goals / np.maximum(goals - 1, 1))
        return _by_goal(scale, self.confirmed) - _by_goal(scale * centres, self.labelled)

    @cached_property
    def _heaviest(self) -> Any:
        """The largest share of a rate that rests on one goal."""
        of_sides = (_by_goal(np.maximum(sign * self._per_label, 0), self.labelled).max(-1) for sign in (-1, 1))
        return np.maximum(np.maximum(*of_sides), self.sizes.max() / self.sizes.sum())

    def _shares_towards(self, side: int) -> Any:
        """A stratum with no label is taken to lie wholly on this side."""
        return np.where(self._labels > 0, self._shares, side * self.signs > 0)

    def _towards(self, side: int) -> tuple[Any, Any, Any]:
        """The skew, mean and deviation of `side` times the estimate, from which that end of the interval is read."""
        extremes, size = (side * self.signs > 0).astype(float), self.sizes.sum()
        shares = self._shares_towards(side)
        total = self._total(shares)
        of_verdicts = _by_goal(self.signs * shares, self.episodes) + self.certain - total[..., None] * self.sizes
        of_verdicts = side * of_verdicts / size
        pulls = of_verdicts + side * self._pull_of_labels

        # The missed goal is like one of ours, but with every outcome on this side.
        limit = 1 if side > 0 or self.is_difference else 0
        of_labelled = _by_goal(np.abs(self._per_label * (extremes - shares)), self.labelled)
        of_labelled = (of_labelled + of_verdicts).max(-1)
        missed = np.maximum(np.minimum(of_labelled, self._heaviest), (limit - side * total) * self.sizes.max() / size)
        # A rate is bounded, so where it rests on few goals its spread is less than these sums suggest.
        shrink = 1 / (1 + (_SHRINKAGE_OF_DIFFERENCE if self.is_difference else _SHRINKAGE_OF_RATE) * self._heaviest)
        squares = pulls * pulls
        spread = squares.sum(-1) + _TINY
        count = _MISSED_AT_LEAST + (_MISSED_AT_MOST - _MISSED_AT_LEAST) * missed**2 / (missed**2 + spread)
        variance = spread + count * missed**2
        skew = 2 * ((squares * pulls).sum(-1) + count * missed**3) / variance**1.5
        return skew, side * total + shrink * count * missed, shrink * np.sqrt(variance)


def _by_goal(factors: Any, counts: Any) -> Any:
    return (factors[..., None, :] @ counts)[..., 0, :]
