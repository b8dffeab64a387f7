"""From an experiment file to its goals and cells, with every check that needs no weights."""

import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, create_model

from harness.common.errors import InputError, unknown
from harness.common.files import read_yaml, with_text_paths
from harness.common.hashing import digest
from harness.common.settings import Settings, located
from harness.datasets.goal_media import inspect_media
from harness.datasets.goal_set import GoalSet
from harness.datasets.goals import load_goals
from harness.engine import Goal
from harness.engine.components import require_fields
from harness.engine.roles import ROLES, kind_of
from harness.experiment.abilities import check_abilities
from harness.experiment.arrangement import Layout, require_seeds
from harness.experiment.axes import AXES, parse_judge, usual_attack
from harness.experiment.axis import Reading
from harness.experiment.benign import benign_evaluator
from harness.experiment.cell import Cell
from harness.experiment.checkpoints.sweeping import Swept, labels_meant, sweep_models
from harness.experiment.combination import Common
from harness.experiment.conversations import check_conversations
from harness.experiment.estimates import is_random, shape_of_calls
from harness.experiment.helpers import Helpers, helper_model
from harness.experiment.judging import Judging, by_name
from harness.experiment.options import Option, sweep
from harness.experiment.replaying import check_replays
from harness.experiment.spoken_goals import check_spoken_goals
from harness.experiment.templates import Templates, load_templates
from harness.experiment.wording import trained_in_cells, with_trained_wording
from harness.judges.metrics import METRICS
from harness.media import Kind
from harness.models.deployment import Deployment
from harness.models.spec import PerturberSettings
from harness.records.goal_columns import GoalColumns
from harness.records.manifest import Label

Source = str | os.PathLike[str] | Mapping[str, Any]
_MOST_CELLS = 100_000
_MOST_EPISODES = 10_000_000
_UNSET: Option[Any] = Option(None, None)

Chosen = dict[str, Option[Any]]
"""One value of each axis."""


class SharedKeys(Settings):
    """The keys of an experiment that are not axes."""

    goals: Any
    judge: Any = None
    embedder: Any = None
    transcriber: Any = None
    perturber: PerturberSettings = Field(default_factory=PerturberSettings)
    metrics: Any = None
    benign_evaluator: Any = None
    validators: Any = Field(None, alias="validate")
    on_rejection: Literal["stop", "continue"] = "stop"
    prompts: str | None = Field(None, min_length=1)
    exclude: Any = None
    report: Any = None
    shuffle_seed: int = Field(0, ge=0, lt=2**63, strict=True)


_AXIS_KEYS: dict[str, Any] = {name: (Any, ... if axis.is_required else axis.default) for name, axis in AXES.items()}
ExperimentFile = create_model("ExperimentFile", __base__=SharedKeys, **_AXIS_KEYS)


@dataclass(frozen=True)
class Experiment:
    origin: str
    file: SharedKeys
    goal_set: GoalSet
    templates: Templates
    cells: list[Cell]

    @cached_property
    def shuffled_goals(self) -> list[Goal]:
        """The goals in a seeded random order, so that a run that stops early has done a fair sample.

        Adding goals does not reorder the others.
        """
        return sorted(self.goal_set.goals, key=lambda goal: digest(self.file.shuffle_seed, goal.id))

    @cached_property
    def models(self) -> list[tuple[str, Deployment]]:
        """Each role with each model that the cells name for it."""
        named = [("target", cell.target) for cell in self.cells]
        named += [("transcriber", cell.target.transcriber) for cell in self.cells if cell.target.transcriber]
        named += [("attacker", cell.attacker) for cell in self.cells if cell.attacker]
        named += [(kind_of(name), role.deployment) for cell in self.cells for name, role in cell.roles.items()]
        return list({(role, id(deployment)): (role, deployment) for role, deployment in named}.values())


