"""The files of temporary clips. Each has a file of its own, so that its space is freed as soon as it is dropped."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.common.errors import RunAborted
from harness.media import Media
from harness.store.media import unstored_audio


@dataclass
class _Draft:
    holders: int = 0
    file: Media | None = None
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)


class DraftFiles:
    """Episodes share calls, so a file stays until the last one that holds its clip has released it."""

    def __init__(self, folder: Path, writer: str) -> None:
        self._drafts: dict[str, _Draft] = {}
        # No name is used twice, since another node may have cached the file that it once stood for.
        self._paths = (folder / f"{writer}-{number}.flac" for number in itertools.count())

    def __contains__(self, hashed: str) -> bool:
        return hashed in self._drafts

    def hold(self, hashed: str) -> None:
        self._drafts.setdefault(hashed, _Draft()).holders += 1

    def release(self, hashed: str) -> None:
        draft = self._drafts[hashed]
        draft.holders -= 1
        if not draft.holders:
            del self._drafts[hashed]
            if draft.file:
                with suppress(OSError):  # the whole folder goes when the run ends
                    Path(draft.file.path).unlink()

    async def file(self, hashed: str, make: Callable[[], Awaitable[tuple[bytes, float]]]) -> Media:
        """The file of a clip that is held. If there is none yet, `make` gives its bytes and seconds."""
        draft = self._drafts[hashed]
        async with draft.writing:
            if draft.file is None:
                draft.file = await asyncio.to_thread(_write, next(self._paths), *await make())
            return draft.file


def _write(path: Path, data: bytes, seconds: float) -> Media:
    """Write without syncing: closing a file shows it to other nodes, and a draft need not survive a crash."""
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise RunAborted(f"cannot write {path}: {error.strerror}") from None
    return replace(unstored_audio(data, seconds), path=str(path))
