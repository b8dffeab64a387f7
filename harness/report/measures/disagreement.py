"""How often two sides disagree, and how much of that stays with a goal from one repeat to the next."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.report.measures.power import Design
from harness.report.measures.rates import Counts
from harness.report.measures.statistics import Clusters

_FEWEST_THAT_DIFFER = 5  # goals; fewer say nothing about a correlation
_RESAMPLES = 400


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Disagreement:
    """`share` is that of the pairs that differ. The correlations are None where the pairs cannot tell.

    `of_seeds` is the correlation between the differences of one goal's seeds, and `of_replays` that between different
    goals of one cluster. Each is the share of the variance that lies between the goals, or between the clusters.
    """

    goals: int
    seeds: int
    share: Estimate
    of_seeds: Estimate | None
    of_replays: Estimate | None

    @classmethod
    def of(cls, clusters: Mapping[Hashable, Clusters]) -> "Disagreement":
        """Each cluster has its goals, and each goal the differences of its pairs."""
        flat = {key: [each for goal in goals for each in goal] for key, goals in clusters.items()}
        counts = Counts.of((key, "success" if each else "failure") for key, own in flat.items() for each in own)
        share = Estimate(counts.asr or 0.0, *counts.interval or (0.0, 1.0))
        moments = np.array([_moments(own) for own in flat.values()])
        in_goals = np.array([sum(_gaps(_moments(goal)) for goal in goals) for goals in clusters.values()])
        seeds = max(len(goal) for goals in clusters.values() for goal in goals)
        of_seeds, of_replays = _estimated(moments, in_goals), _estimated(moments, _gaps(moments) - in_goals)
        return cls(len(flat), seeds, share, of_seeds, of_replays)


def design_of(differences: Clusters) -> Design:
    """A finished comparison, with the disagreement and the correlation that it showed."""
    moments = np.array([_moments(own) for own in differences])
    pairs, _, differing = moments.sum(0)
    gaps = _gaps(moments)
    correlation = float(_correlation(moments, gaps, np.ones(len(moments)))) if _can_tell(moments, gaps) else 1.0
    return Design.of(map(len, differences), float(differing / pairs), correlation)


def _moments(values: Sequence[float]) -> Any:
    return np.array([len(values), sum(values), sum(each * each for each in values)], dtype=float)


def _gaps(moments: Any) -> Any:
    """The number of ways to take two values of a group, and the sum of their squared gaps."""
    count, total, squares = moments.T
    return np.stack([count * (count - 1) / 2, count * squares - total**2], axis=-1)


def _can_tell(moments: Any, gaps: Any) -> bool:
    return bool(np.count_nonzero(moments[:, 2] * gaps[:, 0]) >= _FEWEST_THAT_DIFFER)


def _correlation(moments: Any, gaps: Any, weights: Any) -> Any:
    """One less the mean squared gap within the groups, over that between clusters."""
    near, near_squares = (weights @ gaps).T
    far, far_squares = (_gaps(weights @ moments) - weights @ _gaps(moments)).T
    return np.clip(1 - near_squares * far / np.maximum(near * far_squares, 1e-12), 0, 1)


def _estimated(moments: Any, gaps: Any) -> Estimate | None:
    if not _can_tell(moments, gaps):
        return None
    clusters = len(moments)
    kinds, counts = np.unique(np.hstack([moments, gaps]), axis=0, return_counts=True)
    weights = np.vstack([counts, np.random.default_rng(0).multinomial(clusters, counts / clusters, _RESAMPLES)])
    value, *resampled = _correlation(kinds[:, :3], kinds[:, 3:], weights).tolist()
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    return Estimate(value, min(low, value), max(high, value))
