"""Blocking work on a thread that cannot keep the process alive."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class DaemonThread:
    """Used in place of an executor, whose threads Python waits for at exit: a hung model would block the exit."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        future: Future[T] = Future()
        self._jobs.put(partial(_settle, future, partial(function, *arguments)))
        return await asyncio.wrap_future(future)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


def _settle(future: Future[T], job: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
