"""Builds the manifest that an experiment writes into its run folder."""

from importlib import metadata
from platform import python_version
from typing import Any

from harness.common.errors import InputError
from harness.experiment.axes import AXES
from harness.experiment.grid import Experiment
from harness.experiment.templates import known_templates
from harness.media import Media
from harness.models.deployment import Deployment
from harness.records.manifest import Manifest, StoredCell, StoredModel

_LIBRARIES = ("omni-harness", "torch", "transformers", "tokenizers", "llguidance", "vllm", "ray", "piper-tts", "optuna")


def manifest_of(experiment: Experiment) -> Manifest:
    cells: dict[str, StoredCell] = {}
    common = experiment.cells[0].common
    helpers = common.helpers.resolved
    for cell in experiment.cells:
        if cell.id in cells:
            axis = next(axis for axis in AXES if cells[cell.id].axes[axis] != cell.axes[axis])
            raise InputError(
                f"{axis}: {cells[cell.id].axes[axis]} and {cell.axes[axis]} are the same thing under two names; "
                "remove one"
            )
        deciding = dict.fromkeys((*cell.evaluators, *cell.common.validators))
        fallible = [judging.name for judging in deciding if not judging.judge.is_ground_truth]
        cells[cell.id] = StoredCell(
            id=cell.id,
            axes=cell.axes,
            fallible_judges=fallible,
            definition=cell.definition,
            checkpoints=dict(cell.checkpoints),
        )
    return Manifest(
        experiment=experiment.file.model_dump(mode="json", by_alias=True, exclude_none=True),
        versions=[{"python": python_version()} | {name: v for name in _LIBRARIES if (v := _version(name))}],
        models=[stored_model(role, deployment) for role, deployment in experiment.models],
        cells=list(cells.values()),
        media={
            goal: {kind: file.hash for kind, file in files.items() if isinstance(file, Media)}
            for goal, files in common.media.items()
        },
        prompts=_without_built_in(experiment.templates.texts),
        helpers={key: _settings(helpers[key]) for key in ("judge", "embedder", "transcriber") if key in helpers},
        goals=list(experiment.goal_set.goals),
        columns=experiment.goal_set.columns,
        replays=list(experiment.goal_set.replays),
    )


def _without_built_in(texts: dict[str, str]) -> dict[str, str]:
    """An earlier release's text would pass for the user's own."""
    known = known_templates() if texts else {}
    return {name: text for name, text in texts.items() if text not in known[name].built_in_texts}


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def stored_model(role: str, deployment: Deployment) -> StoredModel:
    folder = deployment.folder
    return StoredModel(
        role=role,
        key=deployment.key,
        identity=deployment.identity,
        revision=folder.name if folder and folder.parent.name == "snapshots" else None,
        settings=_settings(deployment),
    )


def _settings(deployment: Deployment) -> dict[str, Any]:
    return deployment.spec.model_dump(mode="json", exclude_unset=True)
