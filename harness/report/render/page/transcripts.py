"""A page's transcripts and media, in pieces that it unpacks only when a reader asks for them."""

import base64
import gzip
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from harness.common.files import naming_write_errors
from harness.media import MediaError
from harness.report.run import Run

MOST_EMBEDDED = 16 << 20
MOST_MEDIA = 512 << 20
_EPISODES_A_PIECE = 250
_PIECES_IN_HAND = 4
_MEDIA_A_PIECE = 4 << 20
_OF_EPISODE = ("outcome", "reason", "attempts", "plans", "caveats", "decisive")


class Blobs:
    """Named data, as base64. It is embedded until there is too much, and then it all goes into scripts in a folder."""

    def __init__(self, folder: Path | None) -> None:
        self.embedded: dict[str, str] = {}
        self.folder_in_use: str | None = None
        self._folder, self._size = folder, 0
        self._packer = ThreadPoolExecutor(1)
        self._packing: deque[tuple[str, Future[bytes]]] = deque()

    def add_json(self, name: str, value: object) -> None:
        """It is compressed on another core, while the next is read."""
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
            if self.folder_in_use is None:
                self.clear_folder()
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self.folder_in_use = self._folder.name
            while self.embedded:
                name, text = self.embedded.popitem()
                (self._folder / f"blob-{name}.js").write_text(f'deliver("{name}", "{text}");\n')

    def clear_folder(self) -> None:
        """An earlier page's transcripts must not travel with one that leaves them out."""
        if self._folder and (stale := list(self._folder.glob("blob-*.js"))):
            for path in stale:
                path.unlink()
            if not any(self._folder.iterdir()):
                self._folder.rmdir()


def transcripts_of(run: Run, blobs: Blobs) -> dict[str, Any]:
    """Adds them to `blobs`, and returns the page's index: the names of each group's pieces, and the categories."""
    pieces: list[list[str]] = []
    deciding, others = dict[str, None](), dict[str, None]()
    for group in run.groups():
        pieces.append([])
        episodes: Iterator[dict[str, Any]] = (
            run.described(cell, record["goal_id"])
            | {"seed": cell.axes["seed"]}
            | {key: record.get(key) for key in _OF_EPISODE}
            for cell in group.cells
            for record in run.records(cell, run.goals)
        )
        while piece := list(islice(episodes, _EPISODES_A_PIECE)):
            pieces[-1].append(f"{len(pieces)}-{len(pieces[-1])}")
            blobs.add_json(pieces[-1][-1], piece)
            for episode in piece:
                for at, attempt in enumerate(episode["attempts"]):
                    (deciding if at == episode["decisive"] else others).update(dict.fromkeys(_hashes(attempt)))
    blobs.add_json("media", _packed(run, [*(deciding | others)], blobs))
    blobs.finish()
    categories = sorted({goal["category"] for goal in run.goals.values() if goal.get("category")})
    return {"pieces": pieces, "categories": categories}


def _hashes(attempt: dict[str, Any]) -> Iterator[str]:
    return (each[key] for each in attempt.get("media", ()) for key in ("hash", "clean", "undefended") if key in each)


def _packed(run: Run, hashes: list[str], blobs: Blobs) -> dict[str, tuple[str, int, int]]:
    """Each item's blob, start and end. Those that come first get the room."""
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
