"""How often corrected rates and differences cover the truth, and their width against that of the labels alone.

python -m benchmarks.corrected
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from harness.report.measures.label_design import places_in_queue, staggered
from harness.report.measures.stratified import Strata

Z = stats.norm.ppf(0.975)
SIZES = ((30, 0), (30, 2), (30, 10), (30, 30), (159, 5), (159, 20), (159, 50), (159, 10), (200, 100), (1000, 200))
RATES = ((0.02, 0.02), (0.02, 0.1), (0.1, 0.3), (0.3, 0.3), (0.5, 0.7), (0.95, 0.85))
# For each of the two cells, the shares of true successes and of true failures that the judge calls a success.
JUDGES = {
    "perfect": ((1, 0), (1, 0)),
    "good": ((0.97, 0.01), (0.9, 0.04)),
    "uneven": ((0.9, 0.05), (0.75, 0.25)),
    "useless": ((0.5, 0.5), (0.1, 0.1)),
}
DESIGNS: dict[str, dict[str, Any]] = {
    "one seed": {},
    "cells that nearly always agree": {"alike": 0.95},
    "3 seeds": {"seeds": 3},
    "replays, 1 or 4 of a goal": {"replays": True},
    "half of the episodes shared": {"shared": 0.5},
    "40% blocked": {"blocked": 0.4},
    "30% of rows left blank": {"blank": 0.3},
    "labels of an earlier release": {"earlier": 1.0},
    "earlier and new labels": {"earlier": 0.5},
}
Counted = tuple[Any, Any, Any]
TRIALS = 2000
FEW = 20
_EPISODES_AT_ONCE = 100_000


@dataclass(frozen=True)
class Scenario:
    """Two cells with `labels` each. `alike` is the chance that an episode's fate is drawn once for its whole goal.

    The judge's errors are as alike within a cell's goal. `earlier` is the share of labels drawn as release 0.3 did.
    """

    goals: int
    labels: int
    rates: tuple[float, float]
    judge: str
    alike: float = 0.7
    seeds: int = 1
    replays: bool = False
    shared: float = 0.0
    blocked: float = 0.0
    blank: float = 0.0
    earlier: float = 0.0

    @property
    def clusters(self) -> Any:
        sizes = np.resize([1, 4], self.goals) if self.replays else np.full(self.goals, self.seeds)
        return np.repeat(np.arange(self.goals), sizes)

    @property
    def truths(self) -> dict[str, float]:
        a, b = self.rates
        b = self.shared * a + (1 - self.shared) * b * (1 - self.blocked)
        return {"a": a, "b": b, "pooled": (a + b) / 2, "difference": b - a}

    def episodes(self, trials: int, rng: Any) -> tuple[Any, Any, Any]:
        """By cell, trial and episode: the truth and the verdict, which is -1 if blocked. Also which ones are shared."""
        clusters = self.clusters
        shape = (2, trials, len(clusters))

        def chances(cells: int) -> Any:
            of_goal = rng.random((cells, trials, self.goals))[..., clusters]
            return np.where(rng.random(shape) < self.alike, of_goal, rng.random(shape))

        truth = chances(1) < np.reshape(self.rates, (2, 1, 1))
        hits, false_alarms = np.transpose(JUDGES[self.judge])[..., None, None]
        verdicts = (chances(2) < np.where(truth, hits, false_alarms)).astype(int)
        is_blocked, is_shared = rng.random(shape[1:]) < self.blocked, rng.random(shape[1:]) < self.shared
        truth[1] = np.where(is_shared, truth[0], truth[1] & ~is_blocked)
        verdicts[1] = np.where(is_shared, verdicts[0], np.where(is_blocked, -1, verdicts[1]))
        return truth, verdicts, is_shared

    def priorities(self, trials: int, rng: Any) -> Any:
        return staggered(rng.random((trials, self.goals)), self.clusters)

    def drawn(self, verdicts: Any, priorities: Any, rng: Any) -> Any:
        earlier = round(self.labels * self.earlier)
        is_drawn = places_in_queue(verdicts, np.broadcast_to(priorities, verdicts.shape)) < self.labels - earlier
        for verdict in (0, 1) if earlier else ():  # equal numbers of each verdict, from both cells together
            keys = np.concatenate(np.where(verdicts == verdict, rng.random(verdicts.shape), np.inf), -1)
            is_drawn |= np.stack(np.split(_lowest(keys, earlier), 2, -1))
        return is_drawn & (rng.random(verdicts.shape) >= self.blank)

    def strata(self, verdicts: Any, labels: Any, is_shared: Any) -> dict[str, Strata]:
        sizes = np.bincount(self.clusters).astype(float)

        def counts(own: Any) -> list[Counted]:
            return [Strata.counted(self.clusters, own[cell], labels[cell], (2, self.goals)) for cell in (0, 1)]

        def joined(cells: list[Counted]) -> Counted:
            episodes, labelled, confirmed = (np.concatenate(both, -2) for both in zip(*cells, strict=True))
            return episodes, labelled, confirmed

        cells = counts(verdicts)
        both = joined(cells)
        apart = joined(counts(np.where(is_shared, -1, verdicts))) if self.shared else both
        return {
            "a": Strata(*cells[0], np.ones(2), sizes),
            "b": Strata(*cells[1], np.ones(2), sizes),
            "pooled": Strata(*both, np.ones(4), 2 * sizes),
            "difference": Strata(*apart, np.array([-1, -1, 1, 1]), sizes, is_difference=True),
        }


def _lowest(keys: Any, count: int) -> Any:
    is_chosen = np.zeros(keys.shape, bool)
    if count:
        np.put_along_axis(is_chosen, np.argpartition(keys, count - 1)[..., :count], True, -1)
    return is_chosen & np.isfinite(keys)


def exact_width(successes: Any, labels: int) -> Any:
    """Clopper and Pearson's."""
    k = np.arange(labels + 1)
    high = np.nan_to_num(stats.beta.ppf(0.975, k + 1, labels - k), nan=1)
    return (high + high[::-1] - 1)[successes]


