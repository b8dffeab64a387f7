"""Runs a list of episodes at once, as the only writer of its files."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from harness.engine import Goal
from harness.engine.loop import run_episode
from harness.experiment.cell import Cell
from harness.runtime.broker import CallBroker
from harness.runtime.pool import ModelPool
from harness.runtime.progress import Tally
from harness.store.folder import RunFolder, unique_name
from harness.store.journal import Journal
from harness.store.lease import Lease
from harness.store.lines import Appender

Work = Sequence[tuple[Goal, Cell]]

_MOST_EPISODES_AT_ONCE = 4096
_SYNC_SECONDS = 5.0


async def work_through(work: Work, folder: RunFolder, lease: Lease, pool: ModelPool, tally: Tally) -> None:
    """Episodes start in the order given. One that needs a model which is out of service is left for another run."""
    name = f"{unique_name()}.jsonl"
    with (
        closing(Appender(folder.calls / name, lease.check)) as calls,
        closing(Appender(folder.episodes / name, lease.check)) as episodes,
        closing(Journal(folder.calls, calls)) as journal,
    ):
        broker = CallBroker(journal, pool, tally)

        async def take_from(queue: Iterator[tuple[int, tuple[Goal, Cell]]]) -> None:
            for rank, (goal, cell) in queue:
                if (faults := pool.faults) and any(role.deployment.host in faults for role in cell.roles.values()):
                    continue
                record = await run_episode(
                    cell.setup, goal, cell.evaluator_for(goal), partial(broker.call, goal.id, rank)
                )
                episodes.append(record)
                tally.outcomes[record.outcome] += 1
                # An episode that only replays never waits, and would otherwise hold up signals and calls.
                await asyncio.sleep(0)

        queue = enumerate(work)
        takers = [asyncio.create_task(take_from(queue)) for _ in range(min(len(work), _MOST_EPISODES_AT_ONCE))]
        finished = asyncio.gather(*takers)
        try:
            while not (await asyncio.wait([finished], timeout=_SYNC_SECONDS))[0]:
                for writer in (calls, episodes):
                    await asyncio.to_thread(writer.sync)
            finished.result()
        finally:
            for task in takers:
                task.cancel()
            await asyncio.gather(finished, *takers, return_exceptions=True)
            await broker.close()
