"""Lets other cores do the slowest parts of a large run's page, while this process reads the records."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from harness.report.measures.results import Results

T = TypeVar("T")
FEWEST_EPISODES = 5_000
_MOST_PROCESSES = 4
_run_of_this_worker: Results | None = None


class Workers:
    """Processes that have a copy of the opened run. With a small run or a single core there are none.

    They are forked, so that they need not open the run again and know the program's plug-ins. A fork is safe only on
    Linux and in a program with one thread, so any other program does all the work itself.
    """

    def __init__(self, run: Results) -> None:
        self._run = run
        self._pool: ProcessPoolExecutor | None = None
        if len(run.index) >= FEWEST_EPISODES and (count := _processes_to_fork()):
            with suppress(OSError, NotImplementedError):  # some containers have no semaphores
                self._pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (run,))

    def __bool__(self) -> bool:
        return self._pool is not None

    def start(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """Begins `function(run, *arguments)`, and returns a function that waits for its result.

        If there is no worker, or the worker is killed, that function computes the result itself.
        """
        here = partial(function, self._run, *arguments)
        if self._pool is None:
            return here
        try:
            future = self._pool.submit(_call, function, *arguments)
        except (OSError, BrokenExecutor):
            self.close()
            return here

        def result() -> T:
            return here() if future.cancelled() or isinstance(future.exception(), BrokenExecutor) else future.result()

        return result

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _processes_to_fork() -> int:
    if sys.platform != "linux" or threading.active_count() > 1 or multiprocessing.current_process().daemon:
        return 0
    cores = len(os.sched_getaffinity(0))
    return min(cores, _MOST_PROCESSES) if cores > 1 else 0


def _begin(run: Results) -> None:
    global _run_of_this_worker
    _run_of_this_worker = run
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's processes would otherwise wait forever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(_run_of_this_worker, *arguments)
