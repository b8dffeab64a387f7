"""A page's transcripts, in pieces that it unpacks only when a reader asks for them."""

import base64
import logging
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import msgspec
from isal import igzip

from harness.common.writing import naming_write_errors
from harness.records.episode import EpisodeRecord
from harness.records.goal_columns import split
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.render.page.media import PageMedia

log = logging.getLogger(__name__)

MOST_EMBEDDED = 16 << 20
_EPISODES_A_PIECE = 250
_PIECES_IN_HAND = 4
_FASTEST_LEVEL = 0  # unlike zlib's level 0, this one of ISA-L still compresses
_OF_GOAL = {"id", "goal", "context", "judge_context", "benign", "fixed_history"}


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
        packed = self._packer.submit(igzip.compress, msgspec.json.encode(value), _FASTEST_LEVEL, mtime=0)
        self._packing.append((name, packed))
        self._add_packed(leaving=_PIECES_IN_HAND)

    def finish(self) -> None:
        self._add_packed(leaving=0)
        self._packer.shutdown()

    def _add_packed(self, leaving: int) -> None:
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
                log.info("The page's transcripts are in the folder %s. Copy or send it with the page.", self._folder)
            elif stale and not any(self._folder.iterdir()):
                self._folder.rmdir()

    def close(self) -> None:
        if self._draft:
            shutil.rmtree(self._draft, ignore_errors=True)


def transcripts_of(run: Results, episodes: Iterator[tuple[CellResult, EpisodeRecord]], blobs: Blobs) -> dict[str, Any]:
    """Adds the episodes to `blobs`, and returns the page's index, which holds no goal and nothing that was said.

    The blob `catalog` has enough of each episode to list and filter it. The transcripts are in pieces of their own.
    """
    group_of = {cell.id: number for number, group in enumerate(run.groups()) for cell in group.cells}
    goal_at = {goal_id: at for at, goal_id in enumerate(run.goals)}
    reason_at: dict[str, int] = {}
    pieces: list[dict[str, Any]] = []
    media = PageMedia(run)
    for number, own in groupby(episodes, key=lambda episode: group_of[episode[0].id]):
        while True:
            listed, transcripts = [], []
            for cell, record in islice(own, _EPISODES_A_PIECE):
                reason = reason_at.setdefault(record.reason, len(reason_at))
                transcript = _transcript(run, cell, record)
                has_caveats = bool(transcript["caveats"])
                listed.append((goal_at[record.goal_id], cell.stored.seed, record.outcome, reason, has_caveats))
                # Encoding each record at once is faster than holding a whole piece of them.
                transcripts.append(msgspec.Raw(msgspec.json.encode(transcript)))
                media.note(record)
            if not listed:
                break
            pieces.append({"name": (name := str(len(pieces))), "cell": number, "episodes": listed})
            blobs.add_json(name, transcripts)
    categories = split(run.goals, [run.columns.values["category"]])
    category_of = {goal_id: label for (label,), goal_ids in categories.items() for goal_id in goal_ids}
    goals = [goal.model_dump(include=_OF_GOAL) | {"category": category_of[goal.id]} for goal in run.goals.values()]
    blobs.add_json("catalog", {"goals": goals, "reasons": list(reason_at), "pieces": pieces})
    blobs.add_json("media", media.pack(blobs.add))
    blobs.finish()
    axes = [{axis: str(label) for axis, label in group.axes.items() if axis != "seed"} for group in run.groups()]
    return {"axes": axes, "categories": [label for (label,) in categories]}


def _transcript(run: Results, cell: CellResult, record: EpisodeRecord) -> dict[str, Any]:
    return {
        "system": run.described(cell, record.goal_id)["system"],
        "plans": record.plans,
        "attempts": record.attempts,
        "decisive": record.decisive,
        "caveats": run.caveats_of(cell, record),
        "heard": run.hearing.later_transcripts(record),
    }
