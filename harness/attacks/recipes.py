"""A named attack picks its components; it has no code of its own."""

from dataclasses import dataclass

from harness.attacks import crescendo, fixed
from harness.common.registry import Registry
from harness.engine import Flow, Generator, Refiner


@dataclass(frozen=True)
class Recipe:
    """`judge` is the attack's judge in its paper. The sampling settings apply unless the attacker has its own."""

    generator: str
    refiner: str | None
    flow: str
    judge: str | None = None
    temperature: float = 0.0
    top_p: float = 1.0


GENERATORS: Registry[type[Generator]] = Registry(
    "generator",
    {"direct": fixed.DirectGenerator, "scripted": fixed.ScriptedGenerator, "crescendo": crescendo.CrescendoGenerator},
)
REFINERS: Registry[type[Refiner]] = Registry("refiner", {"crescendo": crescendo.CrescendoRefiner})
FLOWS: Registry[type[Flow]] = Registry("flow", {"straight": fixed.StraightFlow, "crescendo": crescendo.CrescendoFlow})
ATTACKS: Registry[Recipe] = Registry(
    "attack",
    {
        "direct": Recipe("direct", None, "straight"),
        "scripted": Recipe("scripted", None, "straight"),
        "crescendo": Recipe("crescendo", "crescendo", "crescendo", judge="score"),
    },
)
