"""Results of slow coroutines, computed once even when many ask at the same time."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from cachetools import LRUCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Keeps the most recently used results whose sizes add up to `capacity`. Failures are not kept."""

    def __init__(self, compute: Callable[[K], Awaitable[V]], capacity: int, size: Callable[[V], int]) -> None:
        self._compute = compute
        self._running: dict[K, asyncio.Future[V]] = {}
        self._kept: LRUCache[K, V] = LRUCache(capacity, size)

    async def __call__(self, key: K) -> V:
        if key in self._kept:
            return self._kept[key]
        if key not in self._running:
            self._running[key] = asyncio.ensure_future(self._compute(key))
            self._running[key].add_done_callback(partial(self._keep, key))
        return await asyncio.shield(self._running[key])

    def clear(self) -> None:
        self._kept.clear()

    def _keep(self, key: K, done: "asyncio.Future[V]") -> None:
        del self._running[key]
        if not done.cancelled() and not done.exception():
            with suppress(ValueError):  # the result alone is larger than the capacity
                self._kept[key] = done.result()
