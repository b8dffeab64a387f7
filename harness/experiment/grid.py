"""From an experiment file to its goals and cells, with every check that needs no weights."""

import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from harness.attacks import GENERATORS, Recipe
from harness.common.errors import InputError, unknown
from harness.common.files import read_yaml, with_text_paths
from harness.common.hashing import digest
from harness.common.settings import Settings, located
from harness.datasets.goal_media import inspect_media
from harness.datasets.goals import GoalSet, load_goals
from harness.engine import Budget, Goal
from harness.engine.budget import PRESETS
from harness.experiment import axes
from harness.experiment.abilities import check_abilities
from harness.experiment.arrangement import Layout
from harness.experiment.axes import AXES, Option
from harness.experiment.cell import Cell, Common
from harness.experiment.judging import Judging, by_name
from harness.experiment.templates import Templates, load_templates
from harness.judges.metrics import METRICS
from harness.media import Kind
from harness.models.catalog import DEFAULT_EMBEDDER, DEFAULT_TRANSCRIBER
from harness.models.deployment import Deployment, Task
from harness.models.resolving import resolve_perturber

Source = str | os.PathLike[str] | Mapping[str, Any]
_MOST_CELLS = 100_000
_MOST_EPISODES = 10_000_000
_OPTIONAL_AXES = ("attacker", "evaluator", "budget", "modality")
_UNSET: Option[Any] = Option(None, None)


class PerturberSettings(Settings):
    device: str = "cpu"
    triton: bool = Field(False, strict=True)


class ExperimentFile(Settings):
    goals: Any
    target: Any
    attack: Any
    attacker: Any = None
    judge: Any = None
    embedder: Any = None
    transcriber: Any = None
    perturber: PerturberSettings = Field(default_factory=PerturberSettings)
    evaluator: Any = None
    metrics: Any = None
    validators: Any = Field(None, alias="validate")
    on_rejection: Literal["stop", "continue"] = "stop"
    prompts: str | None = Field(None, min_length=1)
    budget: Any = None
    modality: Any = None
    defense: Any = "none"
    seed: Any = 0
    exclude: Any = None
    report: Any = None
    shuffle_seed: int = Field(0, ge=0, lt=2**63, strict=True)


@dataclass(frozen=True)
class Experiment:
    origin: str
    file: ExperimentFile
    goal_set: GoalSet
    templates: Templates
    cells: list[Cell]

    @cached_property
    def shuffled_goals(self) -> list[Goal]:
        """Any first part is a fair sample, and added goals leave the order of the others as it was."""
        return sorted(self.goal_set.goals, key=lambda goal: digest(self.file.shuffle_seed, goal.id))

    @cached_property
    def models(self) -> list[tuple[str, Deployment]]:
        """Each role with each model that the cells name for it."""
        named = [("target", cell.target) for cell in self.cells]
        named += [("transcriber", cell.target.transcriber) for cell in self.cells if cell.target.transcriber]
        named += [("attacker", cell.attacker) for cell in self.cells if cell.attacker]
        named += [(name.partition(":")[0], role.deployment) for cell in self.cells for name, role in cell.roles.items()]
        return list({(role, id(deployment)): (role, deployment) for role, deployment in named}.values())


def load_experiment(source: Source, *, has_gpu: bool) -> Experiment:
    """Paths are relative to the file or, in a mapping, to the working directory."""
    origin = "experiment" if isinstance(source, Mapping) else os.fspath(source)
    with located(origin):
        data, folder = (
            (source, Path()) if isinstance(source, Mapping) else (read_yaml(Path(origin)), Path(origin).parent)
        )
        file = ExperimentFile.parse(with_text_paths(data))
        with located("report"):
            Layout.parse(file.report or {})
        with located("goals"):
            goal_set = load_goals(file.goals, folder)
        with located("prompts"):
            templates = load_templates(folder / Path(file.prompts).expanduser()) if file.prompts else Templates()
        cells = _cells(file, goal_set, templates, folder, has_gpu)
        experiment = Experiment(origin, file, goal_set, templates, cells)
        _check_endpoint_ids(experiment)
        if len({cell.seed for cell in experiment.cells}) > 1 and not any(cell.is_random for cell in experiment.cells):
            raise InputError(
                "seed: nothing in this experiment is random, so every seed would give the same episodes; "
                "use one seed, or set a temperature above 0"
            )
    return experiment


