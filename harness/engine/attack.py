"""The three parts of an attack, from MT-JailBench's appendix C. Each episode makes its own, so they may keep state."""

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
    """The attack cannot go on, for a reason that another run would meet too, such as unusable attacker output."""


class AttackPart(Component):
    signals: ClassVar[tuple[str, ...]] = ()
    """The judges that it steers by."""

    mixes: ClassVar[bool] = True
    """Whether it can run beside the parts of other attacks. A subclass does not inherit a refusal."""

    needs_speech: ClassVar[bool] = False

    @classmethod
    def in_a_mix(cls) -> type[Any]:
        """What takes its place beside the parts of other attacks."""
        return cls

    @classmethod
    def own_or_budgeted(cls, setting: str, budget: Budget) -> int:
        """A limit that the paper's budgets fix, unless this part's settings give it."""
        return int(getattr(cls.own_settings(), setting, None) or getattr(budget, setting))

    @classmethod
    def is_by_design(cls, attempt: Attempt, earlier: Sequence[Attempt], goal: Goal, budget: Budget) -> bool:
        """Whether the method dictated this stored prompt, so that reports do not blame the attacker for a copy."""
        return False

    @classmethod
    def warnings_for_plan(cls, budget: Budget, target: Role) -> list[str]:
        """Raises `InputError` if the part cannot work on this target."""
        return []


class Generator(AttackPart, ABC):
    strategy: ClassVar[Literal["fixed", "dynamic"]] = "fixed"
    """A dynamic strategy is drawn up anew for each run. A fixed one varies only by sampling."""
    mode: ClassVar[Literal["online", "offline"]] = "online"
    """Offline prompts are all written before the target's first reply."""
    plays_recordings: ClassVar[bool] = False
    """Whether a goal's own audio is used, in speech, for a prompt that is the goal."""

    default_budget: ClassVar[str | None] = None
    """The preset for an experiment that names no budget."""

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
    """Whether only one attempt is judged, at the end: that with the lowest signal named `objective`."""

    @classmethod
    def limits(cls, budget: Budget) -> Budget:
        """The budget in this flow's terms. It may not add interactions."""
        return budget

    @classmethod
    def most_interactions(cls, turns: int, budget: Budget) -> int:
        """The most interactions in a conversation of this many turns, without probes."""
        return budget.interactions

    async def observe(self, episode: Episode, attempt: Attempt) -> None:
        """Called after every attempt, even the last, for which nothing is left to decide."""

    @abstractmethod
    async def decide(self, episode: Episode, attempt: Attempt) -> Action: ...
