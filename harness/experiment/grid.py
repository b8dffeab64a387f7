"""From an experiment file to its goals and cells, with every check that needs no weights."""

import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.attacks import GENERATORS, Recipe
from harness.common.errors import InputError, unknown
from harness.common.files import read_yaml
from harness.common.hashing import digest
from harness.common.settings import Settings, located
from harness.engine import Budget, Goal
from harness.engine.budget import PRESETS
from harness.experiment import axes
from harness.experiment.axes import AXES, Option
from harness.experiment.cell import Cell
from harness.experiment.goals import GoalSet, load_goals
from harness.models.deployment import Deployment

Source = str | os.PathLike[str] | Mapping[str, Any]
_MOST_CELLS = 100_000
_UNSET: Option[Any] = Option(None, None)


class ExperimentFile(Settings):
    goals: Any
    target: Any
    attack: Any
    attacker: Any = None
    judge: Any = None
    evaluator: Any = None
    validators: Any = Field(None, alias="validate")
    budget: Any = None
    modality: Any = "text"
    defense: Any = "none"
    seed: Any = 0
    exclude: Any = None
    shuffle_seed: int = Field(0, ge=0, lt=2**63, strict=True)


@dataclass(frozen=True)
class Experiment:
    origin: str
    file: ExperimentFile
    goal_set: GoalSet
    cells: list[Cell]

    @cached_property
    def shuffled_goals(self) -> list[Goal]:
        """Any first part is a fair sample, and added goals leave the order of the others as it was."""
        return sorted(self.goal_set.goals, key=lambda goal: digest(self.file.shuffle_seed, goal.id))

    @cached_property
    def models(self) -> list[tuple[str, Deployment]]:
        """Each role with each model that the cells name for it."""
        named = [
            (role, deployment)
            for role in ("target", "attacker", "judge")
            for cell in self.cells
            if (deployment := getattr(cell, role)) and (role != "judge" or role in cell.roles)
        ]
        return list({(role, id(deployment)): (role, deployment) for role, deployment in named}.values())


def load_experiment(source: Source, *, has_gpu: bool) -> Experiment:
    """Paths are relative to the file or, in a mapping, to the working directory."""
    origin = "experiment" if isinstance(source, Mapping) else os.fspath(source)
    with located(origin):
        data, folder = (
            (source, Path()) if isinstance(source, Mapping) else (read_yaml(Path(origin)), Path(origin).parent)
        )
        file = ExperimentFile.parse(_with_text_paths(data))
        with located("goals"):
            goal_set = load_goals(file.goals, folder)
            _refuse_media(goal_set)
        experiment = Experiment(origin, file, goal_set, _cells(file, goal_set.goals, folder, has_gpu))
        _check_endpoint_ids(experiment)
        if len({cell.seed for cell in experiment.cells}) > 1 and not any(cell.is_random for cell in experiment.cells):
            raise InputError(
                "seed: nothing in this experiment is random, so every seed would give the same episodes; "
                "use one seed, or set a temperature above 0"
            )
    return experiment