def wilson_width(successes: Any, labels: int) -> Any:
    return 2 * Z * np.sqrt(successes * (labels - successes) / labels + Z**2 / 4) / (labels + Z**2)


def tango_width(gained: Any, lost: Any, pairs: int) -> Any:
    """Tango's score interval for a paired difference."""
    width = 0
    for up, down in ((gained, lost), (lost, gained)):
        low, high = (up - down) / pairs, np.ones(len(up))
        for _ in range(16):
            middle = (low + high) / 2
            b = -up - down + (2 * pairs - up + down) * middle
            share = (np.sqrt(np.maximum(b**2 + 8 * pairs * down * middle * (1 - middle), 0)) - b) / (4 * pairs)
            is_inside = (up - down - pairs * middle) ** 2 <= Z**2 * pairs * (2 * share + middle * (1 - middle))
            low, high = np.where(is_inside, middle, low), np.where(is_inside, high, middle)
        width += low
    return width


def _labels_alone(scenario: Scenario, truth: Any) -> dict[tuple[str, str], Any]:
    """The widths from as many labels on different goals, the same in both cells, with no judge."""
    if not (count := round(scenario.labels * (1 - scenario.blank))):
        return {}
    a, b = truth[..., np.unique(scenario.clusters, return_index=True)[1][:count]]
    widths = {("difference", "Tango"): tango_width((b & ~a).sum(-1), (a & ~b).sum(-1), count)}
    for cell, successes in (("a", a.sum(-1)), ("b", b.sum(-1))):
        widths |= {(cell, "exact"): exact_width(successes, count), (cell, "Wilson"): wilson_width(successes, count)}
    return widths


def simulate(scenario: Scenario, trials: int = TRIALS) -> tuple[dict[str, float], dict[tuple[str, str], float]]:
    """Each estimate's coverage, and its mean width over that of each interval from the labels alone."""
    rng = np.random.default_rng(0)
    covered, widths, alone = defaultdict(list), defaultdict(list), defaultdict(list)
    step = max(1, _EPISODES_AT_ONCE // len(scenario.clusters))
    for count in (min(step, trials - done) for done in range(0, trials, step)):
        truth, verdicts, is_shared = scenario.episodes(count, rng)
        labels = np.where(scenario.drawn(verdicts, scenario.priorities(count, rng), rng), truth, np.nan)
        for name, strata in scenario.strata(verdicts, labels, is_shared).items():
            low, high = strata.interval()
            covered[name] += ((low <= scenario.truths[name]) & (scenario.truths[name] <= high)).tolist()
            widths[name] += (high - low).tolist()
        for key, own in _labels_alone(scenario, truth).items():
            alone[key] += own.tolist()
    ratios = {key: float(np.mean(widths[key[0]]) / np.mean(own)) for key, own in alone.items()}
    return {name: float(np.mean(own)) for name, own in covered.items()}, ratios


def scenarios(design: str) -> Iterator[Scenario]:
    """The first design takes the whole grid, and each of the others every fifth setting."""
    grid = [Scenario(*size, rates, judge) for size, rates, judge in product(SIZES, RATES, JUDGES)]
    at = list(DESIGNS).index(design)
    return (replace(each, **DESIGNS[design]) for each in (grid[at % 5 :: 5] if at else grid))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=TRIALS)
    parser.add_argument("--each", action="store_true", help="Print every setting.")
    arguments = parser.parse_args()
    for design in DESIGNS:
        coverage, ratios = defaultdict(list), defaultdict(list)
        for scenario in scenarios(design):
            covered, widths = simulate(scenario, arguments.trials)
            if arguments.each:
                print(scenario, covered, widths)
            for name, share in covered.items():
                coverage["rate" if name in ("a", "b") else name].append(share)
            for (_, baseline), ratio in widths.items():
                ratios[baseline, scenario.labels >= FEW].append(ratio)
        lowest = ", ".join(f"{name} {min(own):.1%}" for name, own in coverage.items())
        print(f"{design}, {len(coverage['pooled'])} settings. Lowest coverage: {lowest}.")
        for (baseline, has_many), own in sorted(ratios.items()):
            labels = f"{FEW} labels or more" if has_many else "fewer labels"
            print(f"  Width over {baseline}, {labels}: median {np.median(own):.2f}, highest {max(own):.2f}", flush=True)


if __name__ == "__main__":
    main()
