"""Starts or resumes a run: checks, lease, manifest, and then the episodes that are left, phase by phase."""

import itertools
import logging
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field, model_validator

from harness.common.errors import InputError, counted
from harness.common.hashing import digest
from harness.common.settings import Settings, located
from harness.experiment.grid import Experiment, Source, load_experiment
from harness.experiment.manifest import manifest_of
from harness.models import ModelUnavailable
from harness.models.calls import ModelMisconfigured
from harness.planning import preflight
from harness.planning.measured import measurements_in
from harness.planning.outdated import notes_on_outdated
from harness.planning.plan import default_executor, notes_on
from harness.planning.reuse import Reuse, offering_reuse, reuse_of
from harness.planning.started import backends_of_run
from harness.records.manifest import Manifest
from harness.runtime.cluster.nodes import joined_cluster, own_cluster
from harness.runtime.concurrency import run_to_end
from harness.runtime.executor import Executor, LocalExecutor
from harness.runtime.ledger import Ledger, PlannedEpisode
from harness.runtime.progress import Tally, showing
from harness.runtime.replayed import copy_replayed_media
from harness.runtime.reusing import replay_whole_episodes, runs_that_gave_nothing
from harness.runtime.schedule import Scheduler, Stretch
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import place, require_fit, seconds_of
from harness.store.folder import RunFolder
from harness.store.lease import Shard, hold_lease

log = logging.getLogger(__name__)


class RunOptions(Settings):
    shard: str = "0/1"
    pilot: int | None = Field(None, ge=1)
    executor: Literal["local", "ray"] | None = None
    address: str | None = None
    workers: int | None = Field(None, ge=1)
    nodes: int = Field(1, ge=1)
    gpus: int | None = Field(None, ge=0)
    gpu_memory: float | None = Field(None, gt=0)
    require_gpus: bool = False

    @property
    def needs_ray(self) -> bool:
        return bool(self.address or self.workers or self.nodes > 1)

    @model_validator(mode="after")
    def _agree(self) -> "RunOptions":
        if self.executor == "local" and self.needs_ray:
            raise ValueError("address, workers and nodes need the ray executor")
        if self.address and self.nodes > 1:
            raise ValueError("nodes starts a cluster and address joins one; give only one of them")
        return self


@dataclass(frozen=True)
class Effort:
    """What one `run` did. `scope` has the cell and goal ids of its shard or pilot; `whole` counts all episodes."""

    scope: frozenset[tuple[str, str]]
    whole: int
    tally: Tally
    seconds: float
    hardware: Hardware
    growth: float | None = None
    """How many times as long as these episodes' calls all calls would take. By default, as their number grows."""
    experiment: Experiment | None = None

    def projection(self) -> dict[str, float] | None:
        """How long the whole experiment would take on this hardware. Only the time spent on calls grows."""
        if not (self.tally.done and self.tally.calls_made):
            return None
        growth = self.growth or self.whole / self.tally.done
        hours = (self.seconds + self.tally.serving_seconds * (growth - 1)) / 3600
        devices = self.hardware.gpus or len(self.hardware.nodes)
        return {"episodes": self.whole, "hours": hours, "devices": devices, "device_hours": hours * devices}


def execute(source: Source, folder: RunFolder, options: RunOptions, reused: Sequence[RunFolder] = ()) -> Effort:
    shard = Shard.parse(options.shard)
    with ExitStack() as stack:
        executor: Executor | None = None
        if options.address:  # the cluster's GPUs decide backends and precision
            stack.enter_context(joined_cluster(options.address))
            executor = _ray_executor(options)
        hardware = executor.hardware if executor else Hardware.present(options.gpus, options.gpu_memory, options.nodes)
        if options.require_gpus and not hardware.real:
            raise InputError("GPUs are required, but nvidia-smi is missing, fails or shows none")
        with offering_reuse(source, folder, reused):
            backends = backends_of_run(folder, reused)
        with backends:
            experiment = _ready(source, hardware)
        with located(experiment.origin):
            manifest = manifest_of(experiment)
        reuse = reuse_of(experiment, reused)
        with offering_reuse(source, folder, reused):
            ledger = _open_ledger(experiment, manifest, folder, shard, reuse, stack)

        # Episodes go goal by goal, so that cells make their shared calls together and a partial run is balanced.
        goals = experiment.shuffled_goals[: options.pilot][shard.index :: shard.count]
        pairs = itertools.product(goals, experiment.cells)
        scope = [PlannedEpisode(rank, goal, cell) for rank, (goal, cell) in enumerate(pairs)]
        planned = ledger.unfinished(scope)
        log.info("%s to run, %s finished before", counted(len(planned), "episode"), f"{len(scope) - len(planned):,}")
        tally, seconds, faults = Tally(total=len(planned)), 0.0, list[ModelUnavailable]()
        for note in (*notes_on_outdated(folder, experiment), *reuse.notes):
            log.warning("%s", note)
        copy_replayed_media(planned, ledger)
        planned = replay_whole_episodes(planned, reuse, ledger, tally)
        if planned:
            # A pilot's phases do not overlap, so that its loading and its calls can be timed apart.
            scheduling = Scheduler(measurements_in(folder), overlap=not options.pilot, loads_ahead=not reuse.runs)
            executor = executor or _start_executor(scheduling(planned, hardware), hardware, options, folder, stack)
            started = time.monotonic()
            with showing(tally):
                faults = run_to_end(_run_phases(executor, scheduling, planned, ledger, tally))
            seconds = time.monotonic() - started
    for run in runs_that_gave_nothing(reuse, folder):
        log.warning("nothing was reused from %s: this run needed no call that only that run has", run.folder.path)
    for fault in faults:
        if isinstance(fault, ModelMisconfigured):
            raise InputError(f"{experiment.origin}: {fault}")
        log.error("stopped asking a model: %s", fault)
    whole = len(experiment.cells) * len(experiment.shuffled_goals)
    hardware = executor.hardware if executor else hardware
    growth = _growth(experiment, planned, hardware, folder) if options.pilot and planned else None
    return Effort(frozenset(episode.key for episode in scope), whole, tally, seconds, hardware, growth, experiment)


