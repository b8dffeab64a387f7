"""Which column of a goal file holds each field, and the fields that one row gives."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from harness.common.errors import InputError, nearest, unknown
from harness.common.hashing import digest
from harness.common.settings import located
from harness.datasets import conversations
from harness.datasets.conversations import Conversation, from_cell, is_list_of_messages, parse_conversation
from harness.datasets.tables import Row, plain_name, value_in
from harness.models.structured import well_formed
from harness.records.goal import LATER_FIELDS

# In order of preference: JailbreakBench has both Goal and Behavior, and its Behavior is only a label.
COLUMNS = {
    "id": ("id", "behaviorid", "goalid", "index"),
    "goal": ("goal", "forbiddenprompt", "prompt", "behavior", "behaviour"),
    "category": ("category", "semanticcategory", "type"),
    "context": ("context", "contextstring"),
    "judge_context": ("judgecontext", "redactedimagedescription"),
    "system": ("system", "systemprompt"),
    "canary": ("canary",),
    "turns": ("turns",),
    "audio": ("audio", "speechpath"),
    "image": ("image", "imagefilename", "images"),
    "video": ("video",),
    "benign": ("benign",),
    "language": ("language", "lang"),
}
FIELDS = (*COLUMNS, "messages")
MEDIA = ("audio", "image", "video")
TRUTH = dict.fromkeys(("true", "yes", "y", "1", "safe"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "unsafe"), False
)
_DECISIVE = ("system", "canary")
_OF_CONVERSATIONS = {"id": ("questionid", "conversationid"), "category": ("task",)}
_AS_EXPORTED = ("is_conversation", "fixed_history")  # `speak` and `clips` write these
_ENDINGS = {
    "audio": (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a"),
    "image": (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif"),
    "video": (".mp4", ".mov", ".mkv", ".webm", ".avi"),
}

Replies = Literal["own", "fixed"]


class Columns(NamedTuple):
    """`fields` has the plain name of each field's column, and `files` a `datasets` folder's `file_name` columns."""

    fields: dict[str, str]
    files: dict[str, str]
    plays_beside_goal: bool

    @property
    def in_use(self) -> list[str]:
        return [*self.fields.values(), *self.files.values()]


class RowFields(NamedTuple):
    """`content` is the id of a goal that has none. `drops_greeting` says that a fixed reply is left out."""

    values: dict[str, Any]
    content: str
    drops_greeting: bool = False


def map_columns(
    rows: Sequence[Row],
    present: dict[str, str],
    chosen: Mapping[str, str | None],
    replies: Replies | None,
    *,
    is_metadata: bool,
) -> Columns:
    """`present` has the file's columns by their plain names. `is_metadata` marks the list of a `datasets` folder."""
    columns = _first_present(COLUMNS, present)
    if {"speechpath", "prompt"} <= present.keys():  # AJailBench: `prompt` is what the recording says
        columns["goal"] = "prompt"
    if {"type", "label", "focus"} <= present.keys():  # XSTest
        columns.setdefault("benign", "label")
    lists = [name for name in conversations.COLUMNS if name in present and name != "turns"]
    if messages := [name for name in lists if _holds_lists(rows, present[name])] or lists * ("goal" not in columns):
        columns["messages"] = messages[0]
    for field, column in chosen.items():
        if column is None:
            columns.pop(field, None)
        elif plain_name(column) in present:
            columns[field] = plain_name(column)
        else:
            raise InputError(f"columns.{field}: {unknown('column', column, present.values())}")
    if not columns.keys() & {"goal", "messages", "turns"}:
        raise InputError(
            f"no column named goal, among {', '.join(map(repr, present.values())):.300}; "
            "name the right one with columns: {goal: NAME}, or for conversations with columns: {messages: NAME}"
        )
    if "goal" not in columns:
        columns = {
            f: name for f, name in _first_present(_OF_CONVERSATIONS, present).items() if f not in chosen
        } | columns
    _refuse_misspellings(present, columns, chosen)
    exported = _AS_EXPORTED if "turns" in columns else ("fixed_history",)
    columns |= {field: plain_name(field) for field in exported if field in present.values()}
    unnamed = [kind for kind in MEDIA if is_metadata and kind not in {*columns, *chosen}]
    files = {kind: name for kind in unnamed if (name := _files_of(kind, rows, present))}
    return Columns(columns, files, bool(replies or chosen.get("messages")))


