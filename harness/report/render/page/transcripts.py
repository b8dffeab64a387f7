"""A page's transcripts and media, in pieces that it unpacks only when a reader asks for them."""

import base64
import gzip
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import orjson

from harness.common.writing import naming_write_errors
from harness.media import MediaError
from harness.records.episode import Attempt, EpisodeRecord
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.tables.pivot import goals_by_category

MOST_EMBEDDED = 16 << 20
MOST_MEDIA = 512 << 20
_EPISODES_A_PIECE = 250
_PIECES_IN_HAND = 4
_MEDIA_A_PIECE = 4 << 20
_OF_EPISODE = ("outcome", "reason", "attempts", "plans", "decisive")


class Blobs:
    """Named data, as base64. It is embedded until there is too much, and then it all goes into scripts in a folder."""

    def __init__(self, folder: Path | None) -> None:
        self.embedded: dict[str, str] = {}
        self.folder_in_use: str | None = None
        self._folder, self._size = folder, 0
        self._draft: Path | None = None  # an earlier page needs its scripts until this page is whole
        self._packer = ThreadPoolExecutor(1)
        self._packing: deque[tuple[str, Future[bytes]]] = deque()

    def add_json(self, name: str, value: object) -> None:
        """The value is compressed in another thread, while the caller reads the next one."""
        self._packing.append((name, self._packer.submit(gzip.compress, orjson.dumps(value), 1, mtime=0)))
        self.finish(leaving=_PIECES_IN_HAND)

    def finish(self, leaving: int = 0) -> None:
        while len(self._packing) > leaving:
            name, packed = self._packing.popleft()
            self.add(name, packed.result())

    def add(self, name: str, data: bytes) -> None:
        self.embedded[name] = base64.b64encode(data).decode()
        self._size += len(self.embedded[name])
        if self._folder is None or self._size <= MOST_EMBEDDED:
            return
        with naming_write_errors(self._folder):
            if self._draft is None:
                self._draft = Path(tempfile.mkdtemp(".part", ".transcripts.", self._folder.parent))
                self.folder_in_use = self._folder.name
            while self.embedded:
                name, text = self.embedded.popitem()
                (self._draft / f"blob-{name}.js").write_text(f'deliver("{name}", "{text}");\n')

    def publish(self) -> None:
        """Puts the scripts in place of an earlier page's, which must not be shared with a page that leaves them out."""
        if self._folder is None:
            return
        with naming_write_errors(self._folder):
            stale = list(self._folder.glob("blob-*.js"))
            for path in stale:
                path.unlink()
            if self._draft:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                for path in list(self._draft.iterdir()):
                    shutil.move(path, self._folder)
            elif stale and not any(self._folder.iterdir()):
                self._folder.rmdir()

    def close(self) -> None:
        if self._draft:
            shutil.rmtree(self._draft, ignore_errors=True)


def transcripts_of(run: Results, episodes: Iterator[tuple[CellResult, EpisodeRecord]], blobs: Blobs) -> dict[str, Any]:
    """Adds the episodes to `blobs`, and returns the page's index: each group's pieces by name, and the categories."""
    group_of = {cell.id: number for number, group in enumerate(run.groups()) for cell in group.cells}
    pieces: list[list[str]] = [[] for _ in run.groups()]
    deciding, others = dict[str, None](), dict[str, None]()
    for number, own in groupby(episodes, key=lambda episode: group_of[episode[0].id]):
        while piece := list(islice(own, _EPISODES_A_PIECE)):
            pieces[number].append(name := f"{number + 1}-{len(pieces[number])}")
            blobs.add_json(name, [_shown(run, cell, record) for cell, record in piece])
            for _, record in piece:
                for at, attempt in enumerate(record.attempts):
                    (deciding if at == record.decisive else others).update(dict.fromkeys(_hashes(attempt)))
    blobs.add_json("media", _packed(run, [*(deciding | others)], blobs))
    blobs.finish()
    return {"pieces": pieces, "categories": list(goals_by_category(run.goals))}


def _shown(run: Results, cell: CellResult, record: EpisodeRecord) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in _OF_EPISODE} | {"caveats": run.caveats_of(cell, record)}
    return {**run.described(cell, record.goal_id), "seed": cell.stored.seed, **fields}


def _hashes(attempt: Attempt) -> Iterator[str]:
    return (each[key] for each in attempt.media for key in ("hash", "clean", "undefended") if key in each)


def _packed(run: Results, hashes: list[str], blobs: Blobs) -> dict[str, tuple[str, int, int]]:
    """Packs media into blobs, in order, while there is room. Returns each file's blob, start and end, by hash."""
    places, pack, number, room = {}, bytearray(), 0, MOST_MEDIA
    for media in (run.stored_media[hashed] for hashed in hashes if hashed in run.stored_media):
        if media.size > room:
            continue
        try:
            data = media.read()
        except MediaError:
            continue
        if pack and len(pack) + len(data) > _MEDIA_A_PIECE:
            blobs.add(f"media-{number}", bytes(pack))
            pack, number = bytearray(), number + 1
        places[media.hash] = (f"media-{number}", len(pack), len(pack) + len(data))
        pack += data
        room -= len(data)
    if pack:
        blobs.add(f"media-{number}", bytes(pack))
    return places
