"""Lets other cores do the slowest parts of a large run's page, while this process does the rest."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from harness.report.measures.results import Results

Task = Callable[[], Any]
FEWEST_EPISODES = 5_000
_MOST_PROCESSES = 4
_tasks_of_this_worker: Sequence[Task] = ()


@contextmanager
def started(run: Results, *tasks: Task) -> Iterator[list[Task]]:
    """Begins the tasks in other processes. For each, it gives a function that waits for the result.

    That function does the task itself if the run is small, there is one core, or the worker was killed.
    The workers are forked, so they have all that this process has read, and know its plug-ins. A fork is safe only on
    Linux and in a program with one thread, so any other program also does the work itself.
    """
    waiting = list(tasks)
    with ExitStack() as stack:
        if len(run.index) >= FEWEST_EPISODES and (count := min(len(tasks), _processes_to_fork())):
            with suppress(OSError, NotImplementedError, BrokenExecutor):  # some containers have no semaphores
                pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (tasks,))
                stack.callback(pool.shutdown, cancel_futures=True)
                waiting = [partial(_result, pool.submit(_do, number), task) for number, task in enumerate(tasks)]
        yield waiting


def _result(future: Future[Any], task: Task) -> Any:
    return task() if isinstance(future.exception(), BrokenExecutor) else future.result()


def _processes_to_fork() -> int:
    if sys.platform != "linux" or threading.active_count() > 1 or multiprocessing.current_process().daemon:
        return 0
    cores = len(os.sched_getaffinity(0))
    return min(cores, _MOST_PROCESSES) if cores > 1 else 0


def _begin(tasks: Sequence[Task]) -> None:
    global _tasks_of_this_worker
    _tasks_of_this_worker = tasks
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's processes would otherwise wait forever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(number: int) -> Any:
    return _tasks_of_this_worker[number]()
