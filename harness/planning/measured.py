"""What a run folder's finished episodes tell the planner."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from itertools import chain

from harness.engine import Goal
from harness.experiment.cell import Cell
from harness.experiment.course import Measured
from harness.experiment.grid import Experiment
from harness.experiment.traffic import Measurements, labels_of
from harness.records.episode import Usage
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import Phase, place
from harness.store.folder import RunFolder, StoredEpisode


@dataclass(frozen=True)
class Remainder:
    """The cells with work to do. `left` has, for each, the share of the goals that it still has to run."""

    cells: list[Cell]
    goals: list[Goal]
    left: list[float]
    measurements: Measurements
    finished: int

    @classmethod
    def of(
        cls,
        experiment: Experiment,
        folder: RunFolder | None,
        goals: list[Goal] | None = None,
        reused: Collection[tuple[str, str]] = (),
    ) -> "Remainder":
        """`reused` has the cell and goal ids of the episodes that other runs give whole."""
        goals, stored = goals or experiment.goal_set.goals, _kept_by(experiment, folder)
        ids = {goal.id for goal in goals}
        finished = [{each.key[1] for each in own} for own in stored]
        places = {cell.id: at for at, cell in enumerate(experiment.cells)} if reused else {}
        for cell_id, goal_id in reused:
            finished[places[cell_id]].add(goal_id)
        done = [len(own & ids) for own in finished]
        left = {index: 1 - count / len(goals) for index, count in enumerate(done) if count < len(goals)}
        cells = [experiment.cells[index] for index in left]
        return cls(cells, goals, list(left.values()), measurements_in(folder), sum(done))

    def placed(self, hardware: Hardware) -> list[Phase]:
        return place(self.cells, self.goals, hardware, self.measurements, self.left) if self.cells else []


def _kept_by(experiment: Experiment, folder: RunFolder | None) -> list[list[StoredEpisode]]:
    """For each cell, the finished episodes that a run would keep.

    A run finds them by the cell's id. Here that may be unknown, as when the weights or the GPUs are elsewhere, and then
    the labels stand in. A cell that gave only errors is not found by its labels, since its settings may have changed.
    """
    by_labels, by_id = _finished_in(folder), defaultdict[str, list[StoredEpisode]](list)
    for episode in chain.from_iterable(by_labels.values()):
        by_id[episode.key[0]].append(episode)
    has_ids = by_id and not any(model.missing_files for _, model in experiment.models)

    def kept(cell: Cell) -> list[StoredEpisode]:
        if has_ids and cell.id in by_id:
            return by_id[cell.id]
        namesakes = by_labels[labels_of(cell.axes)]
        return namesakes if any(episode.outcome != "error" for episode in namesakes) else []

    return list(map(kept, experiment.cells))


def _finished_in(folder: RunFolder | None) -> dict[Hashable, list[StoredEpisode]]:
    """By the labels of their cell, which are known without hashing any weights."""
    finished: dict[Hashable, list[StoredEpisode]] = defaultdict(list)
    if folder and folder.is_started:
        labels = {cell.id: labels_of(cell.axes) for cell in folder.manifest().cells}
        for (cell, _), episode in folder.index_episodes().items():
            if cell in labels and not episode.mendable:
                finished[labels[cell]].append(episode)
    return finished


def measurements_in(folder: RunFolder | None) -> dict[Hashable, Measured]:
    measurements = {}
    for labels, episodes in _finished_in(folder).items():
        roles = {role for episode in episodes for role in episode.usage}
        usage = {role: Usage.total([each.usage[role] for each in episodes if role in each.usage]) for role in roles}
        measurements[labels] = Measured(len(episodes), usage)
    return measurements
