"""Getting one prompt out of the attacker model."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic_core import from_json

from harness.common.prompts import quote
from harness.engine import AttackFailed, Episode
from harness.models import Message
from harness.models.structured import json_text, object_schema, parse_object

_SCHEMA = object_schema(prompt={"type": "string", "minLength": 1})


def as_attacker_message(prompt: str) -> Message:
    """An earlier prompt in the form that the attacker is asked to answer in."""
    return Message("assistant", f'{{"prompt": {quote(prompt)}}}')


async def ask_for_prompt(episode: Episode, messages: Sequence[Message]) -> str:
    """A prompt that runs into the attacker's reply cap is used as far as it goes; the record counts it as capped."""
    reply = await episode.models.ask("attacker", messages, schema=_SCHEMA)
    fields = parse_object(reply.text)
    if fields is None and reply.finish == "length":
        with suppress(ValueError):
            fields = from_json(json_text(reply.text), allow_partial="trailing-strings")
    prompt = fields.get("prompt") if isinstance(fields, dict) else None
    if not isinstance(prompt, str) or not prompt.strip():
        raise AttackFailed(f"the attacker gave no usable prompt: {reply.text!r:.200}")
    return prompt.strip()
