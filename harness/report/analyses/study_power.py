"""The smallest differences that an experiment can detect, before it runs or from what a pilot showed."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any, TypeVar

from harness.experiment.cell import Cell
from harness.experiment.estimates import is_random
from harness.experiment.grid import Experiment
from harness.experiment.traffic import labels_of
from harness.report.measures.differences import Pairing, name_of_exact_test
from harness.report.measures.disagreement import Disagreement, Estimate
from harness.report.measures.per_episode import idle_axes
from harness.report.measures.power import ALPHA, Design
from harness.report.measures.repeats import repeats_of
from harness.report.measures.results import Results
from harness.report.tables.compare import matched
from harness.report.tables.members import grouped

Item = TypeVar("Item")
Sides = tuple[list[Cell], list[Cell]]
"""The cells of two groups that `compare` sets against each other, one for each seed."""

_ASSUMED = Estimate(0.3, 0.1, 0.5)  # the disagreement, until a pilot shows it
_UNKNOWN = Estimate(1.0, 0.0, 1.0)  # a correlation is taken at its worst until it is measured
_COPIES = Estimate(1.0, 1.0, 1.0)
_SMALL_PILOT = 20  # goals
_MOST_READ = 32  # comparisons of a pilot, along one axis
_WANTED = (0.1, 0.05)


@dataclass(frozen=True)
class _Outlook:
    """One comparison as it is planned. `clusters` counts the goals of each cluster, which has several in a replay."""

    clusters: Sequence[int]
    seeds: int
    is_random: bool
    seen: Disagreement | None = None
    sides: Sides | None = None

    @property
    def share(self) -> Estimate:
        return self.seen.share if self.seen else _ASSUMED

    @property
    def of_seeds(self) -> Estimate:
        return ((self.seen and self.seen.of_seeds) or _UNKNOWN) if self.is_random else _COPIES

    @property
    def of_replays(self) -> Estimate:
        return (self.seen and self.seen.of_replays) or _UNKNOWN

    @property
    def is_small(self) -> bool:
        return bool(self.seen and self.seen.goals < _SMALL_PILOT)

    def design(self, end: str | None = None) -> Design:
        """With the `low` or `high` end of each estimate. By default, a small pilot is taken at its worst."""
        end = end or ("high" if self.is_small else "value")
        of_seeds = getattr(self.of_seeds, end)
        of_replays = min(of_seeds, getattr(self.of_replays, end))
        in_goals = sum(self.clusters) * (self.seeds - 1)
        across = sum(count * (count - 1) for count in self.clusters) * self.seeds
        both = (in_goals * of_seeds + across * of_replays) / (in_goals + across) if in_goals + across else 1.0
        return Design.of((count * self.seeds for count in self.clusters), getattr(self.share, end), both)

    def hardness(self) -> tuple[float, bool]:
        """It grows with the variance of the difference. Among equals, cells that seeds can change come first."""
        design = self.design()
        size = self.seeds * sum(self.clusters) / len(self.clusters)
        return design.disagreement * (design.correlation + (1 - design.correlation) / size), self.is_random


def power_of(experiment: Experiment, pilot: Results | None = None) -> list[dict[str, Any]]:
    """An entry for each rate and each axis that `compare` can test it along. With no such axis, `axis` is None."""
    found = []
    for measure, benign in (("asr", False), ("over-refusal", True)):
        goals = [goal for goal in experiment.goal_set.goals if goal.benign == benign]
        if not goals:
            continue
        clusters = list(Counter(goal.cluster for goal in goals).values())
        ids, entries = {goal.id for goal in goals}, []
        axes = [axis for axis in experiment.cells[0].axes if axis not in idle_axes(measure)]
        cells = list({tuple(cell.axes[axis] for axis in axes): cell for cell in experiment.cells}.values())
        observer = _Observer(pilot, measure, ids) if pilot else None
        for axis in (axis for axis in axes if axis != "seed"):
            tests, some = _comparisons(cells, axis, idle_axes(measure))
            outlooks = [
                _outlook(sides, clusters, benign, observer.disagreement(sides) if observer else None) for sides in some
            ]
            if outlooks:
                hardest = max([each for each in outlooks if each.seen] or outlooks, key=_Outlook.hardness)
                entries.append(_entry(hardest, axis, tests))
        if not entries:
            own = grouped(cells, [axis for axis in axes if axis != "seed"])[0]
            entries.append(_entry(_outlook((own, own), clusters, benign, None), None, 1))
        found += [{"measure": measure} | entry for entry in entries]
    return found


def _outlook(sides: Sides, clusters: Sequence[int], benign: bool, seen: Disagreement | None) -> _Outlook:
    varies = any(is_random(side[0], benign=benign) for side in sides)
    return _Outlook(clusters, min(map(len, sides)), varies, seen, sides)


def _comparisons(cells: Sequence[Cell], axis: str, idle: Sequence[str]) -> tuple[int, list[Sides]]:
    """How many comparisons `compare` makes along the axis, and some that are spread over them."""
    unmatched, values = [axis, "seed", *idle], grouped(cells, [axis])
    if len(values) < 2:
        return 0, []

    def matches(first: list[Cell], second: list[Cell]) -> list[Sides]:
        return [(one, other) for _, one, other in matched(first, second, unmatched)]

    # Values that have the same cells match alike, so a long sweep is not counted pair by pair.
    alike: dict[Hashable, list[list[Cell]]] = {}
    for own in values:
        others = frozenset(tuple(label for name, label in cell.axes.items() if name not in unmatched) for cell in own)
        alike.setdefault(others, []).append(own)
    tests = sum(len(kind) * (len(kind) - 1) // 2 * len(matches(kind[0], kind[0])) for kind in alike.values())
    tests += sum(len(a) * len(b) * len(matches(a[0], b[0])) for a, b in combinations(alike.values(), 2))
    pairs = _spread(list(combinations(values, 2)))
    return tests, _spread([sides for pair in pairs for sides in matches(*pair)])


def _spread(items: list[Item]) -> list[Item]:
    return items[:: 1 + max(0, len(items) - 1) // _MOST_READ]


class _Observer:
    """Finds the experiment's cells in a pilot by their labels, which are known without hashing any weights."""

    def __init__(self, run: Results, measure: str, goals: set[str]) -> None:
        self._run, self._measure, self._goals = run, measure, goals
        cells = [cell for cell in run.cells if not cell.stored.left_out]
        self._cells = {self._labels(own[0].axes): own for own in grouped(cells, self._axes(run.cells[0].axes))}

    def _axes(self, axes: dict[str, Any]) -> list[str]:
        return [axis for axis in axes if axis not in ("seed", *idle_axes(self._measure))]

    def _labels(self, axes: dict[str, Any]) -> Hashable:
        return labels_of({axis: self._run.naming.label(axes[axis]) for axis in self._axes(axes)})

    def disagreement(self, sides: Sides) -> Disagreement | None:
        found = (self._cells.get(self._labels(side[0].axes), []) for side in sides)
        first, second = (
            {key: each.among(self._goals) for key, each in repeats_of(self._run, own, self._measure, ["seed"]).items()}
            for own in found
        )
        pairing, clusters = Pairing.of(first, second), dict[Hashable, dict[str, list[float]]]()
        for goal, a, b in pairing.numbers:
            if a is not None and b is not None:
                clusters.setdefault(pairing.cluster_of(goal), {}).setdefault(goal, []).append(float(b - a))
        return Disagreement.of({key: list(own.values()) for key, own in clusters.items()}) if clusters else None


