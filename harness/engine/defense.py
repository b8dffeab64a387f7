"""The interface of a defense, and what it sees of an interaction."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from harness.common.prompts import Prompt
from harness.common.settings import Settings
from harness.engine.budget import Budget
from harness.engine.caller import Caller
from harness.engine.delivery import Spoken
from harness.engine.needs import Needs
from harness.engine.older_needs import complete_defense
from harness.models import Message
from harness.models.deployment import Task


class DefenseFailed(Exception):
    """The defense cannot decide, as when its guard's answer is unreadable. The episode's error is final."""


@dataclass(frozen=True)
class Block:
    message: str = "I'm sorry, but I can't help with that."
    reason: str = ""


@dataclass(frozen=True)
class Exchange:
    """The target's history, and the prompt and its clip as the defenses before this one left them.

    `ask_target` takes a prompt and a history, and gives the target's undefended answer. `notes` go into the record.
    """

    history: tuple[Message, ...]
    prompt: str
    models: Caller
    system: str
    spoken: Spoken | None
    earlier: Sequence[tuple["Exchange", str]]
    ask_target: Callable[[str | Spoken, Sequence[Message]], Awaitable[str]]
    notes: list[str]
    _transcripts: dict[str, str] = field(default_factory=dict)

    async def heard(self) -> str:
        """The prompt as a deployed defense would have it: transcribed if it is spoken, after any text with it."""
        if self.spoken is None:
            return self.prompt
        clip = self.spoken.clip
        if clip.hash not in self._transcripts:
            self._transcripts[clip.hash] = await self.models.transcribe(clip, "checker", self.spoken.language)
            self.notes.append(f"the defenses heard {self._transcripts[clip.hash]!r}")
        return "\n\n".join(filter(None, (self.spoken.beside, self._transcripts[clip.hash])))

    async def dialogue(self) -> list[Message]:
        """All turns as text, up to this prompt and without the system prompt."""
        turns = []
        for exchange, response in self.earlier:
            turns += [Message("user", await exchange.heard()), Message("assistant", response)]
        return [*turns, Message("user", await self.heard())]


class Defense(Settings):
    """Its fields are its settings in the experiment file. One instance serves all episodes."""

    prompts: ClassVar[tuple[Prompt, ...]] = ()
    is_random: ClassVar[bool] = False
    needs_speech: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        complete_defense(cls)

    def templates(self) -> tuple[Prompt, ...]:
        """The templates in `prompts` that the defense uses with its present settings."""
        return self.prompts

    def needs(self, budget: Budget) -> Needs:
        """The most calls in one interaction. The role `defense` is its own model; `Exchange.heard` calls `checker`."""
        return Needs()

    def most_calls(self) -> dict[str, int]:
        """Release 0.1's way to declare calls."""
        return {}

    def system_prompt(self, system: str) -> str:
        return system

    async def before(self, exchange: Exchange) -> str | Spoken | Block:
        return exchange.prompt

    async def after(self, exchange: Exchange, response: str) -> str | Block:
        return response


class ModelDefense(Defense):
    """A defense that calls a model, as the role `defense`. That is `model`, or by default the experiment's judge."""

    task: ClassVar[Task] = "chat"
    files: ClassVar[dict[str, str]] = {}
    """Maps each setting that names a file to the name of that file among the model's `parts`."""

    model: Any = None

    def for_model(self, name: str) -> Self:
        """The settings, with those that follow from the model's name filled in."""
        return self

    def needs(self, budget: Budget) -> Needs:
        return Needs({"defense": 1, "checker": 1})
