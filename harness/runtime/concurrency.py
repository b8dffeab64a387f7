"""Working on thousands of items at once, and running a coroutine from ordinary code."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from harness.store.journal import Journal
from harness.store.lines import Appender

T = TypeVar("T")
_MOST_ITEMS_AT_ONCE = 4096
_SYNC_SECONDS = 5.0


async def each_at_once(
    work: Callable[[T], Awaitable[None]], queue: Iterator[T], count: int, writers: Sequence[Appender | Journal]
) -> None:
    """Work on thousands of the `count` items at once, and keep the writers synced meanwhile."""

    async def take() -> None:
        for item in queue:
            await work(item)
            # Work that only replays the journal never waits, and would otherwise hold up signals and calls.
            await asyncio.sleep(0)

    takers = [asyncio.create_task(take()) for _ in range(min(count, _MOST_ITEMS_AT_ONCE))]
    finished = asyncio.gather(*takers)
    try:
        while not (await asyncio.wait([finished], timeout=_SYNC_SECONDS))[0]:
            for writer in writers:
                await asyncio.to_thread(writer.sync)
        finished.result()
    finally:
        for taker in takers:
            taker.cancel()
        await asyncio.gather(finished, *takers, return_exceptions=True)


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
