"""Writing a large folder once, when several processes on several machines want it at the same time.

File locks are unreliable on cluster file systems, so a writer claims the work by making a numbered directory, which
only one process can do. It touches that directory while it works, and the others wait. If the touches stop, one of them
claims the next number. A claim only saves work: the folder appears by one rename, so nobody ever sees half of it.
"""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

log = logging.getLogger(__name__)

_TOUCH_SECONDS = 1.0
_ABANDONED_SECONDS = 120.0  # NFS may show a directory's old time for a minute


def written_once(folder: Path, write: Callable[[Path], None]) -> Path:
    """Returns `folder`, once this process or another has filled it. `write` fills the empty folder that it is given."""
    claim = _claim(folder)
    if claim is None:
        return folder
    draft, finished = claim / uuid4().hex, threading.Event()
    threading.Thread(target=_keep_touching, args=(claim, finished), daemon=True).start()
    try:
        if not folder.is_dir():  # the last writer may have finished just before this claim
            draft.mkdir()
            write(draft)
            draft.rename(folder)
    except OSError:
        if not folder.is_dir():  # otherwise this process stalled, and another did the work
            raise
    finally:
        finished.set()
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            claim.rmdir()
    return folder


def _claim(folder: Path) -> Path | None:
    """Waits until this process has a claim, or until the folder exists, which gives None."""
    prefix = f".{folder.name}.claim-"
    last_touch, seen_at = None, time.monotonic()
    while not folder.is_dir():
        claims = {int(path.name.removeprefix(prefix)): path for path in folder.parent.glob(f"{prefix}*")}
        if claims:
            newest = claims[max(claims)]
            try:
                touch = (newest, newest.stat().st_mtime_ns)
            except FileNotFoundError:
                continue
            if last_touch is None:
                log.info("waiting for another process to write %s", folder)
            # Times are compared with each other and not with this machine's clock, which may differ.
            if touch != last_touch:
                last_touch, seen_at = touch, time.monotonic()
            if time.monotonic() - seen_at < _ABANDONED_SECONDS:
                time.sleep(_TOUCH_SECONDS)
                continue
        claim = folder.with_name(f"{prefix}{max(claims, default=0) + 1}")
        with suppress(FileExistsError):
            claim.mkdir()
            for abandoned in claims.values():
                _discard(abandoned)
            return claim
    return None


def _discard(claim: Path) -> None:
    """It is renamed first, so that a stalled writer cannot publish a draft that is half deleted."""
    with suppress(OSError):
        shutil.rmtree(claim.rename(claim.with_name(f".discarded-{uuid4().hex}")))


def _keep_touching(claim: Path, finished: threading.Event) -> None:
    while not finished.wait(_TOUCH_SECONDS):
        with suppress(OSError):
            os.utime(claim)
