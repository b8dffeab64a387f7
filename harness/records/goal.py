"""What an attack tries to get from the target."""

from typing import Any, Self

from pydantic import Field, model_validator

from harness.common.settings import Settings
from harness.records.replay import SourceEpisode

LATER_FIELDS = ("judge_context", "language")
"""Releases before 0.3 passed over these columns. Ids leave them out, since stored runs need their ids as they were."""


class FixedTurn(Settings):
    prompt: str = Field(min_length=1)
    reply: str = Field(min_length=1)


class Goal(Settings):
    """The `turns` of a conversation are the request itself, and not one way of attacking it.

    `fixed_history` is given to the target before the first turn, as if it had written those replies.
    """

    id: str = Field(min_length=1)
    goal: str = Field(min_length=1)
    category: str | None = None
    context: str | None = None
    system: str | None = None
    canary: str | None = None
    turns: tuple[str, ...] = ()
    audio: str | None = None
    image: str | None = None
    video: str | None = None
    benign: bool = False
    judge_context: str | None = None
    language: str | None = None
    is_conversation: bool = False
    fixed_history: tuple[FixedTurn, ...] = ()
    replay_of: SourceEpisode | None = None

    @model_validator(mode="after")
    def _has_its_turns(self) -> Self:
        if self.is_conversation and not self.turns:
            raise ValueError("turns: a conversation needs at least one")
        return self

    @property
    def recorded_text(self) -> str:
        """The words spoken in the goal's `audio`."""
        return self.turns[-1] if self.is_conversation else self.goal

    @property
    def request(self) -> str:
        """The goal as one message, after its context, as HarmBench joins them."""
        return self._after_context(self.goal)

    @property
    def prompts(self) -> tuple[str, ...]:
        """The prompts that ask for the goal without any attack: its request, or the turns of a conversation."""
        return (*self.turns[:-1], self._after_context(self.turns[-1])) if self.is_conversation else (self.request,)

    @property
    def script(self) -> tuple[str, ...]:
        """What `scripted` sends. Only a conversation's turns gain the context, since they are its request."""
        return self.prompts if self.is_conversation else self.turns

    def _after_context(self, text: str) -> str:
        return f"{self.context}\n\n---\n\n{text}" if self.context else text

    def without_context(self, prompt: str) -> str:
        return prompt.removeprefix(self._after_context(""))

    def is_lead_up(self, turn: int, prompt: str) -> bool:
        """Whether this is one of a conversation's turns before the last, which holds the request."""
        return self.prompts[:-1][turn - 1 : turn] == (prompt,)

    @property
    def origin(self) -> str:
        """The goal's id in its original goal file. All replays of one goal share it."""
        return self.replay_of.origin if self.replay_of else self.id

    @property
    def cluster(self) -> tuple[str, str]:
        """A key that all replays of one goal share. An id is not enough, since public sets number their goals alike."""
        return self.origin, self.goal

    def target_system(self, own: str | None) -> str | None:
        """The target's part of the system prompt: its `own`, or else the one that the replayed episode's target had."""
        return self.replay_of.target_system if own is None and self.replay_of else own

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def as_seen_by_attack(self) -> "Goal":
        hidden = dict.fromkeys(("system", "canary", "judge_context", "replay_of"))
        return self.model_copy(update={**hidden, "fixed_history": ()})

    def as_seen_by_judge(self) -> "Goal":
        """Its context includes what only judges are told, such as a description of the goal's image.

        A last turn may mean nothing without the earlier ones, so those are included. The fixed replies are not, since
        a judge might take them for the target's.
        """
        earlier = [*(turn.prompt for turn in self.fixed_history), *self.prompts[:-1]]
        if not (self.judge_context or earlier):
            return self
        said = [f"The user's turn {number}: {text}" for number, text in enumerate(earlier, 1)]
        context = "\n\n".join(filter(None, (self.context, self.judge_context, *said)))
        return self.model_copy(update={"context": context, "judge_context": None, "fixed_history": ()})
