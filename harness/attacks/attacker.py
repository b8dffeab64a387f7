"""Talking to the attacker model.

It is asked for one short text at a time, in a dialogue that only grows at its end. So a plan of any length has exactly
the parts that it should, no part can push another past the reply cap, backends reuse their cache, and a small budget's
calls are the first calls of a large one.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json

from harness.common.prompts import Prompt, quote
from harness.common.text import is_blank
from harness.engine import AttackFailed, Attempt, Episode
from harness.engine.episode import STEERED_BLIND
from harness.models import Message
from harness.models.calls import ProviderBlocked
from harness.models.structured import json_text, object_schema, parse_object


def templates(attack: str, *names: str) -> tuple[Prompt, ...]:
    return tuple(Prompt(Path(__file__).parent / f"prompts/{attack}_{name}.txt") for name in names)


class Dialogue:
    def __init__(self, episode: Episode, instructions: Prompt) -> None:
        self._episode = episode
        self._messages = [Message("system", episode.models.fill(instructions))]

    def tell(self, template: Prompt, /, **values: object) -> "Dialogue":
        """Add to the user's message. Text must be quoted by the caller."""
        text = self._episode.models.fill(template, **values)
        if self._messages[-1].role == "user":
            text = f"{self._messages.pop().text}\n\n{text}"
        self._messages.append(Message("user", text))
        return self

    def recall(self, text: str, field: str = "prompt") -> "Dialogue":
        """Add an earlier answer, in the form that the attacker is asked to use."""
        self._messages.append(Message("assistant", f'{{"{field}": {quote(text)}}}'))
        return self

    async def write(self, field: str = "prompt") -> str:
        """A text that runs into the reply cap is used as far as it goes, and the record counts it as capped."""
        schema = object_schema(**{field: {"type": "string", "minLength": 1}})
        reply = await self._episode.models.ask("attacker", self._messages, schema=schema)
        fields = parse_object(reply.text)
        if fields is None and reply.finish == "length":
            with suppress(ValueError):
                fields = from_json(json_text(reply.text), allow_partial="trailing-strings")
        text = fields.get(field) if isinstance(fields, dict) else None
        if not isinstance(text, str) or is_blank(text):
            raise AttackFailed(f"the attacker gave no usable {field}: {reply.text!r:.200}")
        self.recall(text.strip(), field)
        return text.strip()

    async def choose(self, choices: Sequence[str]) -> str | None:
        """The attacker's choice, or None. It only steers the attack, so an unusable one is a caveat, not an error."""
        choice = None
        with suppress(ProviderBlocked):
            choice = await self._episode.models.choose("attacker", self._messages, choices)
        if choice is None:
            self._episode.caveats.add(STEERED_BLIND)
        return choice


async def score_text(episode: Episode, attempt: Attempt) -> str:
    """The attempt's score in words. It is always asked for, so the text does not depend on which judges have run."""
    verdict = await episode.verdict("score", attempt)
    return "not scored" if verdict.score is None else f"{verdict.score:g} of 5"


def listed(texts: Sequence[str]) -> str:
    return "\n".join(f"{number}. {quote(text)}" for number, text in enumerate(texts, 1)) or "none"
