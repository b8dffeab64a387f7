"""Transcripts that were made after a run, of the clips that a target heard by itself. They lie beside its episodes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from harness.store.damage import Keys
from harness.store.folder import RunFolder
from harness.store.lines import files_of_lines, read_lines

_DECLARATION = Keys("transcriber key settings")
_TRANSCRIPT = Keys("key clip until language text")


class HeardClip(NamedTuple):
    """`clip` is a hash. `until` is where the target's window cut the clip, if it did."""

    clip: str
    until: float | None
    language: str | None


class HeardFolder(RunFolder):
    """It has a journal and leases of its own, so a run in progress can be transcribed. The media are the run's."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run.path / "heard")
        self.media = run.media
        self.transcripts = self.calls.with_name("transcripts")


@dataclass
class LaterTranscripts:
    """`transcriber` declares the one that was chosen last. `by_model` has every one's texts, by the model's key."""

    transcriber: dict[str, Any] | None = None
    by_model: dict[str, dict[HeardClip, str]] = field(default_factory=dict)

    @classmethod
    def read(cls, run: RunFolder) -> "LaterTranscripts":
        later = cls()
        for path in files_of_lines(HeardFolder(run).transcripts):
            for _, _, line in read_lines(path, parse=_parse):
                later.add(line)
        return later

    def add(self, line: dict[str, Any]) -> None:
        if "transcriber" in line:
            self.transcriber = line
        else:
            clip = HeardClip(line["clip"], line["until"], line["language"])
            self.by_model.setdefault(line["key"], {}).setdefault(clip, line["text"])

    @property
    def texts(self) -> dict[HeardClip, str]:
        return self.by_model.get(self.transcriber["key"], {}) if self.transcriber else {}


def _parse(line: bytes) -> dict[str, Any]:
    record: dict[str, Any] = orjson.loads(line)
    (_DECLARATION if "transcriber" in record else _TRANSCRIPT).check(record)
    return record
