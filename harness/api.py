"""The Python interface. The commands are thin wrappers around it."""

import logging
import os
from pathlib import Path
from typing import Any

from harness.common.errors import counted
from harness.engine.records import UNDECIDED
from harness.experiment.grid import Source, load_experiment
from harness.report.run import Run
from harness.runtime.driver import Effort, RunOptions, execute
from harness.runtime.hardware import Hardware
from harness.runtime.plan import Plan, plan_of
from harness.runtime.preflight import download_missing
from harness.store.folder import RunFolder

__all__ = ["FinishedRun", "Plan", "Run", "download", "load", "plan", "run", "submit"]

log = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]


class FinishedRun(Run):
    """A run as `run` left it. The counts cover the episodes that were asked for, not other shards or earlier cells."""

    def __init__(self, path: StrPath, effort: Effort, *, is_pilot: bool) -> None:
        super().__init__(path)
        self.episodes_run = effort.tally.done
        self.calls_made = effort.tally.calls_made
        self.calls_reused = effort.tally.calls_reused
        stored = [self._stored.get(key) for key in effort.scope]
        self.undecided = sum(episode is None or episode.outcome in UNDECIDED for episode in stored)
        self.mendable = sum(episode is None or episode.mendable for episode in stored)
        self.projection = effort.projection() if is_pilot else None


def plan(experiment: Source, *, gpus: int | None = None, gpu_memory: float | None = None, nodes: int = 1) -> Plan:
    """Check an experiment, given as a path or a mapping, and say what it would do here or on the hardware described."""
    hardware = Hardware.described(gpus, gpu_memory, nodes)
    return plan_of(load_experiment(experiment, has_gpu=hardware.real), hardware)


def run(
    experiment: Source,
    out: StrPath,
    *,
    shard: str = "0/1",
    pilot: int | None = None,
    executor: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    nodes: int = 1,
    gpus: int | None = None,
    gpu_memory: float | None = None,
    require_gpus: bool = False,
) -> FinishedRun:
    """Run an experiment into the folder `out`, or resume it there. Bad input raises `InputError`."""
    where = {"executor": executor, "address": address, "workers": workers, "nodes": nodes, "require_gpus": require_gpus}
    options = RunOptions.parse({"shard": shard, "pilot": pilot, "gpus": gpus, "gpu_memory": gpu_memory, **where})
    finished = FinishedRun(out, execute(experiment, RunFolder(out), options), is_pilot=bool(pilot))
    log.info("%s made, %s saved by reuse", counted(finished.calls_made, "call"), f"{finished.calls_reused:,}")
    return finished


def load(run: StrPath) -> Run:
    """Open a run folder, finished or not."""
    return Run(run)


def download(experiment: Source) -> list[Path]:
    """Fetch every model and adapter that an experiment names, and return their folders."""
    # The run may be meant for GPUs that this machine lacks.
    download_missing(load_experiment(experiment, has_gpu=True))
    models = [model for _, model in load_experiment(experiment, has_gpu=True).models]
    return list(dict.fromkeys(folder for model in models for folder in (model.folder, model.adapter) if folder))


def submit(
    experiment: StrPath,
    out: StrPath,
    *,
    site: StrPath | None = None,
    pilot: int | None = None,
    dry_run: bool = False,
    **settings: Any,
) -> str:
    """Queue an experiment on Slurm and return the job's id, or in a dry run its script. `settings` override `site`."""
    from harness.runtime.slurm import Site, script_for, submit_script

    folder = RunFolder(out)
    script = script_for(
        Path(experiment), folder, Site.load(Path(site) if site else None, settings), pilot, dry_run=dry_run
    )
    return script if dry_run else submit_script(script, folder)
