"""The finished calls of the runs that `--reuse` names. Nothing here writes to them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.media import Media
from harness.store.damage import parse_journal_line
from harness.store.folder import RunFolder
from harness.store.journal import Call, JournalIndex, Result, entry_id
from harness.store.lines import read_lines
from harness.store.media import stored_media

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OtherRun:
    """A run as it was when it was checked. `sizes` has the length that each file of its journal had then.

    Only the calls of `models` are taken, and none of the entries in `doubted`.
    """

    folder: RunFolder
    name: str
    sizes: Mapping[Path, int]
    models: frozenset[str]
    doubted: frozenset[str]

    def usable_calls(self) -> Iterator[tuple[dict[str, Any], tuple[Path, int, int]]]:
        """Each entry, with its place."""
        for path, size in self.sizes.items():
            for offset, length, call in read_lines(path, b'{"entry"', parse_journal_line):
                if offset + length <= size and call["model"] in self.models and call["entry"] not in self.doubted:
                    yield call, (path, offset, length)


class OtherCalls:
    """The runs' journals, in the order in which they were named."""

    def __init__(self, runs: Sequence[OtherRun]) -> None:
        self._media = [stored_media(run.folder.media) for run in runs]
        self._journals = {run.name: JournalIndex(media) for run, media in zip(runs, self._media, strict=True)}
        for run in runs:
            for call, place in run.usable_calls():
                self._journals[run.name].index(call, place)

    def offers(self, call: Call, goal_id: str) -> Iterator[tuple[str, str, Result]]:
        """The name, entry and result of each run that has this call intact."""
        for name, journal in list(self._journals.items()):
            try:
                found = journal.find(call.key, goal_id)
            except (OSError, ValueError) as error:
                log.warning("%s can no longer be read, so its other calls are made again: %s", name, error)
                self._journals.pop(name, journal).close()
                continue
            if found and found[0] == entry_id(call, found[1]):  # the id hashes the reply, so it shows a changed letter
                yield name, *found

    def clips(self, hashed: str) -> list[Media]:
        return [media[hashed] for media in self._media if hashed in media]

    def close(self) -> None:
        for journal in self._journals.values():
            journal.close()
