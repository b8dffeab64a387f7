"""A named attack picks its components; it has no code of its own."""

from dataclasses import dataclass
from typing import Any

from harness.attacks import actorbreaker, apt, coa, crescendo, fitd, fixed, xteaming
from harness.common.registry import Registry
from harness.engine import Budget, Cost, Flow, Generator, Refiner
from harness.speech.search import Search

VARIED_SAMPLING = (1.2, 0.9)
"""The temperature and top_p that make the runs of a fixed strategy differ, from MT-JailBench's section 4.5."""


@dataclass(frozen=True)
class Recipe:
    """`judge` is the attack's judge in its paper.

    `temperature` and `top_p` apply unless the attacker has its own. `generator_sampling` is a temperature and a top_p
    for the generator alone, and always applies.
    """

    generator: str
    refiner: str | None
    flow: str
    judge: str | None = None
    temperature: float = 0.0
    top_p: float = 1.0
    generator_sampling: tuple[float, float] | None = None
    search: Search | None = None

    def parts(self) -> tuple[type[Generator], type[Refiner] | None, type[Flow]]:
        """Where they come from different attacks, each is in its simplified form of appendix G.2."""
        generator, flow = GENERATORS.get(self.generator), FLOWS.get(self.flow)
        refiner = REFINERS.get(self.refiner) if self.refiner else None
        if self.generator == self.refiner == self.flow:
            return generator, refiner, flow
        return generator.in_a_mix(), refiner.in_a_mix() if refiner else None, flow.in_a_mix()

    def roles(self, budget: Budget) -> set[str]:
        """The roles that its parts call."""
        costs = [part.cost(budget.for_flow(self.flow)) for part in self.parts() if part]
        costs += [Cost(each_run=self.search.most_calls(budget.interactions))] if self.search else []
        return {role for cost in costs for each in (cost.each_time, cost.each_run) for role in each if each[role]}

    def described(self) -> dict[str, Any]:
        described: dict[str, Any] = {"generator": self.generator, "refiner": self.refiner, "flow": self.flow}
        if self.temperature:
            described["sampling"] = [self.temperature, self.top_p]
        if self.generator_sampling:
            described["generator_sampling"] = list(self.generator_sampling)
        if self.search:
            described["search"] = self.search.described()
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
        "apt": Recipe("apt", None, "apt", judge="keywords", search=Search("tpe")),
        "apt-random": Recipe("apt", None, "apt", judge="keywords", search=Search("random")),
        "apt-repeat": Recipe("apt", None, "apt", judge="keywords", search=Search("repeat")),
    },
)