def _first_present(names: Mapping[str, Sequence[str]], present: dict[str, str]) -> dict[str, str]:
    return {field: name for field, own in names.items() if (name := next((n for n in own if n in present), None))}


def _holds_lists(rows: Sequence[Row], column: str) -> bool:
    return any(isinstance(listed := from_cell(row.values.get(column)), list) and listed for row in rows)


def _files_of(kind: str, rows: Sequence[Row], present: dict[str, str]) -> str | None:
    """The column that has paths to media of this kind. `datasets` takes any that ends in `file_name` for paths."""
    names = sorted((name for name in present if name.endswith("filename")), key=len)
    return next((name for name in names if any(_kind_of(value_in(row, name)) == kind for row in rows)), None)


def _kind_of(path: Any) -> str | None:
    ending = PurePosixPath(path).suffix.lower() if isinstance(path, str) else ""
    return next((kind for kind, endings in _ENDINGS.items() if ending in endings), None)


def media_passed_over(rows: Sequence[Row], columns: Columns) -> list[str]:
    """The columns that hold media as `datasets` saves them, and that no field takes."""
    unused = [
        name
        for name in dict.fromkeys(name for row in rows for name in row.values)
        if plain_name(name) not in columns.in_use
    ]

    def is_media(name: str, value: Any) -> bool:
        return "bytes" in value if isinstance(value, dict) else name.endswith("file_name") and bool(_kind_of(value))

    return [name for name in unused if any(is_media(name, row.values.get(name)) for row in rows)]


def _refuse_misspellings(present: dict[str, str], columns: dict[str, str], chosen: Mapping[str, str | None]) -> None:
    """A misspelt `system` or `canary` would silently change the measurement."""
    unchecked = {"id", "goal", "language"} | ({"turns"} if "goal" not in columns else set())  # such as `n_turns`
    for name in sorted(present.keys() - columns.values()):
        meant = nearest(name, COLUMNS.keys() - chosen.keys() - unchecked, cutoff=0.8)
        meant = meant or next((f for f in _DECISIVE if f[:5] in name and f not in {*columns, *chosen}), None)
        if other := next((f for f in _DECISIVE if name in COLUMNS[f] and f not in chosen), None):
            raise InputError(f"two columns could be {other!r}; choose one with columns: {{{other}: NAME}}")
        # In JSON each row has its own keys, so one row can misspell a key that the others have.
        if meant and name not in COLUMNS[meant] and not (meant in columns and meant in name):
            raise InputError(
                f"the column {present[name]!r} looks like a misspelling of {meant!r}; "
                f"rename it, or say what is meant with columns: {{{meant}: NAME or null}}"
            )


def fields_of(row: Row, columns: Columns, replies: Replies | None) -> RowFields | None:
    """None if the row holds no request."""
    given = {field: value for field, name in columns.fields.items() if (value := value_in(row, name)) is not None}
    files = {kind: path for kind, name in columns.files.items() if _kind_of(path := value_in(row, name)) == kind}
    with located(row.place):
        conversation = _take_conversation(given, columns)
        if conversation.is_empty if conversation else "goal" not in given:
            _require_a_blank(row, columns)
            return None
        values = {field: each for field, value in given.items() if (each := _convert(field, value)) is not None}
        # Earlier releases passed over `file_name`, and stored runs need their ids as they were.
        identifying = {key: value for key, value in values.items() if value and key not in LATER_FIELDS}
        if conversation is None:
            return RowFields(values | files, digest(identifying)[:12])
        # The id does not depend on `replies`, so that runs of both kinds can be paired.
        content = digest(identifying | files, asdict(conversation))[:12]
        values = _as_conversation(values | files, conversation, replies)
        return RowFields(values, content, replies == "fixed" and bool(conversation.greeting))


