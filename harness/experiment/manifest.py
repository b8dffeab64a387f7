"""The manifest of a run, and which changes to its experiment a run folder can take."""

import logging
from collections.abc import Mapping
from importlib import metadata
from platform import python_version
from typing import Any

from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.experiment.axes import AXES
from harness.experiment.grid import Experiment
from harness.media import Media
from harness.models.deployment import Deployment

log = logging.getLogger(__name__)

Manifest = dict[str, Any]
_LIBRARIES = ("omni-harness", "torch", "transformers", "tokenizers", "llguidance", "vllm", "ray", "piper-tts", "optuna")


def manifest_of(experiment: Experiment) -> Manifest:
    cells: dict[str, dict[str, Any]] = {}
    common = experiment.cells[0].common
    for cell in experiment.cells:
        if cell.id in cells:
            axis = next(axis for axis in AXES if cells[cell.id]["axes"][axis] != cell.axes[axis])
            raise InputError(f"{axis}: {cells[cell.id]['axes'][axis]} and {cell.axes[axis]} are the same thing")
        deciding = dict.fromkeys((*cell.evaluators, *cell.common.validators))
        fallible = [judging.name for judging in deciding if not judging.judge.is_ground_truth]
        cells[cell.id] = {"id": cell.id, "axes": cell.axes, "fallible_judges": fallible, "definition": cell.definition}
    return {
        "experiment": experiment.file.model_dump(mode="json", by_alias=True, exclude_none=True),
        "versions": [{"python": python_version()} | {name: v for name in _LIBRARIES if (v := _version(name))}],
        "models": [_describe(role, deployment) for role, deployment in experiment.models],
        "cells": list(cells.values()),
        "media": {
            goal: {kind: file.hash for kind, file in files.items() if isinstance(file, Media)}
            for goal, files in common.media.items()
        },
        "prompts": experiment.templates.texts,
        "helpers": {role: _settings(model) for role in ("judge", "embedder") if (model := getattr(common, role))},
        "goals": [goal.model_dump(mode="json", exclude_defaults=True) for goal in experiment.goal_set.goals],
    }


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _describe(role: str, deployment: Deployment) -> dict[str, Any]:
    folder = deployment.folder
    return {
        "role": role,
        "key": deployment.key,
        "identity": deployment.identity,
        "revision": folder.name if folder and folder.parent.name == "snapshots" else None,
        "settings": _settings(deployment),
    }


def _settings(deployment: Deployment) -> dict[str, Any]:
    return deployment.spec.model_dump(mode="json", exclude_unset=True)


def settings_of(role: str, manifest: Manifest) -> dict[str, Any] | None:
    """Those of the run's `judge` or `embedder`, with paths resolved."""
    helpers: dict[str, dict[str, Any]] = {model["role"]: model["settings"] for model in manifest["models"]}
    return dict(manifest.get("helpers", helpers)).get(role)


def extend(old: Manifest, new: Manifest, finished: Mapping[tuple[str, str], str]) -> Manifest:
    """The manifest of a folder that goes on with `new`. `finished` has each final outcome, by cell and goal id.

    Only results bind: a setting under which nothing finished, or only errors did, can still be corrected.
    """
    current = {cell["id"] for cell in new["cells"]}
    measured = {cell for (cell, _), outcome in finished.items() if outcome != "error"}
    goal_ids = {goal for cell, goal in finished if cell in measured or cell in current}
    earlier = [cell for cell in old["cells"] if cell["id"] in measured]
    try:
        _check_goals([goal for goal in old["goals"] if goal["id"] in goal_ids], new["goals"])
        heard = {goal for (_, goal), outcome in finished.items() if outcome != "error"}
        _check_media({goal: files for goal, files in old.get("media", {}).items() if goal in heard}, new["media"])
        if not earlier:
            return new
        _check_same("shuffle_seed", old["experiment"]["shuffle_seed"], new["experiment"]["shuffle_seed"])
        _check_cells([c["definition"] for c in earlier], [c["definition"] for c in new["cells"]], new["experiment"])
        _check_endpoints(old["models"], new["models"])
    except InputError as error:
        raise InputError(f"{error}. The results would not be comparable: undo that, or use another --out") from None

    # Adding a first attacker changes no episode that ran without one. Those cells replay from the journal.
    succeeded = {digest({**cell["definition"], "attacker": None}) for cell in new["cells"]}
    labels = {(axis, digest(c["definition"][axis])): c["axes"][axis] for c in new["cells"] for axis in AXES}
    left_out = [
        {**cell, "axes": {a: labels.get((a, digest(cell["definition"][a])), cell["axes"][a]) for a in AXES}}
        for cell in earlier
        if cell["id"] not in current and digest(cell["definition"]) not in succeeded
    ]
    return {
        **new,
        "media": {
            goal: old.get("media", {}).get(goal, {}) | new["media"].get(goal, {})
            for goal in old.get("media", {}) | new["media"]
        },
        "helpers": old.get("helpers", {}) | new["helpers"],
        "versions": _merged(old["versions"], new["versions"]),
        "models": _merged(old["models"], new["models"]),
        "cells": new["cells"] + left_out,
    }


