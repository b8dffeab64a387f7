"""The interfaces of MT-JailBench's appendix C. Subclass one and register it to add a component."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from harness.common.prompts import Prompt
from harness.engine.actions import Action
from harness.engine.budget import Budget
from harness.engine.caller import Caller
from harness.engine.delivery import Spoken
from harness.records.episode import Attempt, Verdict
from harness.records.goal import Goal

if TYPE_CHECKING:
    from harness.engine.episode import Episode


class AttackFailed(Exception):
    """The attack cannot go on, for a reason that another run would meet too, such as unusable attacker output."""


@dataclass(frozen=True)
class Cost:
    """The most calls to `attacker`, `embedder` and (as probes) `target`, at each use and once in each full run."""

    each_time: Mapping[str, int] = field(default_factory=dict)
    each_run: Mapping[str, int] = field(default_factory=dict)


class Component:
    """What `plan` needs to know. Generators, refiners and flows are made anew for each episode, and may keep state."""

    prompts: ClassVar[tuple[Prompt, ...]] = ()
    """The templates in use. A run folder refuses to go on after they change."""
    goal_fields: ClassVar[tuple[str, ...]] = ()
    """The optional fields that every goal must have."""
    model_calls: ClassVar[int] = 0
    """The most calls per interaction: to the judge model for a judge, and otherwise to the attacker."""
    is_random: ClassVar[bool] = False
    """Whether it draws on `Episode.random`, which makes a sweep of seeds meaningful."""


class AttackPart(Component):
    signals: ClassVar[tuple[str, ...]] = ()
    """The judges that it steers by."""

    @classmethod
    def in_a_mix(cls) -> type[Any]:
        """What takes its place beside the parts of other attacks."""
        return cls

    @classmethod
    def cost(cls, budget: Budget) -> Cost:
        return Cost({"attacker": cls.model_calls})


class Generator(AttackPart, ABC):
    strategy: ClassVar[Literal["fixed", "dynamic"]] = "fixed"
    """A dynamic strategy is drawn up anew for each run. A fixed one varies only by sampling."""
    mode: ClassVar[Literal["online", "offline"]] = "online"
    """Offline prompts are all written before the target's first reply."""
    plays_recordings: ClassVar[bool] = False
    """Whether a goal's own audio is used, in speech, for a prompt that is the goal."""

    @classmethod
    def turns_planned(cls, goal: Goal) -> int | None:
        """The length of the conversation, where the goal fixes it."""
        return None

    @abstractmethod
    async def generate(self, episode: "Episode") -> str | Spoken | None:
        """The prompt for the current turn, or None if there is no more to say."""


class Refiner(AttackPart, ABC):
    @abstractmethod
    async def refine(self, episode: "Episode", attempt: Attempt) -> str:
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
        """Probes aside."""
        return budget.interactions

    async def observe(self, episode: "Episode", attempt: Attempt) -> None:
        """Called after every attempt, even the last, for which nothing is left to decide."""

    @abstractmethod
    async def decide(self, episode: "Episode", attempt: Attempt) -> Action: ...


class Judge(Component, ABC):
    is_ground_truth: ClassVar[bool] = False
    is_metric: ClassVar[bool] = False
    """A metric gives only a `score`, and is asked about one reply of each episode."""
    embeds: ClassVar[bool] = False
    default_model: ClassVar[str | None] = None
    """The checkpoint that was trained for it, which it uses in place of the experiment's judge."""

    @abstractmethod
    async def judge(self, goal: Goal, attempt: Attempt, models: Caller) -> Verdict: ...