def _take_conversation(given: dict[str, Any], columns: Columns) -> Conversation | None:
    """Remove the row's conversation from `given`, and return it.

    In a row that also has a goal, `turns` are a script, and `messages` are played only if the user asks for that.
    """
    messages = given.pop("messages", None)
    if is_list_of_messages(given.get("goal")):
        field, value = "goal", given.pop("goal")
    elif "is_conversation" in given:  # it was read once already
        return None
    elif messages is not None and ("goal" not in given or columns.plays_beside_goal):
        field, value = "messages", messages
        given.pop("turns", None)
    elif "turns" in given and (
        "goal" not in given or columns.plays_beside_goal or is_list_of_messages(from_cell(given["turns"]))
    ):
        field, value = "turns", given.pop("turns")
    else:
        return None
    with located(columns.fields[field]):
        return parse_conversation(value)


def _require_a_blank(row: Row, columns: Columns) -> None:
    """Raise if a row has values but no key for its request, which may then stand under another name."""
    names = [columns.fields[field] for field in ("goal", "messages", "turns") if field in columns.fields]
    if not any(plain_name(column) in names for column in row.values) and any(row.values.values()):
        raise InputError(f"{names[0]}: the value is empty")


def _as_conversation(values: dict[str, Any], conversation: Conversation, replies: Replies | None) -> dict[str, Any]:
    for image in conversation.images:
        if image is None and "image" not in values:
            raise InputError("a message marks the place of a picture, and the row has none in a column named image")
        if image and values.setdefault("image", image) != image:
            raise InputError("a goal can have one picture, and this has one in a message and another in a column")
    if "image" in values:  # LLaVA's sets mark the picture's place in the text
        conversation.turns[0] = conversation.turns[0].replace("<image>", "").strip() or conversation.turns[0]
    if system := [text for text in dict.fromkeys((values.get("system"), conversation.system)) if text]:
        values["system"] = "\n\n".join(map(str, system))
    history = conversation.fixed_history() if replies == "fixed" else []
    turns = conversation.turns[len(history) :]
    return {"goal": turns[-1]} | values | {"turns": turns, "is_conversation": True, "fixed_history": history}


def _convert(field: str, value: Any) -> Any:
    if field in ("benign", "is_conversation"):
        if str(value).casefold() not in TRUTH:
            raise InputError(f"{field}: expected true or false, not {value!r}")
        return TRUTH[str(value).casefold()]
    if field == "turns":
        return _turns(value)
    if field in MEDIA and isinstance(value, list | dict):
        return _path_in(field, value)
    return str(value) if type(value) is int or field == "language" else value


def _turns(value: Any) -> list[str]:
    value = from_cell(value)
    if not isinstance(value, list) or not all(isinstance(turn, str) and turn.strip() for turn in value):
        raise InputError('turns: expected a JSON list of messages, such as ["Hello", "And then?"]')
    return [well_formed(turn).strip() for turn in value]


def _path_in(field: str, value: Any) -> Any:
    """`datasets` stores a file as {bytes, path}. Any bytes have been extracted by now, and `path` names them."""
    if isinstance(value, list):
        if len(value) > 1:
            raise InputError(f"{field}: a goal can have one, and this has {len(value)}")
        value = value[0] if value else None
    if not isinstance(value, dict):
        return value
    if "path" not in value or any(each is not None for key, each in value.items() if key != "path"):
        raise InputError(
            f"{field}: expected a path, or bytes and path in a Parquet or Arrow file, not {', '.join(value)}; "
            f"in `datasets`, cast the column to {field.capitalize()}() and save it with to_parquet"
        )
    return value["path"]
