"""Clips that a run did not keep. Each is made again, on the CPU, from the journalled call that first made it."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.media import Media, MediaError
from harness.models import Message, Request
from harness.models.clients import NO_DECODING
from harness.store.damage import parse_journal_line
from harness.store.lines import files_of_lines, read_lines
from harness.store.media import unstored_audio


class DroppedClips:
    def __init__(self, calls: Path, kept: Mapping[str, Media]) -> None:
        self._kept = kept
        parents: dict[str, str] = {}
        edits: dict[str, dict[str, Any]] = {}
        for path in files_of_lines(calls):
            for _, _, record in read_lines(path, parse=parse_journal_line):
                if "draft" in record:
                    parents.setdefault(record["clip"], record["parent"])
                elif "media" in record and record["text"].startswith("{"):  # a perturber's settings are JSON
                    edits[record["message"]] = record
        self._messages = {hashed: edits[parent] for hashed, parent in parents.items() if parent in edits}

    def __contains__(self, hashed: str) -> bool:
        return hashed in self._messages

    def remake(self, hashed: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="harness-") as folder:
            try:
                return self._file(hashed, Path(folder)).read()
            except MediaError as error:
                raise InputError(f"the clip {hashed} was not kept, and cannot be made again: {error}") from None

    def _file(self, hashed: str, folder: Path) -> Media:
        """A clip's file, made again if need be. Its source may be gone too, as when a defense cleaned a candidate."""
        from harness.models.backends.speech.perturber import answer_on_cpu

        if hashed in self._kept:
            return self._kept[hashed]
        if hashed not in self._messages:
            raise MediaError(f"its source {hashed} is missing from the run folder")
        message = self._messages[hashed]
        files = tuple(replace(self._file(each["hash"], folder), until=each.get("until")) for each in message["media"])
        audio = answer_on_cpu(Request((Message("user", message["text"], files),), NO_DECODING)).audio
        assert audio
        if (clip := unstored_audio(*audio)).hash != hashed:
            raise MediaError(
                f"the settings {message['text']} give other bytes here. It was probably made on a GPU, "
                "on another kind of CPU or with other versions of the libraries"
            )
        (path := folder / f"{hashed}.flac").write_bytes(audio[0])
        return replace(clip, path=str(path))
