"""Writing a large folder once, when several processes on several machines want it at the same time.

File locks are unreliable on cluster file systems, so the writer holds a lease: a file that it keeps touching. If the
touches stop, another process takes over. The lease only saves work. The folder appears by one rename, so nobody ever
sees half of it.
"""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from filelock import SoftFileLease

log = logging.getLogger(__name__)

_ABANDONED_SECONDS = 120.0  # NFS may show a file's old time for a minute
_TOUCH_SECONDS = 1.0


def written_once(folder: Path, write: Callable[[Path], None]) -> Path:
    """Returns `folder`, once this process or another has filled it. `write` fills the empty folder that it is given."""
    if folder.is_dir():
        return folder
    lease = folder.with_name(f".{folder.name}.lease")
    if lease.exists():
        log.info("waiting for another process to write %s", folder)
    with SoftFileLease(lease, lease_duration=_ABANDONED_SECONDS, heartbeat_interval=_TOUCH_SECONDS):
        if not folder.is_dir():
            _publish(folder, write)
    return folder


def _publish(folder: Path, write: Callable[[Path], None]) -> None:
    prefix = f".{folder.name}.draft-"
    for abandoned in list(folder.parent.glob(f"{prefix}*")):
        with suppress(OSError):  # renamed first, so that a stalled writer cannot publish a draft that is half deleted
            shutil.rmtree(abandoned.rename(folder.with_name(prefix + uuid4().hex)))
    draft = folder.with_name(prefix + uuid4().hex)
    try:
        draft.mkdir()
        write(draft)
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():  # otherwise this process stalled, and another did the work
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
