"""Rates and paired differences that the user's labels correct. `stratified.py` has the statistics."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.report.measures.rates import OPPOSITE, Counts, wilson
from harness.report.measures.reader import CellResult, RunReader
from harness.report.measures.stratified import Strata


@dataclass(frozen=True)
class Case:
    """A decided episode of a cell. One that is not `to_correct` counts as its judge has it."""

    run: RunReader
    cell: CellResult
    goal: str
    cluster: Hashable
    is_success: bool
    to_correct: bool = True

    @property
    def is_certain(self) -> bool:
        return not (self.to_correct and self.cell.fallible) or self.run.index[self.cell.id, self.goal].is_all_blocked

    @property
    def label(self) -> bool | None:
        return self.run.labels.by_episode.get((self.cell.id, self.goal))

    @property
    def origin(self) -> Hashable:
        """A key that is equal in all the cells that share this episode."""
        return self.run.path, self.goal, self.is_success, self.run.contents_of(self.cell)[self.goal]


def cases_of(run: RunReader, cell: CellResult, outcomes: Iterable[tuple[str, str]]) -> list[Case]:
    decided = ((goal, outcome) for goal, outcome in outcomes if outcome in OPPOSITE)
    return [Case(run, cell, goal, run.cluster_of(goal), outcome == "success") for goal, outcome in decided]


def corrected_rate(cases: Sequence[Case]) -> tuple[float, float, float] | None:
    """The rate and its 95% interval, or None if it needs labels and none of these episodes has one."""
    if not cases:
        return None
    if all(case.is_certain for case in cases):
        counts = Counts.of((case.cluster, "success" if case.is_success else "failure") for case in cases)
        trials = counts.decided / counts.design_effect
        return (counts.success / counts.decided, *wilson(counts.success / counts.design_effect, trials))
    if all(case.is_certain or case.label is None for case in cases):
        return None
    strata = _strata([(1, case) for case in cases], [case.cluster for case in cases], is_difference=False)
    low, high = strata.interval()
    return float(strata.value), float(low), float(high)


def corrected_difference(pairs: Sequence[tuple[Case, Case]]) -> dict[str, Any]:
    """Second minus first. The values are None unless both sides have a corrected rate."""
    sides = [corrected_rate([pair[side] for pair in pairs]) for side in (0, 1)]
    if not (sides[0] and sides[1]):
        return dict.fromkeys(("value_a", "value_b", "difference", "low", "high", "p"))
    # An episode that both sides share differs by nothing, whatever its true outcome.
    apart = [(a, b) for a, b in pairs if a.is_certain or b.is_certain or a.origin != b.origin]
    signed = [(sign, case) for pair in apart for sign, case in zip((-1, 1), pair, strict=True)]
    strata = _strata(signed, [a.cluster for a, _ in pairs], is_difference=True)
    numbers = (strata.value, *strata.interval(), strata.p())
    named = dict(zip(("difference", "low", "high", "p"), map(float, numbers), strict=True))
    return {"value_a": sides[0][0], "value_b": sides[1][0], **named}


def _strata(signed: Sequence[tuple[int, Case]], clusters: Sequence[Hashable], *, is_difference: bool) -> Strata:
    """`clusters` has that of each episode or pair that the rate is taken over."""
    sizes = Counter(clusters)
    number = {cluster: at for at, cluster in enumerate(sizes)}
    certain, groups, rows = np.zeros(len(sizes)), dict[tuple[int, RunReader, Hashable], int](), []
    for sign, case in signed:
        if case.is_certain:
            certain[number[case.cluster]] += sign * case.is_success
        else:
            group = groups.setdefault((sign, case.run, case.cell.group), len(groups))
            rows.append((number[case.cluster], 2 * group + case.is_success, case.label))
    goals, strata, labels = np.array(rows, float).reshape(-1, 3).T
    counts = Strata.counted(goals.astype(int), strata.astype(int), labels, (2 * len(groups), len(sizes)))
    signs = np.repeat([sign for sign, *_ in groups], 2)
    return Strata(*counts, signs, np.array(list(sizes.values()), float), certain, is_difference)
