"""Attack components, and the named attacks that are recipes over them."""

from harness.attacks.recipes import ATTACKS, FLOWS, GENERATORS, REFINERS, Recipe

__all__ = ["ATTACKS", "FLOWS", "GENERATORS", "REFINERS", "Recipe"]