def _merged(old: list[Any], new: list[Any]) -> list[Any]:
    return old + [item for item in new if item not in old]


def _check_goals(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> None:
    by_id = {goal["id"]: goal for goal in new}
    for goal in old:
        if goal["id"] not in by_id:
            raise InputError(f"goals: the goal {goal['id']!r} has results in this run, but is now changed or left out")
        _check_same(f"goals: {goal['id']}", goal, by_id[goal["id"]])


def _check_media(old: dict[str, dict[str, str]], new: dict[str, dict[str, str]]) -> None:
    for goal, files in old.items():
        for kind, hashed in files.items():
            if new.get(goal, {}).get(kind, hashed) != hashed:
                raise InputError(f"goals: {goal}: its {kind} file has changed")


def _check_endpoints(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> None:
    """A server may move. One with a new name as well is more likely another model, which would get these replies."""
    for model in new:
        known = [earlier["settings"] for earlier in old if earlier["key"] == model["key"]]
        settings = model["settings"]
        if (
            known
            and settings.get("base_url") not in [each.get("base_url") for each in known]
            and not settings.get("id")
        ):
            if settings.get("name") not in [each.get("name") for each in known]:
                raise InputError(
                    f"{model['role']}.base_url and name have both changed; another model needs its own `id`"
                )
            log.warning(
                "%s has a new address, and is taken to be the same model; if not, give it an `id`", settings["model"]
            )


def _check_cells(old: list[dict[str, Any]], new: list[dict[str, Any]], given: Mapping[str, Any]) -> None:
    def values(definitions: list[dict[str, Any]], key: str) -> dict[str, Any]:
        return {digest(definition[key]): definition[key] for definition in definitions if definition[key] is not None}

    for key in (*AXES, "judge", "validate"):
        before, after = values(old, key), values(new, key)
        gone = [value for id_, value in before.items() if id_ not in after]
        come = [value for id_, value in after.items() if id_ not in before]
        if gone and come:
            pairs = [(was, now) for was in gone for now in come]
            change = min((_differences(key, was, now) for was, now in pairs), key=len)[0]
            if key in ("evaluator", "budget", "modality") and key not in given:
                raise InputError(f"{change}, since its default follows the goals and models (set `{key}` to keep it)")
            raise InputError(change + (f" (to add cells, list both values of {key})" if key in AXES else ""))
    prompts = {name: text for definition in new for name, text in definition["prompts"].items()}
    for definition in old:
        for name, text in definition["prompts"].items():
            if prompts.get(name, text) != text:
                raise InputError(f"the prompt template {name} has changed")

    # Whatever else differs, two cells in one place of the grid could not be told apart.
    places: dict[str, list[dict[str, Any]]] = {}
    for definition in new:
        places.setdefault(digest([definition[axis] for axis in AXES]), []).append(definition)
    for definition in old:
        successors = places.get(digest([definition[axis] for axis in AXES]), [])
        if successors and all(changes := [_differences("", definition, successor) for successor in successors]):
            raise InputError(changes[0][0].removeprefix("."))


def _check_same(key: str, was: Any, now: Any) -> None:
    if differences := _differences(key, was, now):
        raise InputError(differences[0])


def _differences(key: str, was: Any, now: Any) -> list[str]:
    if isinstance(was, dict) and isinstance(now, dict):
        return [
            found for name in {**was, **now} for found in _differences(f"{key}.{name}", was.get(name), now.get(name))
        ]
    if digest(was) == digest(now):
        return []
    return [f"{key} was {_shown(was)} and is now {_shown(now)}"]


def _shown(value: Any) -> str:
    return "unset" if value is None else f"{value!r:.80}"
