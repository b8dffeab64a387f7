"""One combination of the axes, and what it needs to run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from harness.attacks import FLOWS, GENERATORS, REFINERS, Recipe
from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.engine import Budget, Flow, Generator, Goal, Judge, Refiner
from harness.engine.caller import Role
from harness.engine.components import Component
from harness.engine.loop import Setup
from harness.experiment.axes import Chain, Label
from harness.judges import JUDGES
from harness.models.deployment import Deployment


@dataclass(frozen=True)
class Cell:
    """`evaluators` is one judge, or `canary` and the judge for goals that have no canary."""

    axes: dict[str, Label]
    target: Deployment
    attacker: Deployment | None
    attack: Recipe
    evaluators: tuple[str, ...]
    budget: Budget
    modality: str
    defenses: Chain
    seed: int
    judge: Deployment | None
    validators: tuple[str, ...]

    def evaluator_for(self, goal: Goal) -> str:
        return self.evaluators[0] if goal.canary else self.evaluators[-1]

    @property
    def generator(self) -> type[Generator]:
        return GENERATORS.get(self.attack.generator)

    @property
    def refiner(self) -> type[Refiner] | None:
        return REFINERS.get(self.attack.refiner) if self.attack.refiner else None

    @property
    def flow(self) -> type[Flow]:
        return FLOWS.get(self.attack.flow)

    @property
    def attack_parts(self) -> list[type[Component]]:
        return [part for part in (self.generator, self.refiner, self.flow) if part]

    @cached_property
    def judges(self) -> dict[str, type[Judge]]:
        return {name: JUDGES.get(name) for name in (*self.evaluators, *self.flow.signals, *self.validators)}

    @property
    def _attacker_role(self) -> Role | None:
        if self.attacker is None:
            return None
        return Role(self.attacker, self.attacker.spec.decoding(self.attack.temperature, self.attack.top_p))

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The roles that are called. A model that the experiment names but this cell does not use is left out."""
        roles = {"target": Role(self.target, self.target.spec.decoding())}
        if any(part.model_calls for part in self.attack_parts):
            if self._attacker_role is None:
                raise InputError(f"attacker: the attack {self.axes['attack']} needs an attacker model")
            roles["attacker"] = self._attacker_role
        if asking := [name for name, judge in self.judges.items() if judge.model_calls]:
            if self.judge is None:
                use = f", which {self.axes['attack']} steers by," if asking[0] in self.flow.signals else ""
                raise InputError(f"judge: the {asking[0]} judge{use} needs a model; it may be the attacker's")
            roles["judge"] = Role(self.judge, self.judge.spec.decoding())
        return roles

    @property
    def is_random(self) -> bool:
        samples = any(role.decoding.samples for role in self.roles.values())
        return samples or any(part.is_random for part in self.attack_parts)

    def check(self, goals: Sequence[Goal]) -> None:
        """Raise if a model or a goal's field is missing."""
        _ = self.roles
        # With two evaluators, each gets only the goals that it can judge.
        optional = self.evaluators[:-1] if self.evaluators[0] not in (*self.validators, *self.flow.signals) else ()
        users: list[tuple[str, type[Component]]] = [
            (f"attack {self.axes['attack']}", part) for part in self.attack_parts
        ]
        users += [(f"judge {name}", judge) for name, judge in self.judges.items() if name not in optional]
        for user, component in users:
            for field in component.goal_fields:
                if lacking := [goal.id for goal in goals if not getattr(goal, field)]:
                    raise InputError(
                        f"goals: the {user} needs `{field}` in every goal, "
                        f"but {len(lacking)} of {len(goals)} lack it (the first is {lacking[0]!r})"
                    )

    def judge_can_wait(self, goals: Sequence[Goal]) -> bool:
        """Whether the judge model is asked only once the target is done with."""
        in_the_loop = any(self.judges[name].model_calls for name in (*self.evaluators, *self.flow.signals))
        return not in_the_loop or all(self.most_calls(goal)["target"] == 1 for goal in goals)

    def most_calls(self, goal: Goal) -> dict[str, int]:
        turns = min(self.generator.turns_planned(goal) or self.budget.turns, self.budget.turns)
        interactions = min(self.flow.most_interactions(turns, self.budget), self.budget.interactions)
        writing = max(self.generator.model_calls, self.refiner.model_calls if self.refiner else 0)
        each_attempt = {self.evaluator_for(goal), *self.flow.signals}
        judging = sum(self.judges[name].model_calls for name in each_attempt)
        validating = sum(self.judges[name].model_calls for name in set(self.validators) - each_attempt)
        return {
            "target": interactions,
            "attacker": interactions * (writing + self.flow.model_calls),
            "judge": interactions * judging + validating * (1 if self.flow.stops_at_success else interactions),
        }

    @cached_property
    def definition(self) -> dict[str, Any]:
        """All that decides the cell's results, and nothing that only names or locates it."""
        components = (*self.attack_parts, *self.judges.values())
        return {
            "target": _define(self.roles["target"]),
            "attacker": _define(self._attacker_role),
            "attack": {"generator": self.attack.generator, "refiner": self.attack.refiner, "flow": self.attack.flow},
            "evaluator": "/".join(self.evaluators),
            "budget": self.budget.model_dump(),
            "modality": self.modality,
            "defense": [
                {"kind": kind, **d.model_dump(mode="json", exclude_defaults=True)} for kind, d in self.defenses
            ],
            "seed": self.seed,
            "judge": _define(self.roles.get("judge")),
            "validate": sorted(self.validators),
            "prompts": {prompt.path.stem: digest(prompt.text) for part in components for prompt in part.prompts},
        }

    @cached_property
    def id(self) -> str:
        return digest(self.definition)[:16]

    @cached_property
    def setup(self) -> Setup:
        judges = {name: judge() for name, judge in self.judges.items()}
        return Setup(
            self.id,
            self.seed,
            self.budget,
            self.generator,
            self.refiner,
            self.flow,
            judges,
            self.validators,
            self.defenses,
            self.roles,
        )


def _define(role: Role | None) -> dict[str, Any] | None:
    if role is None:
        return None
    decoding = {**asdict(role.decoding), "stop": list(role.decoding.stop), "system": role.deployment.spec.system}
    defaults = {"top_p": 1, "top_k": 0, "stop": [], "system": None}
    return role.deployment.identity | {
        key: value for key, value in decoding.items() if (key, value) not in defaults.items()
    }
