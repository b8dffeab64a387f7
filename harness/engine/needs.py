"""The calls that a component may make. They decide which models are loaded, and what `plan` counts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.common.errors import InputError, unknown
from harness.engine.budget import Budget
from harness.engine.roles import ROLES


@dataclass(frozen=True)
class Needs:
    """The most calls that a component makes, by role: `each_time` it is used, and `each_run` once a conversation.

    `usual` has the calls to expect, where those are far fewer than the most. It is used only to estimate a run's time.
    """

    each_time: Mapping[str, int] = field(default_factory=dict)
    each_run: Mapping[str, int] = field(default_factory=dict)
    usual: "Needs | None" = field(default=None, repr=False)

    def __call__(self, budget: Budget) -> "Needs":
        """Return itself, so that a component whose calls never vary can write `needs = Needs(...)`."""
        return self

    @property
    def roles(self) -> set[str]:
        called = set(self.calls(1, 1))
        if strange := called - ROLES.keys():
            raise InputError(f"a component needs an {unknown('role', min(strange), ROLES)}")
        return called

    def calls(self, times: int, runs: int) -> Counter[str]:
        repeated = Counter({role: count * times for role, count in self.each_time.items()})
        return repeated + Counter({role: count * runs for role, count in self.each_run.items()})

    def without(self, *roles: str) -> "Needs":
        each_time, each_run = (
            {role: n for role, n in calls.items() if role not in roles} for calls in (self.each_time, self.each_run)
        )
        return Needs(each_time, each_run, self.usual and self.usual.without(*roles))


Cost = Needs
"""The name that release 0.1 gave it."""
