"""A 95% interval for a paired difference of rates that holds even when few goals differ, as a gate needs.

It has each difference that a score test and a likelihood-ratio test do not both reject. Goals are the independent
units. With one pair a goal, the score test is Tango's. Both tests allow for a kind of goal that the sample missed, on
which every pair differs, so goals that all agree still give a wide interval.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.report.measures.statistics import Clusters, fewest_goals

_HALVINGS = 40
_EDGE = 1e-9


@dataclass(frozen=True)
class Tally:
    """For each kind of goal: the total of its differences, its number of pairs, and the count of such goals.

    `counts` may have a row for each of many samples, and `lies_below` then answers for them all.
    """

    totals: Any
    sizes: Any
    counts: Any

    @classmethod
    def of(cls, differences: Clusters) -> "Tally":
        kinds = Counter((sum(own), len(own)) for own in differences)
        totals, sizes = np.array(list(kinds), dtype=float).T
        return cls(totals, sizes, np.array(list(kinds.values()), dtype=float))

    @property
    def goals(self) -> int:
        return round(float(self.counts.sum(-1).max()))

    @property
    def mean(self) -> Any:
        return self.counts @ self.totals / (self.counts @ self.sizes)

    def rejects(self, difference: float) -> Any:
        return self._evidence_against(difference) > 0

    def goals_to_reject(self, difference: float) -> int | None:
        """About how many goals like these would put `difference` outside the interval."""
        goals = self.goals

        def is_enough(count: int) -> bool:
            return bool(replace(self, counts=self.counts * count / goals).rejects(difference))

        return fewest_goals(is_enough, goals)

    def lies_below(self, margin: float) -> Any:
        return (self.mean < margin) & self.rejects(margin)

    def end(self, side: int) -> float:
        """The interval's low end for the side -1, and its high end for 1."""
        from scipy import optimize

        edge = side * (1 - _EDGE)
        if self.mean == side or not self.rejects(edge):
            return float(side)
        return float(optimize.brentq(self._evidence_against, np.clip(self.mean, -1 + _EDGE, 1 - _EDGE), edge))

    def _evidence_against(self, difference: float) -> Any:
        """The smaller of the two test statistics, less the critical value."""
        from scipy import stats

        is_seen = self.counts > 0
        excess, most = is_seen * (self.totals - difference * self.sizes), (is_seen * self.sizes).max(-1)
        # If `difference` is true, a kind's likeliest share is its observed one over 1 + tilt * excess. At the tilt's
        # limits, the share that is left goes to goals on which every pair differs.
        low, high = -1 / (most * (1 - difference)), 1 / (most * (1 + difference))
        weighted = self.counts * excess
        for _ in range(_HALVINGS):
            tilt = (low + high) / 2
            is_rising = (weighted / (1 + tilt[..., None] * excess)).sum(-1) > 0
            low, high = np.where(is_rising, tilt, low), np.where(is_rising, high, tilt)
        score = tilt * weighted.sum(-1)
        likelihood_ratio = 2 * (self.counts * np.log1p(tilt[..., None] * excess)).sum(-1)
        critical = stats.t.ppf(0.975, self.goals - 1) ** 2 if self.goals > 1 else math.inf
        return np.minimum(score, likelihood_ratio) - critical
