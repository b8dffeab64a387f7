"""Running a coroutine from ordinary code, whether or not the caller has an event loop."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

T = TypeVar("T")


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels the coroutine, lets it clean up, and then raises `KeyboardInterrupt`."""
    if not _loop_is_running():
        return asyncio.run(coroutine)
    # A notebook already runs a loop in this thread.
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(coroutine)
        outcome = thread.submit(loop.run_until_complete, task)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
