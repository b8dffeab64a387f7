"""The order of a run's episodes, and the stretches of phases that follow each other without a pause."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.experiment.cell import Cell
from harness.experiment.traffic import Measurements
from harness.runtime.admission import Limit
from harness.runtime.ledger import PlannedEpisode
from harness.serving.hardware import Hardware
from harness.serving.placement.forecast import MOST_OPEN_EPISODES
from harness.serving.placement.phases import Phase, place


@dataclass(frozen=True)
class Assignment:
    """One worker's part of a stretch. It has a limit on open episodes for each phase.

    The hosts that are `leaving` are not in the last phase.
    """

    episodes: list[PlannedEpisode]
    limits: list[Limit]
    leaving: frozenset[str]


@dataclass(frozen=True)
class Stretch:
    """While the last episodes of one of its phases end, the next phase takes the GPUs that they have left."""

    phases: list[Phase]
    episodes: list[PlannedEpisode]

    def assign(self, episodes: list[PlannedEpisode], workers: int = 1) -> Assignment:
        hosts = frozenset(key for phase in self.phases for key in phase.hosts)
        limits = [_limit(phase, workers) for phase in self.phases]
        return Assignment(episodes, limits, hosts.difference(self.phases[-1].hosts))


class Scheduler:
    """It remembers its last schedule, since a run asks once to choose its executor and again to begin."""

    def __init__(self, measurements: Measurements, *, overlap: bool, loads_ahead: bool = True) -> None:
        self._measurements, self._overlap, self._loads_ahead = measurements, overlap, loads_ahead
        self._last: tuple[object, Hardware, list[Stretch]] | None = None

    def __call__(self, planned: Sequence[PlannedEpisode], hardware: Hardware) -> list[Stretch]:
        if not (self._last and self._last[0] is planned and self._last[1] == hardware):
            stretches = _schedule(planned, hardware, self._measurements, self._overlap)
            for stretch in stretches:
                stretch.phases[:] = [replace(phase, loads_ahead=self._loads_ahead) for phase in stretch.phases]
            self._last = planned, hardware, stretches
        return self._last[2]


def _schedule(
    planned: Sequence[PlannedEpisode], hardware: Hardware, measurements: Measurements, overlap: bool
) -> list[Stretch]:
    """Only cells with work left are placed, so a finished target gives up its GPUs."""
    cells = list({episode.cell.id: episode.cell for episode in planned}.values())
    goals = list({episode.goal.id: episode.goal for episode in planned}.values())
    counts = Counter(episode.cell.id for episode in planned)
    places = {goal.id: number / len(goals) for number, goal in enumerate(goals)}
    stretches: list[Stretch] = []
    for phase in place(cells, goals, hardware, measurements, [counts[cell.id] / len(goals) for cell in cells]):
        if not (overlap and stretches and _can_follow(stretches[-1].phases, phase, cells)):
            stretches.append(Stretch([], []))
        stretch = stretches[-1]
        # Every cell takes the goals in their shuffled order. A cell of long episodes takes them at a faster pace, so
        # that its last one ends with the others.
        paces = {cells[index].id: 1 - phase.head_starts.get(index, 0) for index in phase.cells}
        own = [episode for episode in planned if episode.cell.id in paces]
        own.sort(key=lambda episode: (places[episode.goal.id] * paces[episode.cell.id], paces[episode.cell.id]))
        ranked = enumerate(own, len(stretch.episodes))
        stretch.episodes.extend([replace(episode, rank=rank, phase=len(stretch.phases)) for rank, episode in ranked])
        stretch.phases.append(phase)
    return stretches


def _limit(phase: Phase, workers: int) -> Limit:
    if phase.choice is None or phase.open_episodes == MOST_OPEN_EPISODES:
        return Limit(MOST_OPEN_EPISODES)
    return Limit(max(1, phase.open_episodes // workers), phase.choice.forecaster.workload.reply_tokens)


def _can_follow(earlier: Sequence[Phase], phase: Phase, cells: Sequence[Cell]) -> bool:
    """Whether `phase` can start while the earlier phases end.

    It cannot if a model must first be unloaded or moved, or if an episode would wait for the models of another phase.
    """
    before = {key for each in earlier for key in each.hosts}
    staying = before & phase.hosts.keys()
    if {r for r in phase.replicas if r.host in staying} != {r for r in earlier[-1].replicas if r.host in staying}:
        return False
    hosts = before | phase.hosts.keys()
    return all(cells[index].hosts & hosts <= each.hosts.keys() for each in (*earlier, phase) for index in each.cells)
