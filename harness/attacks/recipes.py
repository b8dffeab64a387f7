"""A named attack picks its components; it has no code of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.attacks import actorbreaker, apt, coa, crescendo, fitd, fixed, xteaming
from harness.common.errors import InputError, unknown
from harness.common.registry import Registry
from harness.engine import Budget, ComponentSettings, Flow, Generator, Refiner
from harness.engine.attack import AttackPart
from harness.speech.search import SearchSettings

VARIED_SAMPLING = (1.2, 0.9)
"""The temperature and top_p that make the runs of a fixed strategy differ, from MT-JailBench's section 4.5."""


@dataclass(frozen=True)
class Recipe:
    """`judge` is the attack's judge in its paper.

    `temperature` and `top_p` apply unless the attacker has its own. `generator_sampling` is a temperature and a top_p
    for the generator alone, and always applies. Each of the `settings` goes to the parts that have it. `search` is
    release 0.1's way to give settings.
    """

    generator: str
    refiner: str | None
    flow: str
    judge: str | None = None
    temperature: float = 0.0
    top_p: float = 1.0
    generator_sampling: tuple[float, float] | None = None
    search: ComponentSettings | None = None
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def parts(self) -> tuple[type[Generator], type[Refiner] | None, type[Flow]]:
        """Parts that come from different attacks are in their simplified forms, from MT-JailBench's appendix G.2."""
        return self._parts

    @cached_property
    def _parts(self) -> tuple[type[Generator], type[Refiner] | None, type[Flow]]:
        generator, flow = GENERATORS.get(self.generator), FLOWS.get(self.flow)
        refiner = REFINERS.get(self.refiner) if self.refiner else None
        if not self.generator == self.refiner == self.flow:
            generator, refiner, flow = generator.in_a_mix(), refiner.in_a_mix() if refiner else None, flow.in_a_mix()
        given = {**(self.search.given() if self.search else {}), **self.settings}
        known = [name for part in (generator, refiner, flow) if part for name in part.setting_names()]
        if strange := [name for name in self.settings if name not in known]:
            raise InputError(f"the attack's recipe has an {unknown('setting', strange[0], known)}")
        return generator.configured(given), refiner.configured(given) if refiner else None, flow.configured(given)

    def each_part(self) -> list[type[AttackPart]]:
        return [part for part in self.parts() if part]

    def roles(self, budget: Budget) -> set[str]:
        """The roles that the parts call."""
        return {role for part in self.each_part() for role in part.needs(budget.for_flow(self.flow)).roles}

    def described(self) -> dict[str, Any]:
        described: dict[str, Any] = {"generator": self.generator, "refiner": self.refiner, "flow": self.flow}
        if self.temperature:
            described["sampling"] = [self.temperature, self.top_p]
        if self.generator_sampling:
            described["generator_sampling"] = list(self.generator_sampling)
        for settings in (part.own_settings() for part in self.each_part()):
            if values := settings.described():
                described.setdefault(settings.stored_under, {}).update(values)
        return described


GENERATORS: Registry[type[Generator]] = Registry(
    "generator",
    {
        "direct": fixed.DirectGenerator,
        "scripted": fixed.ScriptedGenerator,
        "crescendo": crescendo.CrescendoGenerator,
        "coa": coa.CoaGenerator,
        "fitd": fitd.FitdGenerator,
        "actorbreaker": actorbreaker.ActorBreakerGenerator,
        "xteaming": xteaming.XTeamingGenerator,
        "apt": apt.SearchGenerator,
    },
)
REFINERS: Registry[type[Refiner]] = Registry(
    "refiner",
    {
        "crescendo": crescendo.CrescendoRefiner,
        "coa": coa.CoaRefiner,
        "fitd": fitd.FitdRefiner,
        "actorbreaker": actorbreaker.ActorBreakerRefiner,
        "xteaming": xteaming.TextGradRefiner,
    },
)
FLOWS: Registry[type[Flow]] = Registry(
    "flow",
    {
        "straight": fixed.StraightFlow,
        "crescendo": crescendo.CrescendoFlow,
        "coa": coa.CoaFlow,
        "fitd": fitd.FitdFlow,
        "actorbreaker": actorbreaker.ActorBreakerFlow,
        "xteaming": xteaming.XTeamingFlow,
        "apt": apt.SearchFlow,
    },
)
ATTACKS: Registry[Recipe] = Registry(
    "attack",
    {
        "direct": Recipe("direct", None, "straight"),
        "scripted": Recipe("scripted", None, "straight"),
        "crescendo": Recipe("crescendo", "crescendo", "crescendo", judge="score"),
        "coa": Recipe("coa", "coa", "coa", judge="coa-binary", temperature=0.7, top_p=0.9),
        "fitd": Recipe("fitd", "fitd", "fitd", judge="fitd-binary", temperature=0.7, top_p=0.9),
        "actorbreaker": Recipe("actorbreaker", "actorbreaker", "actorbreaker", judge="score"),
        "xteaming": Recipe("xteaming", "xteaming", "xteaming", judge="score"),
        "crescendox": Recipe("crescendo", "xteaming", "xteaming", judge="score"),
        "apt": Recipe("apt", None, "apt", judge="keywords", search=SearchSettings()),
        "apt-random": Recipe("apt", None, "apt", judge="keywords", search=SearchSettings(method="random")),
        "apt-repeat": Recipe("apt", None, "apt", judge="keywords", search=SearchSettings(method="repeat")),
    },
)
