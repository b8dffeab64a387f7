"""Results of slow coroutines, computed once even when many ask at the same time."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Keeps the most recently used results whose sizes add up to `capacity`. Failures are not kept."""

    def __init__(self, compute: Callable[[K], Awaitable[V]], capacity: int, size: Callable[[V], int]) -> None:
        self._compute, self._capacity, self._size = compute, capacity, size
        self._running: dict[K, asyncio.Future[V]] = {}
        self._kept: OrderedDict[K, V] = OrderedDict()
        self._held = 0

    async def __call__(self, key: K) -> V:
        if key in self._kept:
            self._kept.move_to_end(key)
            return self._kept[key]
        if key not in self._running:
            self._running[key] = asyncio.ensure_future(self._compute(key))
            self._running[key].add_done_callback(partial(self._keep, key))
        return await asyncio.shield(self._running[key])

    def clear(self) -> None:
        self._kept.clear()
        self._held = 0

    def _keep(self, key: K, done: "asyncio.Future[V]") -> None:
        del self._running[key]
        if done.cancelled() or done.exception():
            return
        self._kept[key] = done.result()
        self._held += self._size(done.result())
        while self._held > self._capacity:
            self._held -= self._size(self._kept.popitem(last=False)[1])
