"""Batching for models that answer in one pass, such as encoders."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Generic, Self, TypeVar

import torch

from harness.common.threads import DaemonThread
from harness.models.calls import CallFailed

T = TypeVar("T")
R = TypeVar("R")


@cache
def compute_thread() -> DaemonThread:
    """All models of a process take turns on one thread: side by side, their thread pools would fight for cores."""
    # cuDNN's attention builds a plan for each new shape, and nearly every batch has one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # By default, convolutions in float32 keep only 10 bits on a GPU, so that results would vary with the batch.
    torch.backends.cudnn.allow_tf32 = False
    return DaemonThread("harness-compute")


class LoadsOnComputeThread:
    """For a backend whose constructor loads weights, which must not block the event loop."""

    @classmethod
    async def load(cls, *arguments: Any) -> Self:
        return await compute_thread().run(cls, *arguments)


class MicroBatcher(Generic[T, R]):
    """Whatever arrives while a batch runs makes up the next ones. Items of like `size` go together, to save padding."""

    def __init__(self, work: Callable[[list[T]], Sequence[R]], most: int, size: Callable[[T], int]) -> None:
        self._work, self._most, self._size = work, most, size
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._driver: asyncio.Task[None] | None = None

    async def __call__(self, item: T) -> R:
        result: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, result))
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return await result

    async def _drive(self) -> None:
        while self._waiting:
            arrived, self._waiting = sorted(self._waiting, key=lambda pair: self._size(pair[0])), []
            while arrived := [pair for pair in arrived if not pair[1].done()]:
                await self._run(arrived[: self._most])

    async def _run(self, batch: list[tuple[T, "asyncio.Future[R]"]]) -> None:
        try:
            results = await compute_thread().run(self._work, [item for item, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                if not batch[0][1].done():
                    batch[0][1].set_exception(CallFailed(f"the model failed: {type(error).__name__}: {error}"))
                return
            if "out of memory" in str(error):
                self._most = len(batch) // 2
        else:
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
            return
        # Outside the handler, whose traceback holds the batch's memory. Halving also finds the one item at fault.
        await self._run(batch[: len(batch) // 2])
        await self._run(batch[len(batch) // 2 :])