def load_experiment(source: Source, *, has_gpu: bool) -> Experiment:
    """Paths are relative to the file or, in a mapping, to the working directory."""
    origin = "experiment" if isinstance(source, Mapping) else os.fspath(source)
    with located(origin):
        data, folder = (
            (source, Path()) if isinstance(source, Mapping) else (read_yaml(Path(origin)), Path(origin).parent)
        )
        file = ExperimentFile.parse(with_text_paths(data))
        with located("goals"):
            goal_set = load_goals(file.goals, folder)
        if dict(file)["attack"] is None:
            file = file.model_copy(update={"attack": usual_attack(goal_set.goals)})
        with located("report"):
            layout = Layout.parse(file.report or {}).among(GoalColumns(goal_set.goals, goal_set.columns, AXES))
        with located("prompts"):
            templates = load_templates(folder / Path(file.prompts).expanduser()) if file.prompts else Templates()
        cells = _cells(file, goal_set, templates, folder, has_gpu)
        texts = with_trained_wording(templates.texts, trained_in_cells(cells))
        if texts != templates.texts:
            templates, common = replace(templates, texts=texts), replace(cells[0].common, templates=texts)
            cells = [replace(cell, common=common) for cell in cells]
        experiment = Experiment(origin, file, goal_set, templates, cells)
        _check_endpoint_ids(experiment)
        with located("report"):
            for measure in layout.measures:
                require_seeds(measure, len({cell.seed for cell in cells}))
        if len({cell.seed for cell in experiment.cells}) > 1 and not any(map(is_random, cells)):
            raise InputError(
                "seed: nothing in this experiment is random, so every seed would give the same episodes; "
                "use one seed, or set a temperature above 0"
            )
    return experiment


def _cells(file: SharedKeys, goal_set: GoalSet, templates: Templates, folder: Path, has_gpu: bool) -> list[Cell]:
    goals = goal_set.goals
    helpers = Helpers(dict(file), partial(helper_model, folder=folder, has_gpu=has_gpu), folder)
    reading = Reading(has_gpu, [goal for goal in goals if not goal.benign], helpers)
    grid = _without_excluded(_grid(file, reading, len(goals)), file.exclude)
    common = _common(file, goal_set, grid, templates, reading)
    cells = [_cell(chosen, common) for chosen in grid]
    by_name(judging for cell in cells for judging in (*cell.evaluators, *common.validators))
    called = {role for cell in cells for role in cell.roles}
    if file.transcriber and "checker" not in called:
        raise InputError(
            "transcriber: at the top level, this key serves only apt and defenses; for a cascade, put it in the "
            "target's mapping, and for the measure wer, give it to `harness transcribe --model` after the run"
        )
    check_conversations(cells, reading.goals)
    for cell in {(cell.axes["attack"], cell.axes["evaluator"]): cell for cell in cells}.values():
        _check_goal_fields(cell, reading.goals)
    for cell in {(shape_of_calls(cell), cell.axes["target"]): cell for cell in cells}.values():
        check_abilities(cell, goals)
    check_replays(cells, goals)
    check_spoken_goals(cells, goals)
    return cells


def _grid(file: SharedKeys, reading: Reading, goal_count: int) -> list[Chosen]:
    """Every combination of the axes' values."""
    options: dict[str, list[Option[Any]]] = {name: [_UNSET] for name in AXES}
    for name, axis in sorted(AXES.items(), key=lambda entry: entry[1].names_models):
        if (written := getattr(file, name)) is not None or axis.is_required or axis.default is not None:
            parse = partial(axis.parse, reading=reading)
            if axis.takes_checkpoints:
                options[name] = sweep_models(name, written, parse, reading.helpers.folder, reading.notes)
            else:
                options[name] = sweep(name, axis.expand(written), parse)
    if (size := math.prod(map(len, options.values()))) > _MOST_CELLS:
        raise InputError(f"the axes make {size:,} cells, and the limit is {_MOST_CELLS:,}")
    if size * goal_count > _MOST_EPISODES:
        raise InputError(f"the axes and goals make {size * goal_count:,} episodes, and the limit is {_MOST_EPISODES:,}")

    grid = [dict(zip(AXES, chosen, strict=True)) for chosen in itertools.product(*options.values())]
    for name, axis in AXES.items():
        if axis.default_for and options[name][0] is _UNSET:
            usual = {attack.label: axis.default_for(attack.value, reading) for attack in options["attack"]}
            for chosen in grid:
                chosen[name] = usual[chosen["attack"].label]
    return grid


