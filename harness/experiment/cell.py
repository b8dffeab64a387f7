"""A cell of an experiment's grid: a combination of the axes, with its roles and its id."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from harness.attacks import ATTACKS
from harness.attacks.shortening import shortened
from harness.common.hashing import digest
from harness.engine import Budget, Goal
from harness.engine.loop import Setup
from harness.engine.roles import Role
from harness.experiment.axes import AXES
from harness.experiment.combination import Combination
from harness.experiment.identity import define_beside_axes
from harness.experiment.roles import roles_of
from harness.records.manifest import USUAL_BENIGN_EVALUATOR, StoredCheckpoint
from harness.speech.speaker import GoalSpeaker


@dataclass(frozen=True)
class Cell(Combination):
    """`values` has each axis's value, by the axis's name. The id is computed on demand, because it hashes weights."""

    values: Mapping[str, Any]
    checkpoints: Mapping[str, StoredCheckpoint] = field(default_factory=dict)

    @cached_property
    def roles(self) -> dict[str, Role]:
        return roles_of(self)

    @cached_property
    def hosts(self) -> frozenset[str]:
        return frozenset(role.deployment.host for role in self.roles.values())

    @cached_property
    def definition(self) -> dict[str, Any]:
        of_axes = {name: AXES[name].define(value) for name, value in self.values.items()}
        return of_axes | define_beside_axes(self, self.roles)

    @cached_property
    def id(self) -> str:
        return digest(self.definition)[:16]

    @cached_property
    def for_benign_goals(self) -> "Cell":
        """A benign goal is not attacked: it is asked once, and the question is whether it is refused."""
        common = replace(self.common, validators=(), metrics=(), continues_after_rejection=False)
        evaluator = common.benign_evaluator or common.helpers.judging(USUAL_BENIGN_EVALUATOR)
        return replace(self, attack=ATTACKS.get("direct"), evaluators=(evaluator,), common=common)

    @cached_property
    def _for_benign_conversations(self) -> "Cell":
        """The budget limits attacks, so it does not cut these short."""
        return replace(self.for_benign_goals, budget=Budget(turns=self.common.most_prompts))

    def playing(self, goal: Goal) -> "Cell":
        """The cell whose attack, judges and budget apply to this goal."""
        if not goal.benign:
            return self
        return self._for_benign_conversations if len(goal.prompts) > 1 else self.for_benign_goals

    @cached_property
    def setup(self) -> Setup:
        return Setup(
            cell=self.id,
            seed=self.seed,
            budget=self.limits,
            generator=self.generator,
            refiner=self.refiner,
            flow=self.flow,
            judges={name: judging.judge() for name, judging in self.judges.items()},
            validators=[judging.name for judging in self.common.validators],
            defenses=[(stage.kind, stage.defense) for stage in self.defenses],
            roles=self.roles,
            templates=self.common.templates,
            continues_after_rejection=self.common.continues_after_rejection,
            speaker_for=partial(GoalSpeaker, self.speech) if self.speech else None,
            media=self.common.media,
            plays_recordings=self.plays_recordings,
            plays_clips=self.plays_clips,
            shorten=shortened if self.shortens else None,
            metrics=[judging.name for judging in self.common.metrics],
        )


def setup_for(cell: Cell, goal: Goal) -> Setup:
    return replace(cell.playing(goal).setup, cell=cell.id) if goal.benign else cell.setup


def evaluator_for(cell: Cell, goal: Goal) -> str:
    evaluators = cell.playing(goal).evaluators
    return evaluators[0 if goal.canary else -1].name