def _growth(experiment: Experiment, piloted: list[PlannedEpisode], hardware: Hardware, folder: RunFolder) -> float:
    """How many times as long the whole run should take as its pilot, by the cost model.

    A pilot leaves batches partly empty, so the time grows less than the number of episodes does.
    """
    measurements = measurements_in(folder)
    pilot = [phase for each in Scheduler(measurements, overlap=False)(piloted, hardware) for phase in each.phases]
    whole = place(experiment.cells, experiment.shuffled_goals, hardware, measurements)
    return max(1.0, seconds_of(whole, loading=False) / seconds_of(pilot, loading=False))


def _ready(source: Source, hardware: Hardware) -> Experiment:
    """The checked experiment, with its weights downloaded."""
    experiment = load_experiment(source, has_gpu=hardware.real)
    preflight.require_setup(experiment)
    preflight.require_usable_gpus(model for _, model in experiment.models)
    with located(experiment.origin):  # before the downloads, which may take an hour
        require_fit(experiment.cells, experiment.shuffled_goals, hardware)
    if preflight.download_missing(experiment):
        experiment = load_experiment(source, has_gpu=hardware.real)
    for note in notes_on(experiment):
        log.warning("%s", note)
    if hardware.gpus and not hardware.real:
        log.warning("there is no real GPU, so the models are placed on %s but compute on the CPU", hardware)
    return experiment


def _open_ledger(
    experiment: Experiment, manifest: Manifest, folder: RunFolder, shard: Shard, reuse: Reuse, stack: ExitStack
) -> Ledger:
    if folder.is_started:
        folder.read_manifest()  # leave a folder that is not ours untouched
    folder.create()
    if not os.access(folder.leases, os.W_OK):
        raise InputError(f"{folder.path}: you may not change this run")
    goals = [goal.to_json() for goal in manifest.goals]
    version = digest(sorted(cell.id for cell in experiment.cells), goals, experiment.file.shuffle_seed)
    lease = stack.enter_context(hold_lease(folder.leases, shard, version))
    folder.write_manifest(preflight.manifest_in(folder, manifest, experiment.origin))
    return Ledger.open(folder, lease, reuse.runs)


def _start_executor(
    stretches: list[Stretch], hardware: Hardware, options: RunOptions, folder: RunFolder, stack: ExitStack
) -> Executor:
    phases = [phase for stretch in stretches for phase in stretch.phases]
    if (options.executor or ("ray" if options.needs_ray else default_executor(phases))) == "local":
        return LocalExecutor(hardware, timed=bool(options.pilot))
    log.info("starting Ray")
    stack.enter_context(own_cluster(hardware.nodes[0], options.nodes, folder))
    return _ray_executor(options)


def _ray_executor(options: RunOptions) -> Executor:
    from harness.runtime.cluster.executor import RayExecutor

    return RayExecutor(options.gpus, options.gpu_memory, options.workers, timed=bool(options.pilot))


async def _run_phases(
    executor: Executor, scheduling: Scheduler, planned: list[PlannedEpisode], ledger: Ledger, tally: Tally
) -> list[ModelUnavailable]:
    try:
        while True:
            faults: list[ModelUnavailable] = []
            stretches, begun, calls_before = scheduling(planned, executor.hardware), 0, tally.calls_made
            count = sum(len(stretch.phases) for stretch in stretches)
            for stretch in stretches:
                episodes = ledger.unfinished(stretch.episodes) if begun else stretch.episodes
                for phase in stretch.phases:
                    begun += 1
                    if count > 1:
                        models = ", ".join(host.label for host in phase.hosts.values())
                        log.info("phase %d of %d: %s", begun, count, models)
                if episodes:
                    faults += await executor.run(replace(stretch, episodes=episodes), ledger, tally)
            # An episode whose judges do not fit together gets one of them further in each pass through the phases.
            if count > 1 and not faults and tally.calls_made > calls_before and (left := ledger.unfinished(planned)):
                planned = left
                continue
            if not (faults and await executor.adapt()):
                return faults
            log.warning("a node was lost; placing the models again on what is left")
            ledger = Ledger.open(ledger.folder, ledger.lease, ledger.reused)
            planned = ledger.unfinished(planned)
            tally.total = tally.done + len(planned)
            if not planned:
                return []
    finally:
        await executor.close()