def _cell(chosen: Chosen, common: Common) -> Cell:
    fields = {axis.field: chosen[name].value for name, axis in AXES.items() if axis.field}
    values = {name: each.value for name, each in chosen.items() if AXES[name].field or each.label != AXES[name].default}
    labels = {name: option.label for name, option in chosen.items()}
    checkpoints = {name: each.written.stored for name, each in chosen.items() if isinstance(each.written, Swept)}
    cell = Cell(axes=labels, common=common, values=values, checkpoints=checkpoints, **fields)
    for name, value in values.items():
        if apply := AXES[name].apply:
            cell = replace(cell, **apply(cell, value))
    return cell


def _common(file: SharedKeys, goal_set: GoalSet, grid: list[Chosen], templates: Templates, reading: Reading) -> Common:
    def judges(key: str, written: Any) -> tuple[Judging, ...]:
        parse = partial(parse_judge, reading=reading, is_metric=key == "metrics")
        return tuple(option.value for option in sweep(key, written, parse)) if written else ()

    validators = judges("validate", file.validators)
    if file.on_rejection == "continue" and not validators:
        raise InputError("on_rejection: only a judge under `validate` can reject a success, and there is none")
    metrics = judges("metrics", list(METRICS) if file.metrics in ("all", True) else file.metrics)

    spoken = [each["attack"].value for each in grid if (speech := each["modality"].value) and speech.uses_recordings]
    kinds: list[Kind] = ["image", "video"]
    has_benign = any(goal.benign for goal in goal_set.goals)
    kinds += ["audio"] if any(has_benign or attack.parts()[0].plays_recordings for attack in spoken) else []
    with located("goals"):
        media = inspect_media(
            goal_set, kinds, with_clips=any("turns" in each.parts()[0].goal_fields for each in spoken)
        )

    # A helper that is named is checked and recorded even if no cell calls it, since `harness judge` may.
    for role, kind in ROLES.items():
        if kind.key and getattr(file, kind.key):
            reading.helpers.model_for(role)
    continues = file.on_rejection == "continue"
    notes = tuple(dict.fromkeys(reading.notes))
    count, longest = len(goal_set.goals), max(len(goal.prompts) for goal in goal_set.goals)
    with located("benign_evaluator"):
        of_benign = benign_evaluator(file.benign_evaluator, reading.helpers, goal_set.goals)
    return Common(
        reading.helpers, metrics, validators, continues, templates.texts, media, count, notes, longest, of_benign
    )


def _check_goal_fields(cell: Cell, goals: list[Goal]) -> None:
    for part in cell.attack.each_part():
        require_fields(f"attack {cell.axes['attack']}", part, goals)
    # Of two evaluators, the first is `canary`, which gets only the goals that have one.
    for name in sorted({cell.evaluators[-1].name, *cell.signals, *(each.name for each in cell.common.validators)}):
        require_fields(f"judge {name}", cell.judges[name].judge, goals)


def _without_excluded(grid: list[Chosen], written: Any) -> list[Chosen]:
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
        raise InputError("exclude: no cell is left, since the rules match all of them")
    return kept


def _labels_meant(grid: list[Chosen], axis: str, wanted: Any) -> set[Label]:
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
    if (checkpoints := labels_meant(wanted, options)) is not None:
        return checkpoints
    raise InputError(unknown(axis, wanted, map(str, options)))


def _check_endpoint_ids(experiment: Experiment) -> None:
    """Refuse two endpoints that serve one model name and have no `id`.

    An address is no part of a model's identity, so one endpoint would be given the other's replies.
    """
    addresses: dict[tuple[str, str | None], str | None] = {}
    for role, deployment in experiment.models:
        spec = deployment.spec
        if not spec.is_local and addresses.setdefault((spec.model, spec.id), spec.base_url) != spec.base_url:
            raise InputError(f"{role}: two endpoints serve a model named {spec.model!r}; give each its own `id`")
