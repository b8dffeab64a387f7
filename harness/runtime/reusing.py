"""The steps that a run takes before and after its phases when it reuses other runs."""

from harness.models import Reply, Request
from harness.models.calls import NotLoaded
from harness.planning.reuse import Reuse
from harness.runtime.admission import Limit
from harness.runtime.concurrency import run_to_end
from harness.runtime.ledger import Ledger, PlannedEpisode
from harness.runtime.progress import Tally, showing
from harness.runtime.schedule import Assignment
from harness.runtime.worker import work_through
from harness.serving.placement.forecast import MOST_OPEN_EPISODES
from harness.store.damage import parse_journal_line
from harness.store.folder import RunFolder
from harness.store.lines import files_of_lines, read_lines
from harness.store.other_runs import OtherRun


def replay_whole_episodes(
    planned: list[PlannedEpisode], reuse: Reuse, ledger: Ledger, tally: Tally
) -> list[PlannedEpisode]:
    """Replay, with no model, the episodes that the other runs have whole. Only the returned ones then need GPUs."""

    async def no_model(host: str, request: Request, rank: int) -> Reply:
        raise NotLoaded

    async def release(host: str) -> None: ...

    if not (whole := [episode for episode in planned if episode.key in reuse.episodes]):
        return planned
    with showing(tally):
        assignment = Assignment(whole, [Limit(MOST_OPEN_EPISODES)], frozenset())
        run_to_end(work_through(assignment, ledger, no_model, release, tally))
    return ledger.unfinished(planned)


def runs_that_gave_nothing(reuse: Reuse, folder: RunFolder) -> list[OtherRun]:
    """The reused runs that supplied no call.

    This reads the journal, since an earlier start or another shard may have taken a run's calls.
    """
    idle = {run.name: run for run in reuse.runs}
    for path in files_of_lines(folder.calls):
        for _, _, call in read_lines(path, b'{"entry"', parse_journal_line) if idle else ():
            idle.pop(call.get("reused_from"), None)
    return list(idle.values())
