"""Runs a stretch's episodes, as the only writer of its files."""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from harness.conduct import ConductCheck
from harness.engine.loop import run_episode
from harness.experiment.cell import evaluator_for, setup_for
from harness.models.calls import NotLoaded
from harness.records.episode import Usage
from harness.runtime.admission import MOST_CORRECTION, Admission
from harness.runtime.broker import Generate, brokering
from harness.runtime.concurrency import each_at_once
from harness.runtime.ledger import Ledger, PlannedEpisode
from harness.runtime.progress import Tally
from harness.runtime.schedule import Assignment
from harness.store.lines import Appender
from harness.store.releases import writer_name


async def work_through(
    assignment: Assignment, ledger: Ledger, generate: Generate, release: Callable[[str], Awaitable[None]], tally: Tally
) -> None:
    """An episode is left pending if a model that it needs is out of service, or belongs to a later stretch.

    `release` is given each host that is leaving, once none of these episodes needs it any more.
    """
    folder, lease, name = ledger.folder, ledger.lease, writer_name()
    planned, leaving = assignment.episodes, assignment.leaving
    admissions = [Admission(limit) for limit in assignment.limits]
    cells = {episode.cell.id: episode.cell for episode in planned}
    conduct_checks = {id_: ConductCheck(cell.definition) for id_, cell in cells.items()}
    users = Counter(host for episode in planned for host in episode.cell.hosts & leaving)
    for host in leaving - users.keys():
        await release(host)
    with closing(Appender(folder.episodes / name, lease.check)) as records:
        async with brokering(folder, name, lease, generate, tally, ledger.reused) as broker:

            async def play(episode: PlannedEpisode) -> Usage | None:
                """Returns the target's usage, if the episode ended."""
                goal, cell = episode.goal, episode.cell
                if cell.hosts & broker.hosts_down:
                    return None
                with suppress(NotLoaded), broker.for_episode(goal.id, episode.rank) as calls:
                    setup = setup_for(cell, goal)
                    record = await run_episode(setup, goal, evaluator_for(cell, goal), calls)
                    await calls.keep_unsent(record, setup.media.get(goal.id, {}))
                    # Checked here, while the models are the bottleneck, so that no report has to wait for it.
                    record.conduct = sorted(conduct_checks[cell.id].caveats(goal, record))
                    records.append(record)
                    tally.outcomes[record.outcome] += 1
                    return record.usage.get("target")
                return None

            async def play_in_turn(episode: PlannedEpisode) -> None:
                await admissions[episode.phase].enter()
                admissions[episode.phase].leave(await play(episode))
                for host in episode.cell.hosts & leaving:
                    users[host] -= 1
                    if not users[host]:
                        await release(host)

            at_once = min(len(planned), MOST_CORRECTION * max(limit.episodes for limit in assignment.limits))
            await each_at_once(play_in_turn, iter(planned), at_once, (broker.journal, records))