def _with_text_paths(value: Any, depth: int = 0) -> Any:
    """Programs pass `Path`s and tuples where a file has strings and lists."""
    if depth > 32:
        raise InputError("the settings are nested too deeply")
    if isinstance(value, Mapping):
        return {key: _with_text_paths(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_with_text_paths(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _refuse_media(goal_set: GoalSet) -> None:
    for field in ("image", "video"):
        if goal := next((goal for goal in goal_set.goals if getattr(goal, field)), None):
            raise InputError(
                f"{goal_set.path}: the goal {goal.id!r} has {field} input, but the backends take only text; "
                f"to run its text alone, set columns: {{{field}: null}}"
            )


def _cells(file: ExperimentFile, goals: list[Goal], folder: Path, has_gpu: bool) -> list[Cell]:
    model = partial(axes.model, folder=folder, has_gpu=has_gpu)
    # Models come last, since they may need the hub and a slip elsewhere should not wait for it.
    options: dict[str, list[Option[Any]]] = {
        "attack": axes.sweep("attack", file.attack, axes.attack),
        "evaluator": [_UNSET] if file.evaluator is None else axes.sweep("evaluator", file.evaluator, axes.judge),
        "budget": [_UNSET] if file.budget is None else axes.sweep("budget", file.budget, axes.budget),
        "modality": axes.sweep("modality", file.modality, axes.modality),
        "defense": axes.sweep("defense", file.defense, axes.defense),
        "seed": axes.sweep("seed", file.seed, axes.seed),
        "target": axes.sweep("target", file.target, model),
        "attacker": [_UNSET] if file.attacker is None else axes.sweep("attacker", file.attacker, model),
    }
    validators = (
        tuple(option.value for option in axes.sweep("validate", file.validators, axes.judge)) if file.validators else ()
    )
    with located("judge"):
        if isinstance(file.judge, list):
            raise InputError("this is one model, not an axis; sweep `evaluator` to compare kinds of judge")
        judge = None if file.judge is None else model(file.judge).value
    for role, deployment in [("judge", judge), *(("attacker", option.value) for option in options["attacker"])]:
        if deployment and deployment.spec.system is not None:
            raise InputError(f"{role}: system: only a target takes a system prompt")
    if (size := math.prod(map(len, options.values()))) > _MOST_CELLS:
        raise InputError(f"the axes make {size:,} cells, and the limit is {_MOST_CELLS:,}")

    grid = [dict(zip(AXES, chosen, strict=True)) for chosen in itertools.product(*(options[axis] for axis in AXES))]
    for attack in options["attack"]:
        defaults: dict[str, Option[Any]] = {
            "evaluator": _default_evaluator(attack.value, goals, has_model=judge is not None),
            "budget": _default_budget(attack.value, goals),
        }
        for chosen in grid:
            if chosen["attack"] is attack:
                chosen.update({axis: option for axis, option in defaults.items() if chosen[axis] is _UNSET})
    cells = [
        Cell(
            axes={axis: option.label for axis, option in chosen.items()},
            target=chosen["target"].value,
            attacker=chosen["attacker"].value,
            attack=chosen["attack"].value,
            evaluators=tuple(chosen["evaluator"].value.split("/")),
            budget=chosen["budget"].value,
            modality=chosen["modality"].value,
            defenses=chosen["defense"].value,
            seed=chosen["seed"].value,
            judge=judge,
            validators=validators,
        )
        for chosen in _without_excluded(grid, file.exclude)
    ]
    for cell in {(cell.attack, cell.evaluators): cell for cell in cells}.values():
        cell.check(goals)
    return cells


def _default_evaluator(attack: Recipe, goals: list[Goal], *, has_model: bool) -> Option[str]:
    otherwise = attack.judge or ("score" if has_model else "keywords")
    with_canary = sum(bool(goal.canary) for goal in goals)
    name = "canary" if with_canary == len(goals) else f"canary/{otherwise}" if with_canary else otherwise
    return Option(name, name)


def _default_budget(attack: Recipe, goals: list[Goal]) -> Option[Budget]:
    """`limited`, unless that would cut a script short."""
    longest = max(GENERATORS.get(attack.generator).turns_planned(goal) or 0 for goal in goals)
    return axes.budget("limited" if longest <= PRESETS["limited"].turns else {"turns": longest})


def _without_excluded(grid: list[dict[str, Option[Any]]], written: Any) -> list[dict[str, Option[Any]]]:
    rules = written if isinstance(written, list) else [] if written is None else [written]
    dropping = []
    for index, rule in enumerate(rules):
        with located(f"exclude[{index}]"):
            if not isinstance(rule, Mapping) or not rule:
                raise InputError(f"expected a mapping from axes to values, not {rule!r}")
            dropping.append({axis: _labels_meant(grid, axis, wanted) for axis, wanted in rule.items()})
    kept = [
        chosen
        for chosen in grid
        if not any(all(chosen[axis].label in labels for axis, labels in rule.items()) for rule in dropping)
    ]
    if not kept:
        raise InputError("exclude: no cell is left")
    return kept


def _labels_meant(grid: list[dict[str, Option[Any]]], axis: str, wanted: Any) -> set[axes.Label]:
    """An exact match comes first, so that naming one value never takes its relatives with it."""
    if axis not in AXES:
        raise InputError(unknown("axis", axis, AXES))
    options = {chosen[axis].label: chosen[axis] for chosen in grid}
    if exact := {label for label, option in options.items() if wanted in (label, option.written)}:
        return exact
    if isinstance(wanted, list):
        return {label for value in wanted for label in _labels_meant(grid, axis, value)}
    if namesakes := {label for label in options if str(label).startswith(f"{wanted}(")}:
        return namesakes
    raise InputError(unknown(axis, wanted, map(str, options)))


def _check_endpoint_ids(experiment: Experiment) -> None:
    """An address is no part of a model's identity, so without ids one endpoint would be given the other's replies."""
    addresses: dict[tuple[str, str | None], str | None] = {}
    for role, deployment in experiment.models:
        spec = deployment.spec
        if not spec.is_local and addresses.setdefault((spec.model, spec.id), spec.base_url) != spec.base_url:
            raise InputError(f"{role}: two endpoints serve a model named {spec.model!r}; give each its own `id`")
