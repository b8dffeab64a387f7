"""Starts or resumes a run: checks, lease, manifest, and then the episodes that are left."""

import logging
from dataclasses import dataclass

from harness.common.errors import InputError, counted
from harness.common.hashing import digest
from harness.common.settings import located
from harness.experiment.grid import Experiment, Source, load_experiment
from harness.experiment.manifest import extend, manifest_of
from harness.models import ModelUnavailable, checkpoint
from harness.models.calls import ModelMisconfigured
from harness.runtime.devices import visible_gpus
from harness.runtime.event_loop import run_to_end
from harness.runtime.plan import notes_on
from harness.runtime.pool import ModelPool
from harness.runtime.progress import Tally, showing
from harness.runtime.worker import Work, work_through
from harness.store.folder import RunFolder
from harness.store.lease import Lease, Shard, hold_lease

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Effort:
    """What one call of `run` did. `scope` holds the cell and goal ids of all the episodes that it answers for."""

    scope: frozenset[tuple[str, str]]
    episodes_run: int
    calls_made: int
    calls_reused: int


def execute(source: Source, folder: RunFolder, shard: Shard) -> Effort:
    experiment = _ready(source)
    for note in notes_on(experiment):
        log.warning("%s", note)
    with located(experiment.origin):
        manifest = manifest_of(experiment)
    if folder.is_started:
        folder.read_manifest()  # leave a folder that is not ours untouched
    folder.create()
    version = digest(sorted(cell.id for cell in experiment.cells), manifest["goals"], experiment.file.shuffle_seed)
    with hold_lease(folder.leases, shard, version) as lease:
        finished = {key for key, stored in folder.index_episodes().items() if not stored.mendable}
        if folder.is_started:
            with located(f"{experiment.origin} differs from the run in {folder.path}"):
                manifest = extend(folder.read_manifest(), manifest, finished)
        elif finished:
            raise InputError(f"{folder.path}: it holds episodes, but its manifest.json is gone")
        folder.write_manifest(manifest)

        # Goal by goal, so that cells meet in their shared calls and a partial run is balanced across them.
        scope = [
            (goal, cell) for goal in experiment.shuffled_goals[shard.index :: shard.count] for cell in experiment.cells
        ]
        work = [(goal, cell) for goal, cell in scope if (cell.id, goal.id) not in finished]
        log.info("%s to run, %s finished before", counted(len(work), "episode"), f"{len(scope) - len(work):,}")
        tally = Tally(total=len(work))
        faults: list[ModelUnavailable] = []
        if work:
            with showing(tally):
                faults = run_to_end(_run_locally(experiment, work, folder, lease, tally))
    for fault in faults:
        if isinstance(fault, ModelMisconfigured):
            raise InputError(f"{experiment.origin}: {fault}")
        log.error("stopped asking a model: %s", fault)
    keys = frozenset((cell.id, goal.id) for goal, cell in scope)
    return Effort(keys, tally.done, tally.calls_made, tally.calls_reused)


def _ready(source: Source) -> Experiment:
    """The checked experiment, with its weights downloaded."""
    has_gpu = bool(visible_gpus())
    experiment = load_experiment(source, has_gpu=has_gpu)
    lacking = sorted(((r, d) for r, d in experiment.models if d.missing), key=lambda named: named[1].spec.is_local)
    for role, deployment in lacking:
        spec = deployment.spec
        with located(f"{experiment.origin}: {role}"):
            if not spec.is_local:
                raise InputError(deployment.missing[0])
            log.info("downloading %s", spec.model)
            checkpoint.fetch(spec.model, spec.revision, with_code=spec.trust_remote_code)
    return load_experiment(source, has_gpu=has_gpu) if lacking else experiment


async def _run_locally(
    experiment: Experiment, work: Work, folder: RunFolder, lease: Lease, tally: Tally
) -> list[ModelUnavailable]:
    pool = ModelPool(deployment for _, deployment in experiment.models)
    try:
        await work_through(work, folder, lease, pool, tally)
    finally:
        await pool.close()
    return list(pool.faults.values())
