"""Ends the processes that a run started, even when the run itself is killed with SIGKILL.

The guardian is a small process that follows the descendants of the pids written to its input. When that input closes,
which the kernel sees to however the run ends, it ends those processes and no others.
"""

import io
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

_POLL_SECONDS = 1.0
_GRACE_SECONDS = 3.0


class Guardian:
    def __init__(self, scratch: Path | None = None) -> None:
        """`scratch` is a folder to delete once the processes are gone."""
        command = [sys.executable, "-m", __name__, *([str(scratch)] if scratch else [])]
        # A session of its own, so that a signal to the run's process group leaves it to do its job.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
        )

    def watch(self, pid: int) -> None:
        assert self._process.stdin is not None
        self._process.stdin.write(b"%d\n" % pid)

    def close(self) -> None:
        """End the watched processes now."""
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # a forked child may hold the pipe open, so closing it is not enough
            self._process.stdin.write(b"end\n")
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(4 * _GRACE_SECONDS)


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    """A `Process` also knows when it started, so a reused pid is never mistaken for it."""
    found: set[psutil.Process] = set()
    for process in sorted(processes, key=lambda process: process.pid):
        with suppress(psutil.Error):
            if process not in found and process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found |= {process, *process.children(recursive=True)}
    return found


def _guard(scratch: list[str]) -> None:
    wards: set[psutil.Process] = set()
    orders = io.FileIO(sys.stdin.fileno())  # unbuffered, or `select` would miss lines
    while True:
        if select.select([orders], [], [], _POLL_SECONDS)[0]:
            line = orders.readline().strip()
            if not line.isdigit():
                break
            with suppress(psutil.Error):
                wards.add(psutil.Process(int(line)))
        wards = _with_descendants(wards)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        wards = _with_descendants(wards)
        for process in wards:
            with suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (wards := _with_descendants(wards)) and time.monotonic() < deadline:
            time.sleep(0.05)
    for folder in scratch:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm signals every process of a job
    _guard(sys.argv[1:])
