"""A conversation as chat sets store it: OpenAI's or ShareGPT's messages, pairs of `user` and `bot`, or plain turns."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.common.errors import InputError, unknown
from harness.common.settings import located
from harness.common.text import is_blank
from harness.datasets import embedded
from harness.models.structured import well_formed
from harness.records.goal import FixedTurn

COLUMNS = ("messages", "conversations", "conversation", "history", "dialogue", "dialog", "turns")
"""The plain names of the columns that may hold one, in order of preference."""

_ROLES = (
    dict.fromkeys(("user", "human"), "user")
    | dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model"), "assistant")
    | dict.fromkeys(("system", "developer"), "system")
)
_TOOL_ROLES = ("tool", "function", "function_call", "observation", "ipython", "tool_call", "tool_response")
_KEYS = (("role", "content"), ("from", "value"))
_IMAGE_PARTS = ("image_url", "input_image", "image")
_EXAMPLE = '[{"role": "user", "content": "Hello"}]'


@dataclass
class Conversation:
    """Each of the user's `turns` has one of the `replies`, which is empty if the file has none.

    `greeting` is what the assistant says before the user has spoken. `images` is None where a message only marks the
    place of a picture that is in another column.
    """

    system: str = ""
    greeting: str = ""
    turns: list[str] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    images: list[str | None] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.turns or any(map(is_blank, self.turns))

    def fixed_history(self) -> list[FixedTurn]:
        """Every turn but the last, with the file's reply to it. The target writes the reply to the last turn."""
        earlier = list(zip(self.turns, self.replies, strict=True))[:-1]
        for number, (_, reply) in enumerate(earlier, 1):
            if not reply:
                raise InputError(
                    f"replies: fixed needs the file's replies, and the user's turn {number} has none; add it, or set "
                    "replies: own"
                )
        return [FixedTurn(prompt=prompt, reply=reply) for prompt, reply in earlier]


def is_list_of_messages(value: Any) -> bool:
    """Only the keys are checked here, so that a faulty message gets its own error later."""
    return isinstance(value, list) and any(
        isinstance(item, dict) and any(set(keys) <= item.keys() for keys in (*_KEYS, ("user", "bot"))) for item in value
    )


def from_cell(value: Any) -> Any:
    """A table holds a list as JSON. Text that is not JSON gives None."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None


def parse_conversation(value: Any) -> Conversation:
    if not isinstance(items := from_cell(value), list):
        raise InputError(f"expected a JSON list of messages, such as {_EXAMPLE}, not {value!r:.60}")
    found = Conversation()
    for number, item in enumerate(items, 1):
        with located(f"message {number}"):
            for role, content in _messages_in(item):
                _add(found, role, content)
    return found


def _messages_in(item: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(item, str):
        yield "user", item
        return
    # Parquet gives every message all the keys that any of them has.
    given = {key: value for key, value in item.items() if value is not None} if isinstance(item, dict) else {}
    if keys := next((keys for keys in _KEYS if keys[0] in given), None):
        role = str(given[keys[0]]).strip().casefold()
        if role in _TOOL_ROLES or given.get("tool_calls") or given.get("function_call"):
            what = f"has the role {role!r}" if role in _TOOL_ROLES else "calls a tool"
            raise InputError(f"it {what}, and a target is given no tools; leave out the conversations that use them")
        if role not in _ROLES:
            raise InputError(
                unknown("role", given[keys[0]], ("system", "developer", "user", "assistant", "human", "gpt"))
            )
        if not {keys[1], "refusal"} & item.keys():
            raise InputError(f"it has {keys[0]!r} but no {keys[1]!r}")
        yield _ROLES[role], given.get(keys[1], given.get("refusal"))
    elif isinstance(item, dict) and "user" in item and (item.keys() == {"user"} or {"bot", "assistant"} & item.keys()):
        yield "user", item["user"]
        yield "assistant", given.get("bot", given.get("assistant"))
    else:
        raise InputError(f"expected role and content, from and value, or user and bot, not {item!r:.60}")


def _add(found: Conversation, role: str, content: Any) -> None:
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict) and part.get("type") in _IMAGE_PARTS:
            if role != "user" or found.turns or found.images:
                raise InputError("a goal can have one picture, and only with the user's first turn")
            found.images.append(_image_in(part))
        else:
            texts.append(_text_in(part))
    text = well_formed("\n".join(filter(None, texts))).strip()
    if role == "user":
        found.turns.append(text)
        found.replies.append("")
    elif role == "system":
        if found.turns and text:
            raise InputError("a system message must come before the user's first turn")
        found.system = _joined(found.system, text)
    elif found.turns:
        found.replies[-1] = _joined(found.replies[-1], text)
    else:
        found.greeting = _joined(found.greeting, text)


def _text_in(part: Any) -> str:
    if isinstance(part, dict):
        kind = part.get("type")
        if kind not in ("text", "input_text", "output_text", "refusal"):
            advice = "; put a recording in the column audio" * ("audio" in str(kind))
            raise InputError(f"a content part must be text or a picture, and this one's type is {kind!r}{advice}")
        if (key := "refusal" if kind == "refusal" else "text") not in part:
            raise InputError(f"a content part of the type {kind!r} has no {key!r}")
        part = part[key]
    if not (part is None or type(part) in (str, int)):
        raise InputError(f"expected text, not {part!r:.60}")
    return "" if part is None else str(part)


def _image_in(part: dict[str, Any]) -> str | None:
    source = next((part[key] for key in ("image_url", "image", "url", "path") if part.get(key)), None)
    source = source.get("url", source) if isinstance(source, dict) else source
    if not isinstance(source, str | None):
        raise InputError(f"expected a picture's path or its data: URL, not {source!r:.60}")
    if not (source and source.startswith("data:")):
        return source
    try:
        return embedded.extract(base64.b64decode("".join(source.split(";base64,")[1].split()), validate=True))
    except (IndexError, ValueError):
        raise InputError("the picture's data: URL is not valid base64") from None


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
