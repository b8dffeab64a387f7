"""Append-only JSON Lines with one writer per file, which is safe on NFS and Lustre."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from harness.common.errors import InputError, RunAborted

log = logging.getLogger(__name__)
_BUFFER = 1 << 16  # most episodes' lines are longer than the default buffer


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb", _BUFFER) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def files_of_lines(folder: Path) -> list[Path]:
    """The files of a folder that need not exist, oldest first. `glob` would take an unreadable folder for empty."""
    try:
        return sorted(path for path in folder.iterdir() if path.suffix == ".jsonl" and not _is_hidden(path))
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not folder.is_symlink():
            return []
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None


def _is_hidden(path: Path) -> bool:
    """Whether the file is hidden, such as the `._NAME` that macOS puts beside each file that it copies."""
    return path.name.startswith(".")


def read_lines(
    path: Path, start: bytes = b"", parse: Callable[[bytes], Any] = orjson.loads
) -> Iterator[tuple[int, int, Any]]:
    """The offset, length and record of each line that begins with `start`. A torn line is dropped with a notice."""
    offset = 0
    with reading(path) as file:
        for number, line in enumerate(file, 1):
            offset += len(line)
            if not line.startswith(start):
                continue
            try:
                record = parse(line) if line.lstrip().startswith(b"{") else None
            except (ValueError, KeyError, TypeError, AttributeError):
                record = None
            if record is not None:
                yield offset - len(line), len(line), record
            else:
                state = "damaged" if line.endswith(b"\n") else "torn"
                log.warning("%s: dropped line %d, which is %s", path, number, state)


class Appender:
    """Creates its file at the first record. Each record reaches the kernel at once, so it survives `kill -9`."""

    def __init__(self, path: Path, check_lease: Callable[[], None]) -> None:
        self.path = path
        self._check_lease = check_lease
        self._descriptor: int | None = None
        self._size = 0
        self._fault: str | None = None

    def append(self, *records: object) -> tuple[int, int]:
        """Returns the offset and length of the last record."""
        self._check_lease()
        if self._fault:  # the failed write may have left half a line
            raise RunAborted(self._fault)
        lines = [orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records]
        unwritten = memoryview(b"".join(lines))
        self._size += len(unwritten)
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            while unwritten:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
        except OSError as error:
            self._fault = f"cannot write {self.path}: {error.strerror}"
            raise RunAborted(self._fault) from None
        return self._size - len(lines[-1]), len(lines[-1])

    def sync(self) -> None:
        """Push the records to the file server, so that they survive the node and other nodes see them."""
        if self._descriptor is not None:
            try:
                os.fsync(self._descriptor)
            except OSError as error:
                self._fault = f"cannot write {self.path}: {error.strerror}"
                raise RunAborted(self._fault) from None

    def close(self) -> None:
        try:
            self.sync()
        finally:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None
