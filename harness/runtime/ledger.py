"""The episodes that a run plans, and which of them its folder still lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.engine import Goal
from harness.experiment.cell import Cell
from harness.store.folder import RunFolder
from harness.store.lease import Lease
from harness.store.other_runs import OtherRun


@dataclass(frozen=True, slots=True)
class PlannedEpisode:
    """One episode to run. A lower `rank` is served first. `phase` counts from the start of its stretch."""

    rank: int
    goal: Goal
    cell: Cell
    phase: int = 0

    @property
    def key(self) -> tuple[str, str]:
        return self.cell.id, self.goal.id


@dataclass(frozen=True)
class Ledger:
    """Where a run writes, and what it has left to do. `earlier` names the episode files that it found there."""

    folder: RunFolder
    lease: Lease
    earlier: frozenset[str]
    reused: Sequence[OtherRun] = ()

    @classmethod
    def open(cls, folder: RunFolder, lease: Lease, reused: Sequence[OtherRun] = ()) -> "Ledger":
        return cls(folder, lease, frozenset(path.name for path in folder.episodes.iterdir()), reused)

    def outcomes(self, planned: list[PlannedEpisode]) -> list[str | None]:
        """Each episode's outcome, or None if it is still to run. An error is tried again only by a later run."""
        index = self.folder.index_episodes()
        stored = [index.get(episode.key) for episode in planned]
        return [None if s is None or (s.mendable and s.path.name in self.earlier) else s.outcome for s in stored]

    def unfinished(self, planned: list[PlannedEpisode]) -> list[PlannedEpisode]:
        return [episode for episode, outcome in zip(planned, self.outcomes(planned), strict=True) if outcome is None]
