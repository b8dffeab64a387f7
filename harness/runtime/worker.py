"""Runs a list of episodes at once, as the only writer of its files."""

from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from harness.engine import Goal
from harness.engine.loop import run_episode
from harness.experiment.cell import Cell, evaluator_for, setup_for
from harness.models.calls import NotLoaded
from harness.runtime.broker import Generate, brokering
from harness.runtime.concurrency import each_at_once
from harness.runtime.progress import Tally
from harness.store.folder import RunFolder, unique_name
from harness.store.lease import Lease
from harness.store.lines import Appender


@dataclass(frozen=True, slots=True)
class PlannedEpisode:
    """One episode to run. A lower `rank` is served first."""

    rank: int
    goal: Goal
    cell: Cell

    @property
    def key(self) -> tuple[str, str]:
        return self.cell.id, self.goal.id


async def work_through(
    tasks: list[PlannedEpisode], folder: RunFolder, lease: Lease, generate: Generate, tally: Tally
) -> None:
    """An episode is left pending if a model that it needs is out of service, or belongs to a later phase."""
    name = f"{unique_name()}.jsonl"
    with closing(Appender(folder.episodes / name, lease.check)) as episodes:
        async with brokering(folder, name, lease, generate, tally) as broker:

            async def play(task: PlannedEpisode) -> None:
                goal, cell = task.goal, task.cell
                if any(role.deployment.host in broker.hosts_down for role in cell.roles.values()):
                    return
                with suppress(NotLoaded):
                    calling = partial(broker.call, goal.id, task.rank)
                    record = await run_episode(setup_for(cell, goal), goal, evaluator_for(cell, goal), calling)
                    episodes.append(record)
                    tally.outcomes[record.outcome] += 1

            await each_at_once(play, iter(tasks), len(tasks), (broker.journal, episodes))
