"""What carries out the phases of a run, and the executor that does it in this process."""

from dataclasses import dataclass
from typing import Protocol

from harness.models import ModelUnavailable
from harness.runtime.progress import Tally
from harness.runtime.worker import PlannedEpisode, work_through
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import Phase
from harness.serving.pool import ModelPool
from harness.store.folder import RunFolder
from harness.store.lease import Lease


@dataclass(frozen=True)
class Ledger:
    """Where a run writes, and what it has left to do. `earlier` names the episode files that it found there."""

    folder: RunFolder
    lease: Lease
    earlier: frozenset[str]

    @classmethod
    def open(cls, folder: RunFolder, lease: Lease) -> "Ledger":
        return cls(folder, lease, frozenset(path.name for path in folder.episodes.iterdir()))

    def outcomes(self, tasks: list[PlannedEpisode]) -> list[str | None]:
        """Each task's outcome, or None if it is still to run. An error is tried again only by a later run."""
        index = self.folder.index_episodes()
        stored = [index.get(task.key) for task in tasks]
        return [None if s is None or (s.mendable and s.path.name in self.earlier) else s.outcome for s in stored]

    def unfinished(self, tasks: list[PlannedEpisode]) -> list[PlannedEpisode]:
        return [task for task, outcome in zip(tasks, self.outcomes(tasks), strict=True) if outcome is None]


class Executor(Protocol):
    hardware: Hardware

    async def run_phase(
        self, phase: Phase, tasks: list[PlannedEpisode], ledger: Ledger, tally: Tally
    ) -> list[ModelUnavailable]:
        """Run the tasks, and return the faults of the models that went out of service."""

    async def adapt(self) -> bool:
        """Whether nodes were lost. If so, `hardware` is now what is left."""

    async def close(self) -> None: ...


class LocalExecutor:
    def __init__(self, hardware: Hardware, *, timed: bool) -> None:
        self.hardware = hardware
        self._pool = ModelPool(timed=timed)

    async def run_phase(
        self, phase: Phase, tasks: list[PlannedEpisode], ledger: Ledger, tally: Tally
    ) -> list[ModelUnavailable]:
        await self._pool.enter(phase)
        await work_through(tasks, ledger.folder, ledger.lease, self._pool.generate, tally)
        tally.serving_seconds = self._pool.serving_seconds
        return self._pool.faults()

    async def adapt(self) -> bool:
        return False

    async def close(self) -> None:
        await self._pool.close()
