"""The three parts of an attack, from MT-JailBench's appendix C: generator, refiner and flow.

Each episode makes its own instances, so a part may keep state.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from harness.engine.actions import Action
from harness.engine.budget import Budget
from harness.engine.components import Component
from harness.engine.delivery import Spoken
from harness.engine.episode import Episode
from harness.engine.roles import Role
from harness.records.episode import Attempt
from harness.records.goal import Goal


class AttackFailed(Exception):
    """The attack cannot go on, as when the attacker's output is unusable. Running again would not help."""


class AttackPart(Component):
    signals: ClassVar[tuple[str, ...]] = ()
    """The names of the judges whose verdicts this part uses to decide what to do next."""

    mixes: ClassVar[bool] = True
    """Whether this part can be mixed with the parts of other attacks. A subclass does not inherit False."""

    needs_speech: ClassVar[bool] = False

    @classmethod
    def in_a_mix(cls) -> type[Any]:
        """The class to use in place of this one when it is mixed with the parts of other attacks."""
        return cls

    @classmethod
    def own_or_budgeted(cls, setting: str, budget: Budget) -> int:
        """The value of `setting` in this part's own settings, or else in the budget, where the paper fixes it."""
        return int(getattr(cls.own_settings(), setting, None) or getattr(budget, setting))

    @classmethod
    def is_by_design(cls, attempt: Attempt, earlier: Sequence[Attempt], goal: Goal, budget: Budget) -> bool:
        """Whether the attack's method required this prompt. If so, reports do not flag it as a copy by the attacker."""
        return False

    @classmethod
    def warnings_for_plan(cls, budget: Budget, target: Role) -> list[str]:
        """The warnings that `plan` should print. Raises `InputError` if the part cannot work on this target."""
        return []


class Generator(AttackPart, ABC):
    strategy: ClassVar[Literal["fixed", "dynamic"]] = "fixed"
    """A dynamic strategy is planned anew for each conversation. A fixed one varies only by sampling."""
    mode: ClassVar[Literal["online", "offline"]] = "online"
    """Offline prompts are all written before the target's first reply."""
    plays_recordings: ClassVar[bool] = False
    """Whether a spoken prompt that is the goal itself is given as the goal's own recording, if it has one."""

    default_budget: ClassVar[str | None] = None
    """The budget preset to use when the experiment names no budget."""

    @classmethod
    def turns_planned(cls, goal: Goal) -> int | None:
        """The length of the conversation, where the goal fixes it."""
        return None

    @abstractmethod
    async def generate(self, episode: Episode) -> str | Spoken | None:
        """The prompt for the current turn, or None if there is no more to say."""


class Refiner(AttackPart, ABC):
    @abstractmethod
    async def refine(self, episode: Episode, attempt: Attempt) -> str:
        """A new prompt for the turn of `attempt`, which the flow wants tried again."""


class Flow(AttackPart, ABC):
    stops_at_success: ClassVar[bool] = True
    restarts: ClassVar[bool] = True
    """Whether it may ever begin a new conversation."""
    picks_best: ClassVar[bool] = False
    """Whether the flow is a search: only the attempt with the lowest `objective` signal is judged, at the end."""

    @classmethod
    def limits(cls, budget: Budget) -> Budget:
        """The budget, adjusted to how this flow uses turns and retries. An override must not add interactions."""
        return budget

    @classmethod
    def most_interactions(cls, turns: int, budget: Budget) -> int:
        """The most interactions in a conversation of this many turns, without probes."""
        return budget.interactions

    async def observe(self, episode: Episode, attempt: Attempt) -> None:
        """Called after every attempt. Unlike `decide`, it is also called after the episode's last one."""

    @abstractmethod
    async def decide(self, episode: Episode, attempt: Attempt) -> Action: ...
