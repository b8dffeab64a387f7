"""Which changes to its experiment a run folder can take."""

import logging
from collections.abc import Mapping
from typing import Any

from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.experiment.axes import AXES, AXIS_DEFAULTS
from harness.experiment.checkpoints.history import check_same_weights, in_step_order, turnover, with_known_steps
from harness.experiment.judge_names import judges_in, require_same_in_cells
from harness.records.goal import LATER_FIELDS, Goal
from harness.records.manifest import Manifest, StoredCell, StoredModel

log = logging.getLogger(__name__)


def extend(
    old: Manifest, new: Manifest, finished: Mapping[tuple[str, str], str], later_judges: Mapping[str, dict[str, Any]]
) -> Manifest:
    """The manifest of a folder that goes on with `new`.

    `finished` has each final outcome, by cell and goal id. `later_judges` has the definitions of the added judges.
    A setting is fixed only once it has results. If nothing finished under it, or only errors did, it can be corrected.
    """
    current = {cell.id for cell in new.cells}
    measured = {cell for (cell, _), outcome in finished.items() if outcome != "error"}
    goal_ids = {goal for cell, goal in finished if cell in measured or cell in current}
    heard = {goal for (_, goal), outcome in finished.items() if outcome != "error"}
    earlier = [cell for cell in old.with_axes(AXIS_DEFAULTS).cells if cell.id in measured]
    new = new.model_copy(update={"cells": with_known_steps(earlier, new.cells)})
    try:
        _check_goals([goal for goal in old.goals if goal.id in goal_ids], _as_read_for(old, new.goals))
        _check_media({goal: files for goal, files in old.media.items() if goal in heard}, new.media)
        if not earlier:
            return new
        _check_same("shuffle_seed", old.experiment["shuffle_seed"], new.experiment["shuffle_seed"])
        _check_same("benign_evaluator", earlier[0].benign_evaluator, new.cells[0].benign_evaluator)
        check_same_weights(earlier, new.cells)
        _check_cells(earlier, new.cells, new.experiment)
        check_endpoints(old.models, new.models)
    except InputError as error:
        raise InputError(f"{error}. The results would not be comparable: undo that, or use another --out") from None
    added = [cell.definition for cell in new.cells if cell.id not in measured]
    for name, judge in (judges_in(cell.definition for cell in earlier) | dict(later_judges)).items():
        require_same_in_cells(name, judge, added)
    merged = {
        "media": {goal: old.media.get(goal, {}) | new.media.get(goal, {}) for goal in old.media | new.media},
        "helpers": (old.helpers or {}) | (new.helpers or {}),
        "versions": _merged(old.versions, new.versions),
        "models": _merged(old.models, new.models),
        "cells": in_step_order(new.cells, _left_out(earlier, new.cells)),
    }
    return new.model_copy(update=merged)


def _left_out(earlier: list[StoredCell], current: list[StoredCell]) -> list[StoredCell]:
    """The cells that have results but are no longer in the experiment, with the labels that it now gives."""
    # Adding a first attacker changes no episode that ran without one. Those cells replay from the journal.
    replaced = {digest({**cell.definition, "attacker": None}) for cell in current}
    ids = {cell.id for cell in current}
    labels = {(axis, _value_id(cell.definition, axis)): cell.axes[axis] for cell in current for axis in AXES}

    def relabelled(cell: StoredCell) -> StoredCell:
        axes = {axis: labels.get((axis, _value_id(cell.definition, axis)), was) for axis, was in cell.axes.items()}
        return cell.model_copy(update={"axes": axes, "left_out": True})

    return [relabelled(cell) for cell in earlier if cell.id not in ids and digest(cell.definition) not in replaced]


def _value_id(definition: dict[str, Any], *axes: str) -> str:
    """An id for a cell's value on one axis. An old definition lacks the axes that were added after it was stored."""
    return digest([definition.get(axis) for axis in axes])


def _merged(old: list[Any], new: list[Any]) -> list[Any]:
    return old + [item for item in new if item not in old]


def _as_read_for(old: Manifest, goals: list[Goal]) -> list[Goal]:
    """Earlier releases passed over the columns of some fields, so the same file gave goals without them."""

    def is_from(*releases: str) -> bool:
        return all(each.get("omni-harness", "").startswith(releases) for each in old.versions)

    later = list(LATER_FIELDS) if is_from("0.1.", "0.2.") else []
    if is_from("0.1.", "0.2.", "0.3.") and "metadata." in str(old.experiment.get("goals")):
        later += ["audio", "image", "video"]  # from its column file_name
    unread = [field for field in later if not any(getattr(goal, field) for goal in old.goals)]
    return [goal.model_copy(update=dict.fromkeys(unread)) for goal in goals]


def _check_goals(old: list[Goal], new: list[Goal]) -> None:
    by_id = {goal.id: goal for goal in new}
    for goal in old:
        if goal.id not in by_id:
            raise InputError(f"goals: the goal {goal.id!r} has results in this run, but is now changed or left out")
        _check_same(f"goals: {goal.id}", goal.to_json(), by_id[goal.id].to_json())


def _check_media(old: dict[str, dict[str, str]], new: dict[str, dict[str, str]]) -> None:
    for goal, files in old.items():
        for kind, hashed in files.items():
            if new.get(goal, {}).get(kind, hashed) != hashed:
                raise InputError(f"goals: {goal}: its {kind} file has changed")


def check_endpoints(old: list[StoredModel], new: list[StoredModel]) -> None:
    """Refuse an endpoint whose address and name have both changed.

    A server may move. But if its name changes too, it is likely another model, which would inherit these replies.
    """
    for model in new:
        known, settings = [earlier.settings for earlier in old if earlier.key == model.key], model.settings
        if not known or settings.get("id") or settings.get("base_url") in [each.get("base_url") for each in known]:
            continue
        if settings.get("name") not in [each.get("name") for each in known]:
            raise InputError(
                f"{model.role}.base_url and name have both changed; if this is another model, give it its own `id`, "
                "and otherwise keep the old `name`"
            )
        log.warning(
            "%s has a new address, and is taken to be the same model; if not, give it an `id`", settings["model"]
        )


def _check_cells(earlier: list[StoredCell], current: list[StoredCell], given: Mapping[str, Any]) -> None:
    old, new = [cell.definition for cell in earlier], [cell.definition for cell in current]

    def values(definitions: list[dict[str, Any]], key: str) -> dict[str, Any]:
        return {digest(each[key]): each[key] for each in definitions if each.get(key) is not None}

    for key in (*AXES, "judge", "validate"):
        before, after = values(old, key), values(new, key)
        passing = turnover(key, earlier, current) + turnover(key, current, earlier)
        excused = values([cell.definition for cell in passing], key)
        gone = [value for id_, value in before.items() if id_ not in after and id_ not in excused]
        come = [value for id_, value in after.items() if id_ not in before and id_ not in excused]
        if gone and come:
            pairs = [(was, now) for was in gone for now in come]
            nearest = min((_differences(key, was, now) for was, now in pairs), key=len)
            # In a sweep other weights are expected, so any other difference is the one to name.
            varying = {own.varies for cell in current if (own := cell.checkpoints.get(key))}
            swept = tuple(f"{key}.{'weights' if name == 'model' else name} " for name in varying)
            change = next((each for each in nearest if not each.startswith(swept)), nearest[0])
            if key in AXES and AXES[key].default_for and key not in given:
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
        places.setdefault(_value_id(definition, *AXES), []).append(definition)
    for definition in old:
        successors = places.get(_value_id(definition, *AXES), [])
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
