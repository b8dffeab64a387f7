"""Every finished model call, keyed by its request. Only offsets are held in memory."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from harness.common.hashing import digest
from harness.media import Media
from harness.models import ContextOverflow, Message, Reply, Request
from harness.store.damage import parse_journal_line
from harness.store.folder import RunFolder
from harness.store.lines import Appender, files_of_lines, read_lines
from harness.store.media import MediaStore

_MOST_OPEN_FILES = 64
_REPLY_FIELDS = ("text", "finish", "prompt_tokens", "reply_tokens", "cached_tokens", "notes")

Result = Reply | ContextOverflow
_Place = tuple[Path, int, int]


def message_id(parent: str | None, message: Message) -> str:
    return digest(parent, *message.content)


@dataclass(frozen=True, slots=True)
class Call:
    """A request with its key, and the ids of its messages, each of which covers all before it."""

    key: str
    model: str
    request: Request
    message_ids: list[str]
    settings: dict[str, Any]

    @classmethod
    def of(cls, model: str, request: Request) -> "Call":
        ids: list[str] = []
        for message in request.messages:
            ids.append(message_id(ids[-1] if ids else None, message))
        decoding = request.decoding
        optional: dict[str, Any] = {
            "temperature": decoding.temperature,
            "top_p": decoding.top_p if decoding.top_p < 1 else None,
            "top_k": decoding.top_k,
            "stop": decoding.stop,
            "choices": request.choices,
            "scored": request.scored,
            "scored_tokens": request.scored_tokens,
            "weighed": request.weighed,
        }
        # Unset settings are left out, so that adding a setting changes no existing key.
        settings = {"max_new_tokens": decoding.max_new_tokens} | {k: v for k, v in optional.items() if v}
        if request.seed is not None:
            settings["seed"] = request.seed
        if request.schema is not None:
            # As text, because the order of its properties decides what the model writes first.
            settings["schema"] = orjson.dumps(request.schema).decode()
        return cls(digest(model, ids[-1], settings), model, request, ids, settings)


def entry_id(call: Call, result: Result) -> str:
    """The id that `Journal.add` gives this result."""
    if isinstance(result, Reply):
        return digest(call.key, message_id(call.message_ids[-1], Message("assistant", result.text)))
    return digest(call.key, None)


@contextmanager
def writing_calls(folder: RunFolder, name: str, check_lease: Callable[[], None]) -> Iterator["Journal"]:
    with (
        closing(Appender(folder.calls / name, check_lease)) as calls,
        closing(MediaStore(folder.media, name, check_lease)) as media,
        closing(Journal(folder.calls, calls, media)) as journal,
    ):
        yield journal


class JournalIndex:
    """Where two writers made the same call, a goal gets the entry written for it, or else the oldest file's."""

    def __init__(self, clips: MediaStore | Mapping[str, Media]) -> None:
        self._clips = clips
        self._places: dict[str, _Place] = {}
        self._duplicates: dict[tuple[str, str], _Place] = {}
        self._descriptors: dict[Path, int] = {}

    def index(self, record: dict[str, Any], place: _Place) -> None:
        if "key" in record and self._places.setdefault(record["key"], place) is not place:
            self._duplicates.setdefault((record["key"], record["goal"]), place)

    def find(self, key: str, goal_id: str) -> tuple[str, Result] | None:
        if (record := self._record(key, goal_id)) is None:
            return None
        if "overflow" in record:
            return record["entry"], ContextOverflow(record["overflow"])
        reply = Reply(**{**record["reply"], "notes": tuple(record["reply"]["notes"])})
        if "clip" not in record:
            return record["entry"], reply
        if draft := record.get("draft"):
            clip: Media | None = Media("audio", record["clip"], "", 0, draft["size"], draft["seconds"], has_sound=True)
        else:
            clip = self._clips.get(record["clip"])  # if its pack was lost, it is spoken again
        return (record["entry"], replace(reply, clip=clip)) if clip else None

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _record(self, key: str, goal_id: str) -> dict[str, Any] | None:
        if key not in self._places:
            return None
        record = self._read(self._places[key])
        if record["goal"] != goal_id and (key, goal_id) in self._duplicates:
            return self._read(self._duplicates[key, goal_id])
        return record

    def _read(self, place: _Place) -> dict[str, Any]:
        path, offset, length = place
        if path not in self._descriptors:
            if len(self._descriptors) == _MOST_OPEN_FILES:
                self.close()
            self._descriptors[path] = os.open(path, os.O_RDONLY)
        record: dict[str, Any] = orjson.loads(os.pread(self._descriptors[path], length, offset))
        return record


class Journal(JournalIndex):
    """A run's own journal, to which this writer adds."""

    def __init__(self, folder: Path, writer: Appender, media: MediaStore) -> None:
        super().__init__(media)
        self.media = media
        self._writer = writer
        self._messages: set[str] = set()
        for path in files_of_lines(folder):
            for offset, length, record in read_lines(path, parse=parse_journal_line):
                self.index(record, (path, offset, length))

    def index(self, record: dict[str, Any], place: _Place) -> None:
        if "message" in record:
            self._messages.add(record["message"])
        super().index(record, place)

    def was_reused_for_another(self, key: str, goal_id: str) -> bool:
        """If so, the run that it came from may have a reply of its own for this goal."""
        record = self._record(key, goal_id) or {}
        return "reused_from" in record and record["goal"] != goal_id

    def is_new(self, key: str) -> bool:
        """Whether this writer made the call."""
        return self._places[key][0] is self._writer.path

    def add(self, call: Call, result: Result, role: str, goal_id: str, reused_from: str | None = None) -> str:
        """Store a finished call after those of its messages that are new, and return the entry's id."""
        ids = call.message_ids
        records: list[dict[str, Any]] = [
            {"message": id_, "parent": parent, "role": message.role, "text": message.text}
            | ({"media": [media.described() for media in message.media]} if message.media else {})
            for id_, parent, message in zip(ids, [None, *ids], call.request.messages, strict=False)
            if id_ not in self._messages
        ]
        if isinstance(result, Reply):
            # The entry doubles as the message that the next turn sends back.
            reply = {name: getattr(result, name) for name in _REPLY_FIELDS}
            reply |= {"odds": result.odds} if result.odds else {}
            outcome: dict[str, Any] = {
                "message": message_id(ids[-1], Message("assistant", result.text)),
                "reply": reply,
            }
            outcome |= {"served": result.served} if result.served else {}
            if clip := result.clip:
                outcome["clip"] = clip.hash
                outcome |= {} if clip.path else {"draft": {"size": clip.size, "seconds": clip.seconds}}
        else:
            outcome = {"overflow": str(result)}
        entry = digest(call.key, outcome.get("message"))
        origin = {"model": call.model, "role": role, "goal": goal_id, "time": round(time.time(), 3)}
        origin |= {"reused_from": reused_from} if reused_from else {}
        records.append({"entry": entry, "key": call.key, **origin, "parent": ids[-1], **call.settings, **outcome})
        place = (self._writer.path, *self._writer.append(*records))
        for record in records:
            self.index(record, place)
        return entry

    def sync(self) -> None:
        self.media.sync()
        self._writer.sync()
