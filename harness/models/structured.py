"""Reading the JSON that a model was asked for."""

import json
import re
from collections.abc import Sequence
from typing import Any

from harness.models.reasoning import answer_of

_CODE_FENCE = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


def json_text(reply: str) -> str:
    """The part of a reply that should be JSON: without leading reasoning or a code fence around the whole."""
    text = reply.strip()
    # A reasoning tag inside the object is quoted data, and must not move the start of the answer.
    if not text.startswith(("{", "```")):
        text = (answer_of(text) or "").strip()
    fenced = _CODE_FENCE.fullmatch(text)
    return fenced[1] if fenced else text


def parse_object(reply: str) -> dict[str, Any] | None:
    """The reply as one JSON object, or None.

    An object is never searched for inside other text, where it could be one that the model only quotes.
    """
    try:
        value = json.loads(json_text(reply), object_pairs_hook=_without_repeats, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def parse_choice(reply: str, choices: Sequence[str]) -> str | None:
    """The choice that the reply is as a whole. Servers that ignore constraints add capitals, quotes or a full stop."""
    fields = parse_object(reply)
    said = str(fields["choice"]) if fields and "choice" in fields else json_text(reply)
    return next((choice for choice in choices if choice.casefold() == said.strip("\"'`*.! \n").casefold()), None)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {key: well_formed(value) if isinstance(value, str) else value for key, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("repeated key")
    return fields


def well_formed(text: str) -> str:
    """The text with lone surrogates replaced. JSON escapes can spell them, but no file or tokenizer takes them."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """A schema in the closed form that OpenAI's strict mode requires."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
