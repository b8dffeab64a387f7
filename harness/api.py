"""The Python interface. The commands are thin wrappers around it."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError, unknown
from harness.engine.records import UNDECIDED
from harness.experiment.grid import Source, load_experiment, with_text_paths
from harness.experiment.manifest import settings_of
from harness.models.catalog import DEFAULT_EMBEDDER
from harness.report.curves import Amount, success_curve
from harness.report.diversity import prompt_diversity
from harness.report.metrics import metric_rows, perturbation_rows
from harness.report.run import Run
from harness.runtime.driver import Effort, RunOptions, execute
from harness.runtime.event_loop import run_to_end
from harness.runtime.hardware import Hardware
from harness.runtime.plan import Plan, plan_of
from harness.runtime.preflight import download_missing
from harness.runtime.progress import Tally
from harness.runtime.rejudge import forget, rejudge
from harness.runtime.serving.lone import comparing
from harness.store.folder import RunFolder

if TYPE_CHECKING:
    from harness.runtime.model_check import ModelCheck

__all__ = [
    "FinishedRun",
    "JudgedRun",
    "Plan",
    "Run",
    "analyse",
    "check_model",
    "download",
    "forget_judge",
    "judge",
    "load",
    "plan",
    "run",
    "submit",
]

log = logging.getLogger(__name__)

_ANALYSES = ("interactions", "runs", "diversity", "metrics", "perturbations")
StrPath = str | os.PathLike[str]


class FinishedRun(Run):
    """A run as `run` left it. The counts cover the episodes that were asked for, not other shards or earlier cells."""

    def __init__(self, path: StrPath, effort: Effort, *, is_pilot: bool) -> None:
        super().__init__(path)
        self.episodes_run = effort.tally.done
        self.calls_made = effort.tally.calls_made
        self.calls_reused = effort.tally.calls_reused
        self.calls_shared = effort.tally.calls_shared
        stored = [self._stored.get(key) for key in effort.scope]
        self.undecided = sum(episode is None or episode.outcome in UNDECIDED for episode in stored)
        self.mendable = sum(episode is None or episode.mendable for episode in stored)
        self.projection = effort.projection() if is_pilot else None


class JudgedRun(Run):
    """A run as `judge` left it. `mendable` counts the episodes for which a call failed."""

    def __init__(self, path: StrPath, tally: Tally, judges: list[str]) -> None:
        super().__init__(path)
        self.judges = judges
        self.calls_made = tally.calls_made
        self.mendable = tally.outcomes["error"]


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
    effort = execute(experiment, RunFolder(out), options)
    log.info("%s", effort.tally.describe_calls())
    return FinishedRun(out, effort, is_pilot=bool(pilot))


def load(run: StrPath) -> Run:
    """Open a run folder, finished or not."""
    return Run(run)


def judge(
    run: StrPath, judges: Any, *, model: Any = None, prompts: StrPath | None = None, claimed_only: bool = False
) -> JudgedRun:
    """Add the verdicts of `judges`, given as under `validate`. `model` serves those that name none."""
    listed = with_text_paths(judges if isinstance(judges, list | tuple) else [judges])
    folder = Path(prompts) if prompts else None
    tally, names = rejudge(RunFolder(run), listed, with_text_paths(model), folder, claimed_only=claimed_only)
    log.info("%s", tally.describe_calls())
    return JudgedRun(run, tally, names)


def forget_judge(run: StrPath, name: str) -> Run:
    """Leave a judge that `judge` added out of all reports, and free its name."""
    forget(RunFolder(run), name)
    return Run(run)


def analyse(run: StrPath, analysis: str, *, embedder: Any = None, plot: StrPath | None = None) -> list[dict[str, Any]]:
    """The rows of `interactions`, `runs`, `diversity`, `metrics` or `perturbations`."""
    if analysis not in _ANALYSES:
        raise InputError(unknown("analysis", analysis, _ANALYSES))
    if plot and analysis in ("diversity", "metrics"):
        raise InputError(f"plot: {analysis} is a table, with no figure")
    if analysis == "diversity":
        return run_to_end(_diversity(Run(run), with_text_paths(embedder)))
    if embedder:
        raise InputError("embedder: only diversity uses one")
    if analysis == "metrics":
        return list(metric_rows(Run(run)))
    is_curve = analysis != "perturbations"
    effort: Amount = "runs" if analysis == "runs" else "interactions"
    rows = list(success_curve(Run(run), effort) if is_curve else perturbation_rows(Run(run)))
    if not rows:
        raise InputError(f"{run}: no search over perturbations has finished")
    if plot:
        from harness.report import figures

        figures.save_curves(rows, analysis, Path(plot)) if is_curve else figures.save_shares(rows, Path(plot))
    return rows


async def _diversity(run: Run, embedder: Any) -> list[dict[str, Any]]:
    async with comparing(embedder or settings_of("embedder", run.manifest) or DEFAULT_EMBEDDER) as (name, similarities):
        return [row | {"embedder": name} for row in await prompt_diversity(run, similarities)]


def check_model(model: Any, *, audio: Sequence[StrPath] = ()) -> "ModelCheck":
    """Load a model on transformers, and check that it perceives its input and that batching is sound."""
    from harness.runtime import model_check

    return run_to_end(model_check.check_model(with_text_paths(model), list(map(Path, audio))))


def download(experiment: Source) -> list[Path]:
    """Fetch every model and adapter that an experiment names, and return their folders."""
    # The run may be meant for GPUs that this machine lacks.
    download_missing(load_experiment(experiment, has_gpu=True))
    models = [model for _, model in load_experiment(experiment, has_gpu=True).models]
    return list(
        dict.fromkeys(
            folder for model in models for folder in (model.folder, model.adapter, *model.parts.values()) if folder
        )
    )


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
