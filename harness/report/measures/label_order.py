"""The order in which a run's episodes are drawn for labelling, and how many labels a wanted width needs."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from harness.common.hashing import derive_seed
from harness.report.measures.corrected import Case, cases_of
from harness.report.measures.label_design import labels_for_width, places_in_queue, staggered
from harness.report.measures.reader import CellResult, RunReader

_SEEDS = 2**31


class LabelOrder:
    """Each group of seeds has its own queue. All queues favour the same goals, so that differences are paired."""

    def __init__(self, run: RunReader, cells: Sequence[CellResult], seed: int) -> None:
        self.groups: dict[Hashable, list[Case]] = {}
        for cell in cells:
            self.groups.setdefault(cell.group, []).extend(cases_of(run, cell, run.outcomes(cell.id).items()))
        priorities = _priorities(run, seed)
        self.queues = []
        for cases in self.groups.values():
            own = np.array([priorities[case.goal, case.cell.stored.seed] for case in cases])
            places = places_in_queue(_verdicts(cases), own)
            self.queues.append([cases[at] for at in np.argsort(places) if np.isfinite(places[at])])

    def rows(self, size: int) -> list[list[tuple[int, Case]]]:
        """Each episode to label, as every cell that drew it has it, with the size of sample at which that cell did.

        A cell takes a shared episode's label only if it drew that episode itself. Otherwise shared episodes, which
        are often the early successes, would be too many among its labels.
        """
        rows: dict[Hashable, list[tuple[int, Case]]] = {}
        for case in _in_turn(self.queues):
            if case.origin not in rows and len(rows) == size:
                break
            rows.setdefault(case.origin, []).append((len(rows), case))
        return list(rows.values())

    def size_for(self, width: float) -> tuple[int | None, float]:
        """The size of sample at which no interval is likely to be wider, and the widest with every episode labelled."""
        needs = [
            _need(cases, queue, width) for cases, queue in zip(self.groups.values(), self.queues, strict=True) if queue
        ]
        widest = max(width for _, width in needs)
        if any(count is None for count, _ in needs):
            return None, widest
        each = max(count or 1 for count, _ in needs)
        return len({case.origin for queue in self.queues for case in queue[:each]}), widest


def _in_turn(queues: Iterable[Sequence[Case]]) -> Iterator[Case]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))


def _verdicts(cases: Sequence[Case]) -> Any:
    return np.array([-1 if case.is_certain else case.is_success for case in cases], int)


def _priorities(run: RunReader, seed: int) -> dict[tuple[str, int], float]:
    """By goal and by the cell's seed."""
    seeds, members = sorted({cell.stored.seed for cell in run.cells}), dict[Hashable, list[tuple[str, int]]]()
    for goal in run.attacked:
        members.setdefault(run.cluster_of(goal), []).extend((goal, each) for each in seeds)
    chances = np.array([derive_seed("label", seed, cluster) / _SEEDS for cluster in members])
    goals = np.repeat(np.arange(len(members)), [len(own) for own in members.values()])
    return dict(zip(chain.from_iterable(members.values()), staggered(chances, goals), strict=True))


def _need(cases: Sequence[Case], queue: Sequence[Case], width: float) -> tuple[int | None, float]:
    goals = {cluster: at for at, cluster in enumerate(dict.fromkeys(case.cluster for case in cases))}
    places = {case: at for at, case in enumerate(queue)}
    return labels_for_width(
        np.array([goals[case.cluster] for case in cases]),
        _verdicts(cases),
        np.array([case.label for case in cases], float),
        np.array([places.get(case, np.inf) for case in cases]),
        width,
    )