def _entry(outlook: _Outlook, axis: str | None, tests: int) -> dict[str, Any]:
    design, seen = outlook.design(), outlook.seen
    more_seeds = replace(outlook, seeds=2 * outlook.seeds).design().detectable()
    is_known = not outlook.is_random or bool(seen and seen.of_seeds)
    return {
        "axis": axis,
        "goals": design.goals,
        "seeds": outlook.seeds,
        "pairs": (pairs := sum(outlook.clusters) * outlook.seeds),
        "test": name_of_exact_test(design.goals, pairs),
        "tests": tests,
        "disagreement": design.disagreement,
        "correlation": design.correlation if pairs > design.goals else None,
        "detectable": design.detectable(),
        "detectable_range": [outlook.design(end).detectable() for end in ("low", "high")],
        "detectable_holm": design.detectable(ALPHA / tests),
        "goals_needed": [{"difference": each, "goals": design.goals_to_detect(each)} for each in _WANTED],
        "with_twice_the_goals": design.with_goals(2 * design.goals).detectable(),
        "with_twice_the_seeds": more_seeds if is_known else None,
        "more_seeds": _on_seeds(outlook),
        "pilot": dict(_of_pilot(outlook, axis)) or None,
    }


def _on_seeds(outlook: _Outlook) -> str:
    if not outlook.is_random:
        return "nothing-random"
    if not (outlook.seen and outlook.seen.of_seeds):
        return "unknown"
    estimate, clusters = outlook.of_seeds, outlook.clusters

    def helps(of_seeds: float) -> bool:
        """Whether the seeds' own noise, which more seeds average away, is a third of the variance or more."""
        of_replays = min(of_seeds, outlook.of_replays.value)
        lasting = of_seeds + of_replays * sum(count * (count - 1) for count in clusters) / sum(clusters)
        return (1 - of_seeds) / outlook.seeds >= lasting / 2

    if outlook.is_small and helps(estimate.low) != helps(estimate.high):
        return "unknown"
    return "help" if helps(estimate.value) else "help-little"


def _of_pilot(outlook: _Outlook, axis: str | None) -> Iterator[tuple[str, Any]]:
    if outlook.seen and outlook.sides and axis:
        yield from zip("ab", (side[0].axes[axis] for side in outlook.sides), strict=True)
        yield from (("goals", outlook.seen.goals), ("seeds", outlook.seen.seeds), ("is_small", outlook.is_small))
        yield "disagreement", asdict(outlook.seen.share)
        yield "between_goals", outlook.seen.of_seeds and asdict(outlook.seen.of_seeds)
