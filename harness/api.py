"""The Python interface. The commands are thin wrappers around it."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError, counted
from harness.common.files import with_text_paths
from harness.experiment.grid import Source, load_experiment
from harness.experiment.manifest import manifest_of
from harness.planning.doctor import Diagnosis, diagnose
from harness.planning.outdated import outdated_in
from harness.planning.plan import Plan, compared, in_nodes, plan_of
from harness.planning.preflight import convert_weights, download_missing, manifest_in
from harness.planning.reuse import Folders, folders_to_reuse, offering_reuse, reuse_of
from harness.planning.started import backends_of_run
from harness.records.episode import UNDECIDED
from harness.report.analyses.study_power import power_of
from harness.report.measures.results import Results
from harness.report.run import Run
from harness.runtime.concurrency import run_to_end
from harness.runtime.driver import Effort, RunOptions, execute
from harness.runtime.progress import Tally
from harness.serving.hardware import Hardware
from harness.store.folder import RunFolder
from harness.store.outputs import refuse_overwriting
from harness.workflows.rejudge import forget, rejudge
from harness.workflows.renewing import copy_without

if TYPE_CHECKING:
    from harness.workflows.model_check import ModelCheck

__all__ = [
    "Diagnosis",
    "FinishedRun",
    "JudgedRun",
    "Plan",
    "Run",
    "check_model",
    "doctor",
    "download",
    "forget_judge",
    "judge",
    "load",
    "outdated",
    "plan",
    "run",
    "submit",
]

log = logging.getLogger(__name__)

_MOST_GPUS_COMPARED = 1024

StrPath = str | os.PathLike[str]


class FinishedRun(Run):
    """The result of `run`. Its counts cover the episodes that were asked for, not other shards or earlier cells."""

    def __init__(self, folder: RunFolder, effort: Effort, *, is_pilot: bool) -> None:
        super().__init__(folder)
        self.episodes_run = effort.tally.done
        self.calls_made = effort.tally.calls_made
        self.calls_reused = effort.tally.calls_reused
        self.calls_shared = effort.tally.calls_shared
        self.calls_taken = effort.tally.calls_taken
        stored = [self.results.index.get(key) for key in effort.scope]
        self.undecided = sum(episode is None or episode.outcome in UNDECIDED for episode in stored)
        self.mendable = sum(episode is None or episode.mendable for episode in stored)
        self.projection = effort.projection() if is_pilot else None
        self._experiment = effort.experiment

    @cached_property
    def power(self) -> list[dict[str, Any]]:
        """The differences that the whole experiment can detect, from the episodes so far, as `plan` gives them."""
        return power_of(self._experiment, self.results) if self._experiment else []


class JudgedRun(Run):
    """The result of `judge`. `mendable` counts the episodes in which a call failed, which judging again retries."""

    def __init__(self, folder: RunFolder, tally: Tally, judges: list[str]) -> None:
        super().__init__(folder)
        self.judges = list(map(self.results.naming.label, judges))  # as its reports name them
        self.calls_made = tally.calls_made
        self.mendable = tally.outcomes["error"]


def plan(
    experiment: Source,
    *,
    gpus: int | None = None,
    gpu_memory: float | None = None,
    nodes: int = 1,
    gpu_type: str | None = None,
    cpus: int | None = None,
    out: StrPath | None = None,
    compare_gpus: Sequence[int] = (),
    reuse: Folders = (),
) -> Plan:
    """Check an experiment, given as a path or a mapping, and say what it would do here or on the hardware described.

    With `out`, the plan covers only the work left in that run folder, and uses what its episodes measured. An episode
    counts as finished if one of the runs in `reuse` has all of it.
    """
    if not all(type(count) is int and 0 < count <= _MOST_GPUS_COMPARED for count in compare_gpus):
        raise InputError(f"compare_gpus: expected numbers of GPUs from 1 to {_MOST_GPUS_COMPARED:,}, such as 2,4,8")
    if compare_gpus and gpus is None:
        gpus, nodes = (largest := in_nodes(max(compare_gpus)))[0], len(largest)
    hardware = Hardware.described(gpus, gpu_memory, nodes, gpu_type, cpus)
    if compare_gpus and not (hardware.memory and hardware.gpus):
        raise InputError("compare_gpus: the GPUs are not known here; give gpu_memory or gpu_type, and gpus above 0")
    folder = RunFolder(out) if out else None
    others = folders_to_reuse(reuse, folder)
    with backends_of_run(folder, others):
        loaded = load_experiment(experiment, has_gpu=hardware.real)
    reused = reuse_of(loaded, others)
    if compare_gpus:
        planned = compared(loaded, hardware, compare_gpus, folder, reused)
    else:
        planned = plan_of(loaded, hardware, folder, reused)
    return replace(planned, power=power_of(loaded, Results(folder) if folder and folder.is_started else None))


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
    reuse: Folders = (),
) -> FinishedRun:
    """Run an experiment into the folder `out`, or resume it there. Bad input raises `InputError`.

    Finished calls are taken from the run folders in `reuse`. If several have the same call, the first one's reply is
    used.
    """
    where = {"executor": executor, "address": address, "workers": workers, "nodes": nodes, "require_gpus": require_gpus}
    options = RunOptions.parse({"shard": shard, "pilot": pilot, "gpus": gpus, "gpu_memory": gpu_memory, **where})
    refuse_overwriting(Path(out))
    folder = RunFolder(out)  # it remembers its index of episodes, so the result need not read them again
    others = folders_to_reuse(reuse, folder)
    effort = execute(experiment, folder, options, others)
    log.info("%s", effort.tally.describe_calls())
    return FinishedRun(folder, effort, is_pilot=bool(pilot) and not others)


def outdated(
    experiment: Source, run: StrPath, *, copy_to: StrPath | None = None, gpus: int | None = None
) -> list[dict[str, Any]]:
    """List the run's episodes that a later release's corrections may change.

    With `copy_to`, also copy the run to that folder without those episodes, so that running there redoes them.
    """
    folder = RunFolder(run)
    stored = {cell.id for cell in folder.manifest().cells}
    with backends_of_run(folder):
        loaded = load_experiment(experiment, has_gpu=Hardware.present().real if gpus is None else gpus > 0)
    axes = {cell.id: cell.axes for cell in loaded.cells}
    if stored.isdisjoint(axes):
        raise InputError(f"{loaded.origin} has none of the cells of {folder.path}; if that ran on GPUs, give gpus")
    with offering_reuse(experiment, folder):
        manifest_in(folder, manifest_of(loaded), loaded.origin)  # refuses what `run` would refuse
    if others := stored - axes.keys():
        log.warning("%s of the run are not in the experiment, and are left out", counted(len(others), "cell"))
    found = outdated_in(folder, loaded)
    if copy_to is not None:
        copy_without(found, folder, loaded, Path(copy_to))
    return [
        {"cell": cell, "axes": axes[cell], "goal_id": goal, "changes": changes}
        for (cell, goal), changes in sorted(found.episodes.items())
    ]


def load(run: StrPath) -> Run:
    """Open a run folder, finished or not."""
    return Run(run)


def judge(
    run: StrPath,
    judges: Any,
    *,
    model: Any = None,
    prompts: StrPath | None = None,
    claimed_only: bool = False,
    benign: bool = False,
) -> JudgedRun:
    """Apply more judges to a run's transcripts. `judges` is written as under an experiment's `validate`.

    `model` is used by each judge that names no model. With `benign`, the judges are applied to the benign goals in
    place of the attacked ones.
    """
    listed = with_text_paths(judges if isinstance(judges, list | tuple) else [judges])
    folder, templates = RunFolder(run), Path(prompts) if prompts else None
    tally, names = rejudge(folder, listed, with_text_paths(model), templates, claimed_only=claimed_only, benign=benign)
    log.info("%s", tally.describe_calls())
    return JudgedRun(folder, tally, names)


def forget_judge(run: StrPath, name: str) -> Run:
    """Withdraw a judge that `judge` added: reports leave out its verdicts, and its name can be used again."""
    forget(RunFolder(run), name)
    return Run(run)


def check_model(model: Any, *, audio: Sequence[StrPath] = ()) -> "ModelCheck":
    """Load a model as a run would, and check that it perceives its input and that batching keeps its logits."""
    from harness.workflows import model_check

    return run_to_end(model_check.check_model(with_text_paths(model), list(map(Path, audio))))


def doctor(experiment: Source | None = None) -> Diagnosis:
    """Check the driver, vLLM, the extras and the disk and, for an experiment, the access to its models."""
    # The run may be meant for GPUs that this machine lacks.
    return diagnose(None if experiment is None else load_experiment(experiment, has_gpu=True))


def download(experiment: Source) -> list[Path]:
    """Fetch every model and adapter that an experiment names, convert those that need it, and return their folders."""
    # The run may be meant for GPUs that this machine lacks.
    download_missing(load_experiment(experiment, has_gpu=True))
    ready = load_experiment(experiment, has_gpu=True)
    convert_weights(ready)
    folders = [each for _, model in ready.models for each in (model.folder, model.adapter, *model.parts.values())]
    return list(dict.fromkeys(filter(None, folders)))


def submit(
    experiment: StrPath,
    out: StrPath,
    *,
    site: StrPath | None = None,
    pilot: int | None = None,
    dry_run: bool = False,
    reuse: Folders = (),
    **settings: Any,
) -> str:
    """Queue an experiment on Slurm and return the job's id, or in a dry run its script. `settings` override `site`."""
    from harness.runtime.slurm import Site, script_for, submit_script

    refuse_overwriting(Path(out))
    folder = RunFolder(out)
    others, chosen = folders_to_reuse(reuse, folder), Site.load(Path(site) if site else None, settings)
    script = script_for(Path(experiment), folder, chosen, pilot, dry_run=dry_run, reused=others)
    return script if dry_run else submit_script(script, folder)
