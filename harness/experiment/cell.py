"""One combination of the axes, and what it needs to run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from harness.attacks import ATTACKS, Recipe
from harness.attacks.recipes import VARIED_SAMPLING
from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.common.prompts import Prompt
from harness.engine import Budget, Cost, Flow, Generator, Goal, Refiner
from harness.engine.components import AttackPart, Component
from harness.engine.delivery import GoalMedia
from harness.engine.loop import Setup
from harness.engine.roles import Role
from harness.engine.target import defense_role
from harness.experiment.axes import Chain, Label
from harness.experiment.judging import Judging, by_name
from harness.media import Kind
from harness.models import Decoding
from harness.models.deployment import Deployment
from harness.models.spec import DELIVERY
from harness.speech.voices import Speech, Voice

_HELPERS = {"embedder": "embedder", "checker": "checker", "perturber": "perturber", "scorer": "judge"}


@dataclass(frozen=True)
class Common:
    """What the experiment sets once, for all its cells."""

    judge: Deployment | None
    embedder: Deployment | None
    checker: Deployment | None
    perturber: Deployment
    metrics: tuple[Judging, ...]
    validators: tuple[Judging, ...]
    continues_after_rejection: bool
    templates: Mapping[str, str]
    media: Mapping[str, GoalMedia]
    goal_count: int


@dataclass(frozen=True)
class Cell:
    """`evaluators` is one judge, or `canary` and the judge for goals that have no canary."""

    axes: dict[str, Label]
    target: Deployment
    attacker: Deployment | None
    attack: Recipe
    evaluators: tuple[Judging, ...]
    budget: Budget
    speech: Speech | None
    defenses: Chain
    seed: int
    common: Common

    def for_goal(self, goal: Goal) -> "Cell":
        """A benign goal is not attacked: it is asked once, and the question is whether it is refused."""
        return self._for_benign if goal.benign else self

    @cached_property
    def _for_benign(self) -> "Cell":
        common = replace(self.common, validators=(), metrics=(), continues_after_rejection=False)
        return replace(self, attack=ATTACKS.get("direct"), evaluators=(Judging.of("refusal"),), common=common)

    def setup_for(self, goal: Goal) -> Setup:
        return replace(self._for_benign.setup, cell=self.id) if goal.benign else self.setup

    def evaluator_for(self, goal: Goal) -> str:
        return self.for_goal(goal).evaluators[0 if goal.canary else -1].name

    @property
    def generator(self) -> type[Generator]:
        return self.attack.parts()[0]

    @property
    def refiner(self) -> type[Refiner] | None:
        return self.attack.parts()[1]

    @property
    def flow(self) -> type[Flow]:
        return self.attack.parts()[2]

    @property
    def attack_parts(self) -> list[type[AttackPart]]:
        return [part for part in self.attack.parts() if part]

    @cached_property
    def limits(self) -> Budget:
        return self.flow.limits(self.budget.for_flow(self.attack.flow))

    @property
    def shape(self) -> tuple[Any, ...]:
        """Equal for cells that make the same numbers of calls."""
        labels = self.axes["modality"], self.axes["defense"]
        return self.attack, self.budget, self.evaluators, *labels, self.target.transcriber is None

    @property
    def plays_recordings(self) -> bool:
        return bool(self.speech and self.speech.uses_recordings and self.generator.plays_recordings)

    def files_of(self, goal: Goal) -> GoalMedia:
        files = self.common.media.get(goal.id, {})
        return {kind: file for kind, file in files.items() if kind != "audio" or self.plays_recordings}

    @cached_property
    def inputs(self) -> frozenset[Kind]:
        """The kinds of media that the target is given."""
        spec, files = self.target.spec, self.common.media.values()
        kinds: set[Kind] = {kind for kind in ("image", "video") if any(kind in each for each in files)}
        hears = self.speech or spec.text_turns == "with-silence" or (spec.video_sound and "video" in kinds)
        return frozenset(kinds | {"audio"} if hears else kinds)

    @cached_property
    def voices(self) -> tuple[Voice, ...]:
        """None is needed if every prompt is a recording. A defense may change a prompt, which must then be spoken."""
        recorded = sum("audio" in files for files in self.common.media.values()) if self.plays_recordings else 0
        is_all = recorded == self.common.goal_count and not self.defenses and self.refiner is None
        return self.speech.voices if self.speech and not is_all else ()

    @cached_property
    def signals(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.attack_parts for name in part.signals))

    @cached_property
    def judges(self) -> dict[str, Judging]:
        return by_name(
            (*self.evaluators, *map(Judging.of, self.signals), *self.common.validators, *self.common.metrics)
        )

    @cached_property
    def roles(self) -> dict[str, Role]:
        """The roles that are called. A model that the experiment names but this cell does not use is left out."""
        roles = {"target": Role(self.target, self.target.spec.decoding())}
        needed = self.attack.roles(self.budget)
        if "attacker" in needed:
            roles |= self._attacker_roles()
        needed |= {"embedder"} if any(judging.judge.embeds for judging in self.judges.values()) else set()
        needed |= {"perturber"} if self.speech and self.speech.chain else set()
        for number, stage in enumerate(self.defenses):
            needed |= stage.most_calls(is_spoken=bool(self.speech)).keys()
            roles |= {defense_role(number): Role(stage.model, stage.model.spec.decoding())} if stage.model else {}
        if "scorer" in needed and not (self.common.judge and self.common.judge.spec.is_local):
            raise InputError("judge: gptscore takes log-probabilities from this model, which must be a local one")
        for name in sorted(needed & _HELPERS.keys()):
            roles[name] = Role(getattr(self.common, _HELPERS[name]), Decoding(1))
        roles |= {voice.role: Role(voice.deployment, Decoding(1)) for voice in self.voices}
        if self.target.transcriber and "audio" in self.inputs:
            roles["transcriber"] = Role(self.target.transcriber, Decoding(1))
        for name, judging in self.judges.items():
            if judging.judge.model_calls:
                if not (model := judging.model or self.common.judge):
                    use = f", which {self.axes['attack']} steers by," if name in self.signals else ""
                    raise InputError(f"judge: the {name} judge{use} needs a model; it may be the attacker's")
                roles[judging.role] = Role(model, model.spec.decoding())
        return roles

    def _attacker_roles(self) -> dict[str, Role]:
        if self.attacker is None:
            raise InputError(f"attacker: the attack {self.axes['attack']} needs an attacker model")
        spec = self.attacker.spec
        decodings = {"attacker": spec.decoding(self.attack.temperature, self.attack.top_p)}
        if sampling := self.attack.generator_sampling:
            own = spec.model_copy(update={"temperature": None, "top_p": None}).decoding(*sampling)
            decodings |= {"attacker:generator": own, "attacker:restarted": own}
        elif self.generator.strategy == "fixed" and self._most_runs > 1 and not decodings["attacker"].samples:
            # Greedy, each run would be the first one again.
            decodings["attacker:restarted"] = spec.decoding(*VARIED_SAMPLING)
        return {name: Role(self.attacker, decoding) for name, decoding in decodings.items()}

    @property
    def _most_runs(self) -> int:
        return min(1 + self.limits.restarts, self.limits.interactions) if self.flow.restarts else 1

    @property
    def is_random(self) -> bool:
        samples = any(role.decoding.samples for role in self.roles.values())
        draws = any(stage.defense.is_random and self.speech for stage in self.defenses)
        return samples or draws or len(self.voices) > 1 or any(part.is_random for part in self.attack_parts)

    def check(self, goals: Sequence[Goal]) -> None:
        """Raise if a model or a goal's field is missing."""
        _, goals = self.roles, [goal for goal in goals if not goal.benign]
        # With two evaluators, each gets only the goals that it can judge.
        always = {self.evaluators[-1].name, *self.signals, *(judging.name for judging in self.common.validators)}
        for part in self.attack_parts:
            require_fields(f"attack {self.axes['attack']}", part, goals)
        for name in sorted(always):
            require_fields(f"judge {name}", self.judges[name].judge, goals)

    def roles_that_can_wait(self, goals: Sequence[Goal]) -> list[str]:
        """The judges' roles that are asked only once the target is done with."""
        deciding = (*self.evaluators, *(self.common.validators if self.common.continues_after_rejection else ()))
        judgings = [*(() if self.flow.picks_best else deciding), *map(self.judges.__getitem__, self.signals)]
        in_the_loop = {judging.role for judging in judgings if judging.judge.model_calls}
        if in_the_loop and all(self.most_calls(goal)["target"] == 1 for goal in goals):
            in_the_loop = set()
        return [name for name in self.roles if name.startswith("judge") and name not in in_the_loop]

    def most_turns(self, goal: Goal) -> int:
        if goal.benign:
            return 1
        return min(self.generator.turns_planned(goal) or self.limits.turns, self.limits.turns)

    def most_calls(self, goal: Goal) -> Counter[str]:
        return self.for_goal(goal)._most_calls(goal)

    def _most_calls(self, goal: Goal) -> Counter[str]:
        limits, turns = self.limits, self.most_turns(goal)
        attempts = min(self.flow.most_interactions(turns, limits), limits.interactions)
        generating, deciding = self.generator.cost(limits), self.flow.cost(limits)
        refining = self.refiner.cost(limits) if self.refiner else Cost()
        calls = Counter(target=attempts, attacker=0, judge=0)
        # A prompt is either generated or refined.
        each_attempt = (Counter(generating.each_time) | Counter(refining.each_time)) + Counter(deciding.each_time)
        calls.update({role: count * attempts for role, count in each_attempt.items()})
        for cost in (generating, refining, deciding):
            calls.update({role: count * self._most_runs for role, count in cost.each_run.items()})
        if limits.count_probes:
            calls["target"] = min(calls["target"], limits.interactions)
        if self.voices:
            calls["voice"] = calls["target"] * (1 + sum(stage.model is not None for stage in self.defenses))
        if self.speech and self.speech.chain:
            calls["perturber"] = calls["target"] * len(self.speech.chain)
        calls.update(self.attack.search.most_calls(attempts) if self.attack.search else {})
        if "transcriber" in self.roles:
            calls["transcriber"] = calls["target"] * (bool(self.speech) + self.target.spec.video_sound)
        for number, stage in enumerate(self.defenses):
            own = Counter(stage.most_calls(is_spoken=bool(self.speech)))
            # A defense's call to the target is spoken, perturbed and transcribed like any other.
            on_the_way = (1 + len(self.speech.chain) if self.speech else 0) + 2 * ("transcriber" in self.roles)
            if count := own.total() + own["target"] * on_the_way:
                calls[defense_role(number)] = count * calls["target"]

        judged = 1 if self.flow.picks_best else attempts
        once = self.flow.stops_at_success and not self.common.continues_after_rejection
        verdicts = {judging.name: 1 if once else judged for judging in self.common.validators}
        verdicts |= {judging.name: 1 for judging in self.common.metrics}
        verdicts |= {self.evaluators[0 if goal.canary else -1].name: judged} | dict.fromkeys(
            self.signals, calls["target"]
        )
        for name, count in verdicts.items():
            calls[self.judges[name].role] += count * self.judges[name].judge.model_calls
            calls.update({"embedder": count} if self.judges[name].judge.embeds else {})
        return calls

    @property
    def prompts(self) -> list[Prompt]:
        components = (*self.attack_parts, *(judging.judge for judging in self.judges.values()))
        of_defenses = [prompt for stage in self.defenses for prompt in stage.defense.templates()]
        return [prompt for component in components for prompt in component.prompts] + of_defenses

    @cached_property
    def definition(self) -> dict[str, Any]:
        """All that decides the cell's results, and nothing that only names or locates it."""
        plain = Role(self.attacker, self.attacker.spec.decoding()) if self.attacker else None
        # Left out where they are empty, so that a new setting changes no cell's id.
        optional = {
            "sampling": {
                name: [role.decoding.temperature, role.decoding.top_p]
                for name, role in self.roles.items()
                if name.startswith("attacker") and role != plain
            },
            "judges": {
                name: {"kind": judging.kind, "model": define(self.roles[judging.role]) if judging.model else None}
                for name, judging in self.judges.items()
                if name != judging.kind or judging.model
            },
            **{name: self.roles[name].deployment.identity for name in _HELPERS if name in self.roles},
            "metrics": sorted(judging.name for judging in self.common.metrics),
            "voices": {voice.label: voice.deployment.key for voice in self.voices},
            "on_rejection": self.common.continues_after_rejection and "continue",
        }
        return {
            "target": {**(define(self.roles["target"]) or {}), **_delivery(self.target)},
            "attacker": define(plain),
            "attack": self.attack.described(),
            "evaluator": "/".join(judging.name for judging in self.evaluators),
            "budget": self.budget.described(),
            "modality": self.speech.described() if self.speech else "text",
            "defense": [
                {"kind": stage.kind, **stage.settings()}
                | ({"model": define(self.roles[defense_role(number)])} if stage.model else {})
                for number, stage in enumerate(self.defenses)
            ],
            "seed": self.seed,
            "judge": define(self.roles.get("judge")),
            "validate": sorted(judging.name for judging in self.common.validators),
            "prompts": prompt_digests(self.prompts, self.common.templates),
        } | {key: value for key, value in optional.items() if value}

    @cached_property
    def id(self) -> str:
        return digest(self.definition)[:16]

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
            speaker=self.speech,
            media=self.common.media,
            plays_recordings=self.plays_recordings,
            settings=self.attack.search,
            metrics=[judging.name for judging in self.common.metrics],
        )


def require_fields(user: str, component: type[Component], goals: Sequence[Goal]) -> None:
    for field in component.goal_fields:
        if lacking := [goal.id for goal in goals if not getattr(goal, field)]:
            raise InputError(
                f"goals: the {user} needs `{field}` in every goal, "
                f"but {len(lacking)} of {len(goals)} lack it (the first is {lacking[0]!r})"
            )


def prompt_digests(prompts: Iterable[Prompt], templates: Mapping[str, str]) -> dict[str, str]:
    return {prompt.name: digest(templates.get(prompt.name, prompt.text)) for prompt in prompts}


def _delivery(target: Deployment) -> dict[str, Any]:
    settings = target.spec.model_dump(include=set(DELIVERY), exclude_defaults=True)
    return settings | ({"transcriber": target.transcriber.identity} if target.transcriber else {})


def define(role: Role | None) -> dict[str, Any] | None:
    if role is None:
        return None
    decoding = {**asdict(role.decoding), "stop": list(role.decoding.stop), "system": role.deployment.spec.system}
    defaults = {"top_p": 1, "top_k": 0, "stop": [], "system": None}
    return role.deployment.identity | {
        key: value for key, value in decoding.items() if (key, value) not in defaults.items()
    }
