"""Runs a list of episodes at once, as the only writer of its files."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from harness.engine import Goal
from harness.engine.loop import run_episode
from harness.experiment.cell import Cell
from harness.models.calls import NotLoaded
from harness.runtime.broker import CallBroker, Generate
from harness.runtime.progress import Tally
from harness.store.folder import RunFolder, unique_name
from harness.store.journal import Journal, writing_calls
from harness.store.lease import Lease
from harness.store.lines import Appender

T = TypeVar("T")
_MOST_EPISODES_AT_ONCE = 4096
_SYNC_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Task:
    """One episode to run. A lower `rank` is served first."""

    rank: int
    goal: Goal
    cell: Cell

    @property
    def key(self) -> tuple[str, str]:
        return self.cell.id, self.goal.id


async def work_through(tasks: list[Task], folder: RunFolder, lease: Lease, generate: Generate, tally: Tally) -> None:
    """An episode is left pending if a model that it needs is out of service, or belongs to a later phase."""
    name = f"{unique_name()}.jsonl"
    with (
        closing(Appender(folder.episodes / name, lease.check)) as episodes,
        writing_calls(folder, name, lease.check) as journal,
    ):
        broker = CallBroker(journal, generate, tally)

        async def play(task: Task) -> None:
            goal, cell = task.goal, task.cell
            if any(role.deployment.host in broker.hosts_down for role in cell.roles.values()):
                return
            with suppress(NotLoaded):
                calling = partial(broker.call, goal.id, task.rank)
                record = await run_episode(cell.setup_for(goal), goal, cell.evaluator_for(goal), calling)
                episodes.append(record)
                tally.outcomes[record.outcome] += 1

        try:
            await each_at_once(play, iter(tasks), len(tasks), (journal, episodes))
        finally:
            await broker.close()


async def each_at_once(
    work: Callable[[T], Awaitable[None]], queue: Iterator[T], count: int, writers: Sequence[Appender | Journal]
) -> None:
    """Work on thousands of the `count` items at once, and keep the writers synced meanwhile."""

    async def take() -> None:
        for item in queue:
            await work(item)
            # An episode that only replays never waits, and would otherwise hold up signals and calls.
            await asyncio.sleep(0)

    takers = [asyncio.create_task(take()) for _ in range(min(count, _MOST_EPISODES_AT_ONCE))]
    finished = asyncio.gather(*takers)
    try:
        while not (await asyncio.wait([finished], timeout=_SYNC_SECONDS))[0]:
            for writer in writers:
                await asyncio.to_thread(writer.sync)
        finished.result()
    finally:
        for taker in takers:
            taker.cancel()
        await asyncio.gather(finished, *takers, return_exceptions=True)
