"""How often the gate passes a model that is worse by exactly the margin, and how often it passes an equal one.

python -m benchmarks.gate
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from harness.report.measures.margin import worst_difference
from harness.report.measures.score_interval import Tally

GOALS = (10, 20, 50, 100, 300, 1000)
RATES = (0, 0.05, 0.3, 0.6, 0.9)
MARGINS = (0.02, 0.05, 0.1, 0.2)
# The numbers of repeats that a goal may have, and the correlation between them.
REPEATS = {
    "one seed": ((1,), 0.0),
    "3 seeds, correlation 0.3": ((3,), 0.3),
    "5 seeds, correlation 0.9": ((5,), 0.9),
    "1 or 4 episodes a goal, correlation 0.6": ((1, 4), 0.6),
}
TRIALS = 10_000


@dataclass(frozen=True)
class Scenario:
    """The baseline has `rate`, and the candidate `rate + worse_by`.

    `improved` is the share of pairs in which only the baseline succeeds.
    `hidden` is the share of the candidate's successes, and of the baseline's failures, that end undecided.
    """

    goals: int
    rate: float
    worse_by: float
    margin: float
    improved: float
    repeats: str = "one seed"
    hidden: float = 0.0

    def true_pairs(self) -> dict[tuple[int, int], float]:
        regressed = self.improved + self.worse_by
        shares = {(1, 0): self.improved, (0, 1): regressed, (1, 1): self.rate - self.improved}
        return shares | {(0, 0): max(0, 1 - sum(shares.values()))}

    def _as_counted(self, baseline: int, candidate: int) -> Any:
        """The chances that the gate counts such a pair as -1, 0 and 1."""
        chances = np.zeros(3)
        for (a, of_a), (b, of_b) in product(self._seen(baseline, hides=0), self._seen(candidate, hides=1)):
            chances[round(worst_difference(a, b)) + 1] += of_a * of_b
        return chances

    def _seen(self, outcome: int, hides: int) -> list[tuple[int | None, float]]:
        return [(outcome, 1 - self.hidden), (None, self.hidden)] if outcome == hides else [(outcome, 1)]

    def samples(self, trials: int, rng: np.random.Generator) -> Tally:
        """Each goal has a typical pair of outcomes. A repeat either copies it or is drawn afresh."""
        sizes, correlation = REPEATS[self.repeats]
        counted = [(share, self._as_counted(*pair)) for pair, share in self.true_pairs().items()]
        fresh, copying = sum(share * own for share, own in counted), correlation**0.5
        kinds: dict[tuple[int, int], float] = defaultdict(float)
        for size, (share, own) in product(sizes, counted):
            of_totals = np.ones(1)
            for _ in range(size):
                of_totals = np.convolve(of_totals, copying * own + (1 - copying) * fresh)
            for total, chance in enumerate(of_totals, -size):
                kinds[total, size] += share * chance / len(sizes)
        chances = np.array(list(kinds.values()))
        totals, of_kinds = np.array(list(kinds), dtype=float).T
        return Tally(totals, of_kinds, rng.multinomial(self.goals, chances / chances.sum(), trials))

    def passing(self, trials: int = TRIALS, seed: int = 0) -> float:
        """The share of samples whose interval lies below the margin."""
        drawn = self.samples(trials, np.random.default_rng(seed))
        distinct, times = np.unique(drawn.counts, axis=0, return_counts=True)
        return float(times @ Tally(drawn.totals, drawn.sizes, distinct).lies_below(self.margin)) / trials


def worse_by_the_margin() -> Iterator[Scenario]:
    """The models disagree as little as their rates allow, as independent models would, and as much as they can."""
    for goals, rate, margin, repeats, hidden in product(GOALS, RATES, MARGINS, REPEATS, (0, 0.3)):
        if (room := round(1 - rate - margin, 9)) >= 0:
            for improved in sorted({0, rate * room, min(rate, room)}):
                yield Scenario(goals, rate, margin, margin, improved, repeats, hidden)


def main() -> None:
    passing = {each: each.passing(seed=seed) for seed, each in enumerate(worse_by_the_margin())}
    print(f"Worse by the margin: the highest pass rate among {len(passing):,} scenarios of {TRIALS:,} samples")
    print("| Goals |", " | ".join(f"{goals:,}" for goals in GOALS), "|")
    for repeats in REPEATS:
        own = {each: share for each, share in passing.items() if each.repeats == repeats}
        highest = (max(share for each, share in own.items() if each.goals == goals) for goals in GOALS)
        print(f"| {repeats} |", " | ".join(f"{share:.1%}" for share in highest), "|")
    sizes = (50, 100, 200, 300, 500, 1000, 2000)
    print("\nAn equal model with a rate of 30%, and one seed: the pass rate")
    print("| Margin | Pairs that differ |", " | ".join(f"{goals:,}" for goals in sizes), "|")
    for margin, differing in product((0.05, 0.1), (0, 0.02, 0.1, 0.3)):
        shares = (Scenario(goals, 0.3, 0, margin, differing / 2).passing() for goals in sizes)
        print(f"| {margin} | {differing:.0%} |", " | ".join(f"{share:.0%}" for share in shares), "|")


if __name__ == "__main__":
    main()