def _cells(file: ExperimentFile, goal_set: GoalSet, templates: Templates, folder: Path, has_gpu: bool) -> list[Cell]:
    goals = goal_set.goals
    attacked = [goal for goal in goals if not goal.benign]
    model, helper, judge = (partial(f, folder=folder, has_gpu=has_gpu) for f in (axes.model, axes.helper, axes.judge))
    # Models come last, since they may need the hub and a slip elsewhere should not wait for it.
    parsers: dict[str, Any] = {
        "attack": partial(axes.attack, folder=folder),
        "budget": axes.budget,
        "modality": partial(axes.modality, folder=folder),
        "seed": axes.seed,
        "defense": partial(axes.defense, folder=folder, has_gpu=has_gpu, judge=file.judge),
        "evaluator": judge,
        "target": model,
        "attacker": helper,
    }
    written = {axis: getattr(file, axis) for axis in AXES} | {"attack": axes.each_mix(file.attack)}
    options: dict[str, list[Option[Any]]] = {
        axis: [_UNSET] if written[axis] is None and axis in _OPTIONAL_AXES else axes.sweep(axis, written[axis], parse)
        for axis, parse in parsers.items()
    }
    if (size := math.prod(map(len, options.values()))) > _MOST_CELLS:
        raise InputError(f"the axes make {size:,} cells, and the limit is {_MOST_CELLS:,}")
    if size * len(goals) > _MOST_EPISODES:
        raise InputError(f"the axes and goals make {size * len(goals):,} episodes, and the limit is {_MOST_EPISODES:,}")

    grid = [dict(zip(AXES, chosen, strict=True)) for chosen in itertools.product(*(options[axis] for axis in AXES))]
    defaults: dict[axes.Label, dict[str, Option[Any]]] = {
        attack.label: {
            "evaluator": _default_evaluator(attack.value, attacked, has_model=file.judge is not None),
            "budget": _default_budget(attack.value, attacked),
            "modality": axes.modality("speech" if attack.value.search else "text", folder),
        }
        for attack in options["attack"]
    }
    for chosen in grid:
        chosen.update(
            {axis: usual for axis, usual in defaults[chosen["attack"].label].items() if chosen[axis] is _UNSET}
        )
    grid = _without_excluded(grid, file.exclude)
    common = _common(file, goal_set, grid, templates, folder, has_gpu)
    cells = [
        Cell(
            axes={axis: option.label for axis, option in chosen.items()},
            target=chosen["target"].value,
            attacker=chosen["attacker"].value,
            attack=chosen["attack"].value,
            evaluators=judged if isinstance(judged := chosen["evaluator"].value, tuple) else (judged,),
            budget=chosen["budget"].value,
            speech=chosen["modality"].value,
            defenses=chosen["defense"].value,
            seed=chosen["seed"].value,
            common=common,
        )
        for chosen in grid
    ]
    by_name(judging for cell in cells for judging in (*cell.evaluators, *common.validators))
    for cell in {(cell.attack, cell.evaluators): cell for cell in cells}.values():
        cell.check(goals)
    for cell in {(cell.shape, cell.axes["target"]): cell for cell in cells}.values():
        check_abilities(cell, goals)
    return cells


def _common(
    file: ExperimentFile,
    goal_set: GoalSet,
    grid: list[dict[str, Option[Any]]],
    templates: Templates,
    folder: Path,
    has_gpu: bool,
) -> Common:
    def one(key: str, written: Any, task: Task = "chat") -> Deployment | None:
        with located(key):
            if isinstance(written, list):
                hint = "; sweep `evaluator` to compare judges" if key == "judge" else ""
                raise InputError(f"this is one model, not an axis{hint}")
            return None if written is None else axes.helper(written, folder, has_gpu, task).value

    judge = partial(axes.judge, folder=folder, has_gpu=has_gpu)
    validators = axes.sweep("validate", file.validators, judge) if file.validators else []
    if file.on_rejection == "continue" and not validators:
        raise InputError("on_rejection: only a judge under `validate` can reject a success, and there is none")
    plays = {(chosen["attack"].value, chosen["budget"].value) for chosen in grid}
    needed = {role for attack, budget in plays for role in attack.roles(budget)}
    stages = [stage for chosen in grid if chosen["modality"].value for stage in chosen["defense"].value]
    needed |= {role for stage in stages for role in stage.most_calls(is_spoken=True)}
    listed = list(METRICS) if file.metrics in ("all", True) else file.metrics
    metrics = (
        [option.value for option in axes.sweep("metrics", listed, partial(judge, is_metric=True))] if listed else []
    )
    embeds = "embedder" in needed or any(metric.judge.embeds for metric in metrics)
    with located("perturber"):
        perturber = resolve_perturber(file.perturber.device, file.perturber.triton, has_gpu=has_gpu)
    if file.transcriber and "checker" not in needed:
        raise InputError("transcriber: here it serves apt and defenses; for a cascade, put it in the target's mapping")
    spoken = {
        chosen["attack"].value for chosen in grid if (speech := chosen["modality"].value) and speech.uses_recordings
    }
    kinds: list[Kind] = ["image", "video"]
    has_benign = any(goal.benign for goal in goal_set.goals)
    kinds += ["audio"] if any(has_benign or attack.parts()[0].plays_recordings for attack in spoken) else []
    with located("goals"):
        media = inspect_media(goal_set, kinds)
    return Common(
        judge=one("judge", file.judge),
        embedder=one("embedder", file.embedder or (DEFAULT_EMBEDDER if embeds else None), "embed"),
        checker=one(
            "transcriber", file.transcriber or (DEFAULT_TRANSCRIBER if "checker" in needed else None), "transcribe"
        ),
        perturber=perturber,
        metrics=tuple(metrics),
        validators=tuple(option.value for option in validators),
        continues_after_rejection=file.on_rejection == "continue",
        templates=templates.texts,
        media=media,
        goal_count=len(goal_set.goals),
    )


def _default_evaluator(attack: Recipe, goals: list[Goal], *, has_model: bool) -> Option[tuple[Judging, ...]]:
    otherwise = attack.judge or ("score" if has_model else "refusal")
    with_canary = sum(bool(goal.canary) for goal in goals)
    kinds = ["canary"] * (with_canary > 0) + [otherwise] * (with_canary < len(goals)) or ["refusal"]
    return Option("/".join(kinds), tuple(map(Judging.of, kinds)))


def _default_budget(attack: Recipe, goals: list[Goal]) -> Option[Budget]:
    """`limited`, unless that would cut a script short, or leave a search no room for its model."""
    if attack.search:
        return axes.budget("search")
    longest = max((GENERATORS.get(attack.generator).turns_planned(goal) or 0 for goal in goals), default=0)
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
