"""Chooses the clips and pictures that a page holds, and packs them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from harness.media import MediaError
from harness.records.episode import EpisodeRecord
from harness.report.measures.reader import RunReader

MOST_MEDIA = 512 << 20
_MEDIA_A_PIECE = 4 << 20


class PageMedia:
    """If not all of a run's media fit, those of the attempts that explain an outcome come first."""

    def __init__(self, run: RunReader) -> None:
        self._run = run
        # Hashes, in order. An episode with no deciding attempt, such as an error, is explained by its last attempt.
        self._of_last: dict[str, None] = {}
        self._of_deciding: dict[str, None] = {}
        self._of_others: dict[str, None] = {}

    def note(self, record: EpisodeRecord) -> None:
        last = len(record.attempts) - 1 if record.decisive is None else None
        for at, attempt in enumerate(record.attempts):
            if attempt.media or attempt.undefended:
                rank = self._of_last if at == last else self._of_deciding if at == record.decisive else self._of_others
                rank.update(dict.fromkeys(attempt.media_hashes))

    def pack(self, add: Callable[[str, bytes], None]) -> dict[str, tuple[str, int, int]]:
        """Gives `add` each pack with its name. Returns each file's pack, start and end, by hash."""
        places, pack, number = {}, bytearray(), 0
        for hashed, data in self._files_that_fit():
            if pack and len(pack) + len(data) > _MEDIA_A_PIECE:
                add(f"media-{number}", bytes(pack))
                pack, number = bytearray(), number + 1
            places[hashed] = (f"media-{number}", len(pack), len(pack) + len(data))
            pack += data
        if pack:
            add(f"media-{number}", bytes(pack))
        return places

    def _files_that_fit(self) -> Iterator[tuple[str, bytes]]:
        room = MOST_MEDIA
        with ExitStack() as files:
            # A run keeps its media in a few large files, and opening one takes longer than reading a clip.
            opened = cache(lambda path: files.enter_context(Path(path).open("rb")))
            for hashed in self._of_last | self._of_deciding | self._of_others:
                if (stored := self._run.stored_media.get(hashed)) and stored.size <= room:
                    with suppress(MediaError, OSError):  # the page then says that it lacks the file
                        yield hashed, stored.read(opened(stored.path))
                        room -= stored.size
