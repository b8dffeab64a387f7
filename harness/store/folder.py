"""The layout of a run folder, its manifest and its episode records."""

import os
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import orjson
from pydantic import ValidationError

from harness.common.errors import InputError, RunAborted
from harness.common.writing import replacing
from harness.records.episode import EpisodeRecord, parse_episode
from harness.records.manifest import Manifest
from harness.store.damage import check_manifest, checked_episode
from harness.store.lines import files_of_lines, read_lines, reading

FORMAT = 1


class LaterFormat(InputError):
    """The folder is in a format that this release cannot read."""


class StoredEpisode:
    """Enough of a record to count it, and where to find the rest."""

    def __init__(self, record: EpisodeRecord, path: Path, offset: int, length: int) -> None:
        self.key = (record.cell, record.goal_id)
        self.outcome = record.outcome
        self.mendable = record.mendable
        self.interactions = record.interactions
        self.usage = record.usage
        self.caveats = sorted({*record.caveats, *(record.conduct or ())})
        # An earlier release did not check the attacker's conduct, so `caveats` may lack some.
        self.lacks_conduct = record.conduct is None and "attacker" in record.usage
        self.success_turn = record.success_turn
        self.last_turn = max([attempt.turn for attempt in record.attempts], default=1)
        self.probes = record.probes
        self.is_all_blocked = all(attempt.blocked for attempt in record.attempts if attempt.counts)
        self.blocked_by = record.blocked_by
        self.has_superseded = any(attempt.superseded for attempt in record.attempts)
        self.path = path
        self.offset = offset
        self.length = length


def unique_name() -> str:
    """A file name that no other process picks. Names sort by age."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}"


def replace_file(path: Path, content: bytes) -> None:
    """Write atomically: readers see the old file or the new one, never a part."""
    try:
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise RunAborted(f"cannot write {path}: {error.strerror}") from None


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        root = self.path.absolute()  # workers have other working directories
        self.calls = root / "calls"
        self.episodes = root / "episodes"
        self.verdicts = root / "verdicts"
        self.labels = root / "labels"
        self.media = root / "media"
        self.leases = root / "leases"
        self._manifest = root / "manifest.json"
        self._indexed: dict[Path, tuple[int, list[StoredEpisode]]] = {}

    def create(self, *more: Path) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.calls, self.episodes, self.leases, *more):
                folder.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.path}: cannot make the run folder: {error.strerror}") from None

    @property
    def is_started(self) -> bool:
        try:
            return self._manifest.exists()
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read: {error.strerror}") from None

    def read_manifest(self) -> dict[str, Any]:
        """The manifest as plain JSON."""
        try:
            manifest = orjson.loads(self._manifest.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path}: not a run folder, since it has no manifest.json") from None
        except (OSError, orjson.JSONDecodeError) as error:
            raise InputError(f"{self._manifest}: cannot be read: {error}") from None
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int) or "cells" not in manifest:
            raise InputError(f"{self._manifest}: this is not the manifest of a run")
        if manifest["format"] > FORMAT:
            raise LaterFormat(f"{self.path}: its format is {manifest['format']}; upgrade omni-harness to open it")
        return manifest

    def manifest(self) -> Manifest:
        try:
            manifest = Manifest.model_validate(self.read_manifest())
            check_manifest(manifest)
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"{self._manifest}: it is damaged: {key} is missing or of the wrong kind") from None
        except ValueError as error:
            raise InputError(f"{self._manifest}: it is damaged: {error}") from None
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        stored = {"format": FORMAT, **manifest.model_dump()}
        replace_file(self._manifest, orjson.dumps(stored, option=orjson.OPT_INDENT_2))

    def index_episodes(self) -> dict[tuple[str, str], StoredEpisode]:
        """The record that counts for each cell and goal: the first final one, or else the latest mendable one."""
        index: dict[tuple[str, str], StoredEpisode] = {}
        for path in files_of_lines(self.episodes):
            for episode in self._episodes_in(path):
                if episode.key not in index or index[episode.key].mendable:
                    index[episode.key] = episode
        return index

    def _episodes_in(self, path: Path) -> list[StoredEpisode]:
        """Files only grow, so one that has kept its size is not read again."""
        with reading(path) as file:  # on NFS, only opening a file brings its size up to date
            size = file.seek(0, os.SEEK_END)
        if path not in self._indexed or self._indexed[path][0] != size:
            lines = read_lines(path, parse=lambda line: checked_episode(parse_episode(line), line))
            episodes = [StoredEpisode(record, path, offset, length) for offset, length, record in lines]
            self._indexed[path] = (size, episodes)
        return self._indexed[path][1]

    def __getstate__(self) -> dict[str, Any]:
        """Workers are sent the folder, and have no use for its index."""
        return self.__dict__ | {"_indexed": {}}


class _Cited(msgspec.Struct):
    calls: list[str]


def read_records(stored: list[StoredEpisode]) -> Iterator[EpisodeRecord]:
    return map(parse_episode, _lines_of(stored))


def read_calls(stored: list[StoredEpisode]) -> Iterator[list[str]]:
    """Only the `calls` of each record, which is several times as fast to read as all of it."""
    return (each.calls for each in map(msgspec.json.Decoder(_Cited).decode, _lines_of(stored)))


def _lines_of(stored: list[StoredEpisode]) -> Iterator[bytes]:
    for path, neighbours in groupby(stored, key=lambda episode: episode.path):
        with reading(path) as file:
            for episode in neighbours:
                yield os.pread(file.fileno(), episode.length, episode.offset)
