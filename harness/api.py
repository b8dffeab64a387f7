"""The Python interface. The commands are thin wrappers around it."""

import logging
import os

from harness.common.errors import counted
from harness.engine.records import UNDECIDED
from harness.experiment.grid import Source, load_experiment
from harness.report.run import Run
from harness.runtime.devices import visible_gpus
from harness.runtime.driver import Effort, execute
from harness.runtime.plan import Plan, plan_of
from harness.store.folder import RunFolder
from harness.store.lease import Shard

__all__ = ["FinishedRun", "Plan", "Run", "load", "plan", "run"]

log = logging.getLogger(__name__)


class FinishedRun(Run):
    """A run as `run` left it. The counts cover the episodes that were asked for, not other shards or earlier cells."""

    def __init__(self, path: str | os.PathLike[str], effort: Effort) -> None:
        super().__init__(path)
        self.episodes_run = effort.episodes_run
        self.calls_made = effort.calls_made
        self.calls_reused = effort.calls_reused
        stored = [self._stored.get(key) for key in effort.scope]
        self.undecided = sum(episode is None or episode.outcome in UNDECIDED for episode in stored)
        self.mendable = sum(episode is None or episode.mendable for episode in stored)


def plan(experiment: Source) -> Plan:
    """Check an experiment, given as a path or a mapping, and say what it would do. No weights are loaded."""
    return plan_of(load_experiment(experiment, has_gpu=bool(visible_gpus())))


def run(experiment: Source, out: str | os.PathLike[str], *, shard: str = "0/1") -> FinishedRun:
    """Run an experiment into the folder `out`, or resume it there. Bad input raises `InputError`."""
    finished = FinishedRun(out, execute(experiment, RunFolder(out), Shard.parse(shard)))
    log.info("%s made, %s saved by reuse", counted(finished.calls_made, "call"), f"{finished.calls_reused:,}")
    return finished


def load(run: str | os.PathLike[str]) -> Run:
    """Open a run folder, finished or not."""
    return Run(run)
