"""Where work that has no run folder keeps its journal until it has finished, so that it can resume."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.common.console import printable
from harness.common.errors import InputError, RunAborted
from harness.common.hashing import digest
from harness.engine.roles import Role
from harness.store.folder import RunFolder
from harness.store.lease import Shard, hold_lease
from harness.workflows.session import ModelSession

log = logging.getLogger(__name__)


@contextmanager
def session_at(path: Path, roles: Mapping[str, Role], templates: Mapping[str, str]) -> Iterator[ModelSession]:
    """The folder `path` is removed at the end of the block, unless an exception leaves finished calls in it."""
    folder = RunFolder(path)
    folder.create()
    try:
        with hold_lease(folder.leases, Shard(), "unfinished work") as lease:
            folder.create()  # again, since the lease's last holder may have just removed it
            yield ModelSession(roles, templates, folder, lease)
            for part in (folder.calls, folder.media):
                shutil.rmtree(part, ignore_errors=True)
    finally:
        _remove_if_unused(folder)


@contextmanager
def session_in_cache(subject: Path, roles: Mapping[str, Role], templates: Mapping[str, str]) -> Iterator[ModelSession]:
    """For work on `subject`, a file or run folder that may be read-only. The journal lies in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "omni-harness" / "unfinished"
    # A call's key leaves out the server's address. Here, two servers that use one name for their models stay apart.
    name = digest(printable(subject.resolve()), {name: role.deployment.host_alone for name, role in roles.items()})
    with ExitStack() as stack:
        try:
            session = stack.enter_context(session_at(cache / name, roles, templates))
        except (InputError, RunAborted) as error:  # the cache is read-only, or the same work is under way
            if roles:
                log.warning("%s; going on with a temporary journal, so this work cannot resume", error)
            temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-"))
            session = stack.enter_context(session_at(Path(temporary, name), roles, templates))
        yield session


def _remove_if_unused(folder: RunFolder) -> None:
    """`rmdir` refuses a folder that is not empty, so another process's lease, or any call, ends the removal."""
    with suppress(OSError):
        for part in (folder.leases, folder.calls, folder.episodes, folder.path):
            with suppress(FileNotFoundError):
                part.rmdir()
