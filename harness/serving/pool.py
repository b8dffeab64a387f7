"""The models of the current phases. None starts before a call needs one, so a replay loads nothing."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import cache, partial

from harness.common.threads import DaemonThread
from harness.models import Backend, ModelUnavailable, Reply, Request, backends
from harness.models.calls import NotLoaded
from harness.models.deployment import Deployment
from harness.models.fetching import convert
from harness.serving.placement.packing import Replica
from harness.serving.placement.phases import Phase
from harness.serving.router import Router
from harness.serving.supervisor import Supervisor

log = logging.getLogger(__name__)


@cache
def _converting_thread() -> DaemonThread:
    """Models are converted one at a time, because each conversion holds whole shards in main memory."""
    return DaemonThread("harness-convert")


async def _open_here(deployment: Deployment, node: int) -> Backend:
    return await backends.open_backend(deployment)


class ModelPool:
    def __init__(
        self, open_replica: Callable[[Deployment, int], Awaitable[Backend]] = _open_here, *, timed: bool = False
    ) -> None:
        """`open_replica` takes a deployment and its node. A `timed` pool serves nothing until every model is loaded."""
        self.serving_seconds = 0.0
        self._open_replica = open_replica
        self._timed = timed
        self._loads_ahead = True
        self._supervisors: dict[Replica, Supervisor] = {}
        self._routers: dict[str, Router] = {}
        self._unloaded: dict[Replica, asyncio.Event] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._gpu_locks: dict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._starting = asyncio.Lock()
        self._counted_until: float | None = None

    async def enter(self, *phases: Phase) -> None:
        """Unload what the first phase does not keep. Call it while no call is in flight.

        A replica of a later phase starts once those that hold its GPUs have been released.
        """
        leaving = [self._supervisors.pop(replica) for replica in self._supervisors.keys() - set(phases[0].replicas)]
        await asyncio.gather(*(supervisor.close() for supervisor in leaving), *self._closing)
        self._closing.clear()
        self._unloaded = {replica: asyncio.Event() for replica in self._supervisors}
        for phase in phases:
            gone_by_then = [replica for replica in self._supervisors if replica not in phase.replicas]
            for replica in (replica for replica in phase.replicas if replica not in self._supervisors):
                deployment = phase.deployment_of(replica)
                gpus = f" on GPU {'+'.join(map(str, replica.gpus))} of node {replica.node}" if replica.gpus else ""
                room = [self._unloaded[other] for other in gone_by_then if replica.shares_a_gpu_with(other)]
                start = partial(self._start, replica, deployment, room)
                self._supervisors[replica] = Supervisor(deployment, start, deployment.spec.label + gpus)
                self._unloaded[replica] = asyncio.Event()
        self._routers = {
            host: Router([self._supervisors[replica] for replica in phase.replicas if replica.host == host])
            for phase in phases
            for host in phase.hosts
        }
        self._loads_ahead = phases[0].loads_ahead
        self._counted_until = None

    async def release(self, host: str) -> None:
        """Unload a model that no episode will call again."""
        self._routers[host].close()
        leaving = {
            replica: self._supervisors.pop(replica) for replica in list(self._supervisors) if replica.host == host
        }
        self._closing.update(closing := [asyncio.create_task(each.close()) for each in leaving.values()])
        for replica, task in zip(leaving, closing, strict=True):
            await asyncio.shield(task)
            self._unloaded[replica].set()

    async def generate(self, host: str, request: Request, rank: int) -> Reply:
        if host not in self._routers:
            raise NotLoaded
        if self._counted_until is None:
            await self._begin_phase()
        self._routers[host].start()
        try:
            return await self._routers[host].generate(request, rank)
        finally:
            now = time.monotonic()
            self.serving_seconds += now - (self._counted_until or now)
            self._counted_until = now

    def faults(self) -> list[ModelUnavailable]:
        return [fault for router in self._routers.values() if (fault := router.fault)]

    async def close(self) -> None:
        await self.enter(Phase({}, [], []))

    async def _begin_phase(self) -> None:
        async with self._starting:
            # Their GPUs are held for them anyway, and each would otherwise wait for the role before it to load.
            eager = [supervisor for replica, supervisor in self._supervisors.items() if replica.gpus or self._timed]
            eager = eager if self._loads_ahead else []
            for supervisor in eager:
                supervisor.start()
            while self._timed and not self._counted_until and not all(s.is_ready or s.fault for s in eager):
                await asyncio.sleep(0.05)
            self._counted_until = self._counted_until or time.monotonic()

    def _neighbours_of(self, replica: Replica) -> list[Supervisor]:
        return [supervisor for other, supervisor in self._supervisors.items() if replica.shares_a_gpu_with(other)]

    async def _start(self, replica: Replica, deployment: Deployment, room: Sequence[asyncio.Event]) -> Backend:
        spec = deployment.spec
        for unloaded in room:
            await unloaded.wait()
        if deployment.has_listener:  # the first replica's turn writes the copy, and the others find it
            await _converting_thread().run(convert, deployment)
        async with AsyncExitStack() as stack:
            # vLLM measures free memory as it starts, and counts as its own whatever a neighbour takes meanwhile.
            # So neighbours start in turn. Unless it is told the size of its cache, they also stop serving.
            neighbours = self._neighbours_of(replica) if deployment.backend == "vllm" and not spec.cache_gb else []
            for neighbour in neighbours:
                stack.enter_context(neighbour.paused())
            for gpu in replica.gpus:
                await stack.enter_async_context(self._gpu_locks[replica.node, gpu])
            for neighbour in neighbours:
                await neighbour.finish_calls()
            if spec.is_local:
                log.info("loading %s", spec.label)
            try:
                async with asyncio.timeout(spec.startup_timeout):
                    return await self._open_replica(deployment, replica.node)
            except TimeoutError:
                raise ModelUnavailable(
                    f"{spec.label} did not start within its startup_timeout of {spec.startup_timeout:g} s"
                ) from None
