"""A job's script, and the checks that come before it."""

import logging
import math
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import jinja2

from harness.common.errors import InputError, counted, duration_text, rounded_text
from harness.common.files import shipped
from harness.common.settings import located
from harness.experiment.grid import Experiment, load_experiment
from harness.experiment.manifest import manifest_of
from harness.planning import preflight
from harness.planning.estimate import disk_gb
from harness.planning.measured import Remainder
from harness.planning.plan import notes_for
from harness.planning.reuse import Reuse, advice_to_reuse, offering_reuse, reuse_of
from harness.planning.started import backends_of_run
from harness.runtime.slurm.options import carried_variables, gpus_per_node, notes_on, own_gpu_request, resources
from harness.runtime.slurm.site import Site
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import seconds_of
from harness.store.folder import RunFolder
from harness.store.lease import live_holders

log = logging.getLogger(__name__)


def script_for(
    path: Path, folder: RunFolder, site: Site, pilot: int | None, *, dry_run: bool, reused: Sequence[RunFolder] = ()
) -> str:
    """The job's script, after every check that a login node can make. A dry run only warns of missing files."""
    for note in notes_on(site):
        log.warning("%s", note)
    site = site.model_copy(update={"gpus": gpus_per_node(site)})
    hardware = Hardware((site.gpus or 0,) * site.nodes, site.gpu_memory, bool(site.gpus), site.gpu_type, site.cpus)
    with offering_reuse(path, folder, reused, "submit"):
        backends = backends_of_run(folder, reused)
    with backends:
        experiment = load_experiment(path, has_gpu=hardware.real)
    reuse = reuse_of(experiment, reused)
    asks_for_gpus = site.gpus is not None or own_gpu_request(site)
    if not asks_for_gpus and any(model.spec.is_local and model.spec.device != "cpu" for _, model in experiment.models):
        log.warning("no GPUs are asked for, so the models may run on CPUs; set --gpus")
    if pilot is not None and pilot < 1:
        raise InputError("pilot: expected 1 or more")
    if site.array > (goals := len(experiment.shuffled_goals[:pilot])):
        raise InputError(f"array: {site.array} shards are more than the {goals} goals; use at most one for each goal")
    if site.array > 1 and any(cell.checkpoints for cell in experiment.cells):
        log.warning("shards must find the same checkpoints, so use no array while the trainer still saves new ones")
    for note in (
        notes_for(experiment, hardware) + reuse.notes + _shortfalls(experiment, folder, hardware, site, pilot, reuse)
    ):
        log.warning("%s", note)
    obstacles = _obstacles(experiment, folder, site, reused)
    if obstacles and not dry_run:
        raise InputError("\n".join(obstacles))
    for obstacle in obstacles:
        log.warning("%s", obstacle)
    if dry_run and (site.container or site.setup):
        for item in preflight.missing_setup(experiment):
            log.warning("%s (unless %s supplies it)", item, "the container" if site.container else "setup")
    return _render(path, folder, site, pilot, reused)


def _shortfalls(
    experiment: Experiment, folder: RunFolder, hardware: Hardware, site: Site, pilot: int | None, reuse: Reuse
) -> list[str]:
    """Warnings, if the time limit or the free disk is less than the job is expected to need."""
    goals = experiment.shuffled_goals[:pilot]
    with located(experiment.origin):
        whole, of_a_job = (
            Remainder.of(experiment, folder, each, reuse.episodes) for each in (goals, goals[:: site.array])
        )
        phases = of_a_job.placed(hardware)
    warnings = []
    seconds, serving = seconds_of(phases), seconds_of(phases, loading=False)
    if site.seconds and seconds > (usable := site.seconds - site.warning_seconds):
        # Each start loads the models of at least one phase again.
        each_start = usable - (seconds - serving) / len(phases)
        if each_start <= 0:
            outcome = "it may be stopped before its models have loaded"
        elif (requeues := math.ceil((seconds - usable) / each_start)) > site.requeues:
            outcome = f"with {counted(site.requeues, 'requeue')} it may not finish"
        else:
            outcome = f"it will requeue itself about {counted(requeues, 'time')}, and load its models each time"
        expected = duration_text(seconds / 3600)
        warnings.append(f"the job may take {expected}, and its time limit is {site.time}, so {outcome}")
    existing = next(path for path in (folder.path.absolute(), *folder.path.absolute().parents) if path.exists())
    if (needed := disk_gb(whole)) > (free := shutil.disk_usage(existing).free / 1e9):
        warnings.append(
            f"the run may store {rounded_text(needed, 3)} GB, "
            f"and the disk of {folder.path} has {rounded_text(free, 3)} GB free"
        )
    return warnings


def _obstacles(experiment: Experiment, folder: RunFolder, site: Site, reused: Sequence[RunFolder]) -> list[str]:
    """Everything that would stop the job, so that the user can mend it all at once."""
    found = list(dict.fromkeys(item for _, model in experiment.models for item in model.missing_files))
    lacks_files = bool(found)
    if lacks_files:
        found.append(f"jobs run offline; first run: harness download {shlex.quote(experiment.origin)}")
    if holders := live_holders(folder.leases):
        advice = advice_to_reuse(experiment.origin, folder, reused, "submit")
        found.append(f"{folder.path}: {holders[0]} is already running it. {advice}")
    if not (site.container or site.setup):  # either may bring variables and packages that are not here
        found += preflight.missing_setup(experiment)
    if not (site.container or lacks_files):  # a model has no identity until its files are here
        try:
            with offering_reuse(experiment.origin, folder, reused, "submit"):
                preflight.manifest_in(folder, manifest_of(experiment), experiment.origin)
        except InputError as error:
            found.append(str(error))
    return found


def _render(path: Path, folder: RunFolder, site: Site, pilot: int | None, reused: Sequence[RunFolder]) -> str:
    out = folder.path.absolute()
    if re.search(r'["\\\n]', str(out)):
        raise InputError(f"{out}: Slurm cannot log to a path with a double quote, a backslash or a line break")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("jobs") / "slurm"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        comment_start_string="{##",
    )
    templates.filters["quote"] = lambda value: shlex.quote(str(value))
    return templates.get_template("job.sbatch.j2").render(
        site=site,
        name=re.sub(r"[^\w.-]", "_", path.stem),
        experiment=path.absolute(),
        out=out,
        logs=str(out / "slurm").replace("%", "%%"),
        pilot=pilot,
        reused=[each.path.absolute() for each in reused],
        harness=f"{site.container} harness" if site.container else shlex.join([sys.executable, "-m", "harness"]),
        resources=resources(site),
        carried=carried_variables(site),
    )
