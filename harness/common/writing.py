"""Writing a file beside its place and then renaming it, so that a stop or a full disk leaves the earlier file whole."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from harness.common.errors import InputError, OutputFailed

_FAULTS_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE)
_NAME_KEPT = 40  # characters, so that the scratch file of the longest name still has a valid one
_MOST_LINKS = 40


@contextmanager
def naming_write_errors(place: object) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has had enough, as `head` does
        raise
    except OSError as error:
        kind = OutputFailed if error.errno in _FAULTS_OF_THE_DISK else InputError
        raise kind(f"{place}: cannot be written: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error. A stream is written directly."""
    if is_stream(path):
        descriptor = _descriptor_behind(path)
        with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{target.name[:_NAME_KEPT]}.{secrets.token_hex(6)}.part")
    try:
        with scratch.open("xb") as file:
            _copy_permissions(target, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        with suppress(OSError):
            scratch.unlink()


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or an open file such as /dev/stdout, which a rename must not replace."""
    return _descriptor_behind(path) is not None or (path.exists() and not (path.is_file() or path.is_dir()))


def _descriptor_behind(path: Path) -> int | None:
    """The open file descriptor that `path` names, such as 1 for /dev/stdout.

    Opening that path by name would empty a log that the shell is appending to.
    """
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _copy_permissions(earlier: Path, descriptor: int) -> None:
    """Copy the owner and mode where that is allowed: only root can give a file away, and FAT has no modes."""
    try:
        status = earlier.stat()
    except FileNotFoundError:
        return
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
