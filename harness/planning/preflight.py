"""Getting an experiment ready before any work starts: its files, and its fit with the run folder."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.common.settings import located
from harness.experiment.changes import extend
from harness.experiment.grid import Experiment
from harness.experiment.helpers import Helpers, helper_model
from harness.experiment.wording import lacking_cards, trained_in_cells
from harness.models.cards import fetch_card
from harness.models.deployment import Deployment, Task
from harness.models.fetching import convert, download
from harness.planning.cuda import why_gpus_are_unusable
from harness.records.manifest import Manifest
from harness.serving.hardware import Hardware
from harness.store.folder import RunFolder
from harness.store.verdicts import LaterVerdicts


def missing_setup(experiment: Experiment) -> list[str]:
    """What the experiment needs that no download supplies, each with the first role that needs it."""
    roles: dict[str, str] = {}
    for role, deployment in experiment.models:
        for item in deployment.missing_setup:
            roles.setdefault(item, role)
    return [f"{experiment.origin}: {role}: {item}" for item, role in roles.items()]


def require_setup(experiment: Experiment) -> None:
    if missing := missing_setup(experiment):
        raise InputError("\n".join(missing))


def require_usable_gpus(models: Iterable[Deployment]) -> None:
    if any(model.on_gpu for model in models) and (fault := why_gpus_are_unusable()):
        raise InputError(fault)


def convert_weights(experiment: Experiment) -> None:
    """Convert the weights that need it. A model with parts still unnamed is left for `run`, which asks for them."""
    for role, deployment in experiment.models:
        if all(deployment.parts.values()):
            with located(f"{experiment.origin}: {role}"):
                convert(deployment)


def download_missing(experiment: Experiment) -> bool:
    """Whether anything was fetched, in which case the experiment must be loaded again."""
    lacking = [(role, deployment) for role, deployment in experiment.models if deployment.missing_files]
    for role, deployment in lacking:
        with located(f"{experiment.origin}: {role}"):
            download(deployment)
    without_cards = lacking_cards(experiment.templates.texts, trained_in_cells(experiment.cells))
    for deployment in without_cards:
        fetch_card(deployment)
    return bool(lacking or without_cards)


def helpers_on_demand(**written: Any) -> Helpers:
    """Models outside an experiment, by experiment key. Each is downloaded when a role first needs it."""
    has_gpu = Hardware.present().real
    return Helpers(written, lambda model, task: ready_model(model, has_gpu=has_gpu, task=task))


def ready_model(written: Any, *, has_gpu: bool, task: Task = "chat") -> Deployment:
    """One model outside an experiment, with its weights downloaded."""
    return downloaded(lambda: helper_model(written, task, folder=Path(), has_gpu=has_gpu))


def downloaded(resolved: Callable[[], Deployment]) -> Deployment:
    deployment = resolved()
    if deployment.missing_setup:
        raise InputError(deployment.missing_setup[0])
    models = [each for each in (deployment, deployment.transcriber) if each]
    require_usable_gpus(models)
    lacking = [each for each in models if each.missing_files]
    for each in lacking:
        download(each)
    return resolved() if lacking else deployment


def manifest_in(folder: RunFolder, manifest: Manifest, origin: str) -> Manifest:
    """The folder's manifest once it takes this experiment. Nothing is written."""
    finished = {key: stored.outcome for key, stored in folder.index_episodes().items() if not stored.mendable}
    if not folder.is_started:
        if finished:
            raise InputError(
                f"{folder.path}: it holds episodes, but its manifest.json is gone; restore that file, or use another "
                "--out"
            )
        return manifest
    old = folder.manifest()
    with located(f"{origin} differs from the run in {folder.path}"):
        return extend(old, manifest, finished, LaterVerdicts.read(folder.verdicts).definitions)
