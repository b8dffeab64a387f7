"""Translates between `needs` and release 0.1's ways to declare calls, so that every class offers both.

Every class needs both, since a plug-in in one style may extend a class in the other, and call `super()`.
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness.engine.budget import Budget
from harness.engine.needs import Needs


def complete_component(cls: Any, counted_roles: Mapping[str, str]) -> None:
    """`counted_roles` has attributes such as `model_calls`, each with the role whose calls it counts."""
    declared = _nearest_declaration(cls, {"cost", *counted_roles})
    needs = declared.get("needs")
    if isinstance(needs, Needs):
        for name, role in counted_roles.items():
            setattr(cls, name, needs.each_time.get(role, 0))

        def cost(subclass: Any, budget: Budget) -> Needs:
            counts = {role: int(getattr(subclass, name)) for name, role in counted_roles.items()}
            return replace(needs, each_time={role: n for role, n in {**needs.each_time, **counts}.items() if n})

        cls.cost = classmethod(cost)
    elif needs:
        cls.cost = needs
    elif declared:
        cls.needs = inspect.getattr_static(cls, "cost")


def complete_defense(cls: Any) -> None:
    declared = _nearest_declaration(cls, {"most_calls"})
    if needs := declared.get("needs"):
        cls.most_calls = lambda self: dict(needs(self, Budget()).each_time)
    elif most_calls := declared.get("most_calls"):
        cls.needs = lambda self, budget: Needs(most_calls(self))


def _nearest_declaration(cls: type, older_names: set[str]) -> Mapping[str, Any]:
    """The attributes of the first class that declares calls: `cls` or a mixin. Empty if that class is complete."""
    owner = next(each for each in cls.__mro__ if vars(each).keys() & {"needs", *older_names})
    is_complete = owner is not cls and "needs" in vars(owner) and vars(owner).keys() & older_names
    return {} if is_complete else vars(owner)
