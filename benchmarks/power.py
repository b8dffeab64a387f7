"""Sets the predicted power against seeded simulations, and measures how often success@K's interval holds the truth.

python benchmarks/power.py [--studies N]
"""

import argparse
from collections import Counter
from itertools import product
from typing import Any

import numpy as np

from harness.report.measures.at_k import GoalSeeds, estimate
from harness.report.measures.power import ALPHA, Design
from harness.report.measures.statistics import sign_flip_p

GOALS = (20, 50, 159, 400, 1000)
DISAGREEMENTS = (0.1, 0.3, 0.5)
REPEATS = ((1, 1.0), *product((3, 5), (0.0, 0.3, 0.7)), (3, 1.0))
"""Seeds, and the correlation between them."""


def totals_of(design: Design, difference: float, studies: int, *, by_copying: bool) -> Any:
    """Each goal's total of differences, in each study. The two ways of drawing give the same correlation.

    With `by_copying`, a pair copies its goal's typical pair or is drawn afresh, which is not the law that the
    prediction assumes. Otherwise each pair may copy an earlier one, as from Polya's urn.
    """
    rng = np.random.default_rng([design.goals, round(1000 * difference), by_copying])
    disagreement = max(design.disagreement, difference)
    shares = [(disagreement + difference) / 2, (disagreement - difference) / 2, 1 - disagreement]
    sizes = np.repeat([size for size, _ in design.sizes], [round(count) for _, count in design.sizes])
    shape, correlation = (studies, len(sizes)), design.correlation
    typical, *pairs = rng.choice([1, -1, 0], (sizes.max() + 1, *shape), p=shares)
    for at in range(len(pairs)):
        if by_copying:
            pairs[at] = np.where(rng.random(shape) < correlation**0.5, typical, pairs[at])
        elif at:
            earlier = np.take_along_axis(np.array(pairs[:at]), rng.integers(at, size=(1, *shape)), 0)[0]
            is_copy = rng.random(shape) < at * correlation / (1 + (at - 1) * correlation)
            pairs[at] = np.where(is_copy, earlier, pairs[at])
    return sum(pair * (at < sizes) for at, pair in enumerate(pairs))


def simulated_power(
    design: Design, difference: float, studies: int, alpha: float = ALPHA, *, by_copying: bool = False
) -> float:
    totals = totals_of(design, difference, studies, by_copying=by_copying)
    values = range(totals.min(), totals.max() + 1)
    counts = np.array([(totals == value).sum(1) for value in values]).T.tolist()
    return sum(sign_flip_p(Counter(dict(zip(values, own, strict=True)))) < alpha for own in counts) / studies


def print_power(studies: int) -> None:
    print("goals, settings, largest gap in points under the assumed law, and under copying")
    for goals in GOALS:
        gaps = []
        for disagreement, (seeds, correlation) in product(DISAGREEMENTS, REPEATS):
            design = Design.of([seeds] * goals, disagreement, correlation)
            detectable = design.detectable() or 1.0
            for difference in (detectable, 0.7 * detectable):
                found = [simulated_power(design, difference, studies, by_copying=each) for each in (False, True)]
                gaps.append(100 * np.abs(np.array(found) - design.power(difference)))
        print(goals, len(gaps), *np.max(gaps, axis=0).round(1), flush=True)


def coverage_at_k(goals: int, seeds: int, k: int, rate: float, correlation: float, studies: int) -> float:
    """Each goal's chance of success is drawn from a beta distribution with this mean and correlation."""
    rng, concentration = np.random.default_rng(0), 1 / correlation - 1
    a, b = rate * concentration, (1 - rate) * concentration
    truth = 1 - np.prod([(b + at) / (a + b + at) for at in range(k)])
    kinds = [GoalSeeds(Counter(success=count, failure=seeds - count), k) for count in range(seeds + 1)]
    drawn = rng.binomial(seeds, rng.beta(a, b, (studies, goals))).tolist()
    found = (estimate([(goal, kinds[count]) for goal, count in enumerate(own)]) for own in drawn)
    return sum(bool(each["low"] <= truth <= each["high"]) for each in found) / studies


def print_coverage(studies: int) -> None:
    print("goals, settings, lowest and mean coverage of success@K")
    for goals in GOALS[:3]:
        settings = product(((3, 3), (5, 2), (10, 5)), (0.02, 0.2, 0.6), (0.05, 0.5, 0.9))
        found = [coverage_at_k(goals, *own, rate, correlation, studies) for own, rate, correlation in settings]
        print(goals, len(found), f"{min(found):.1%} {np.mean(found):.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000, help="Simulated studies for each setting.")
    studies = parser.parse_args().studies
    print_power(studies)
    print_coverage(studies // 4)
