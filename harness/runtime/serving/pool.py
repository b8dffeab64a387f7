"""The models of the current phase. None starts before a call needs one, so a replay loads nothing."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from harness.models import Backend, ModelUnavailable, Reply, Request
from harness.models.calls import NotLoaded
from harness.models.deployment import Deployment
from harness.runtime.placement.layout import Replica
from harness.runtime.placement.phases import Phase
from harness.runtime.serving.router import Router
from harness.runtime.serving.supervisor import Supervisor

log = logging.getLogger(__name__)


class ModelPool:
    def __init__(self, open_replica: Callable[[Deployment, int], Awaitable[Backend]]) -> None:
        """`open_replica` takes a deployment and the number of its node."""
        self._open_replica = open_replica
        self._supervisors: dict[Replica, Supervisor] = {}
        self._routers: dict[str, Router] = {}
        self._start_together: list[Router] = []
        self._gpu_locks: dict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._loading = 0
        self._loading_seconds = 0.0

    async def enter(self, phase: Phase) -> None:
        """Unload what the phase does not keep. Call it while no call is in flight."""
        leaving = [self._supervisors.pop(replica) for replica in self._supervisors.keys() - set(phase.replicas)]
        await asyncio.gather(*(supervisor.close() for supervisor in leaving))
        for replica in phase.replicas:
            if replica not in self._supervisors:
                deployment = phase.deployment_of(replica)
                self._supervisors[replica] = Supervisor(deployment, partial(self._start, replica, deployment))
        self._routers = {
            host: Router([self._supervisors[replica] for replica in phase.replicas if replica.host == host])
            for host in phase.hosts
        }
        self._start_together = [self._routers[replica.host] for replica in phase.replicas if replica.gpus]

    async def generate(self, host: str, request: Request, rank: int) -> Reply:
        if host not in self._routers:
            raise NotLoaded
        self._routers[host].start()
        # Their GPUs are held for them anyway, and each would otherwise wait for the role before it to load.
        while self._start_together:
            self._start_together.pop().start()
        return await self._routers[host].generate(request, rank)

    def faults(self) -> list[ModelUnavailable]:
        return [fault for router in self._routers.values() if (fault := router.fault)]

    def loading_seconds(self) -> float:
        """How long at least one model has been loading."""
        return self._loading_seconds + (time.monotonic() if self._loading else 0)

    async def close(self) -> None:
        await self.enter(Phase({}, [], []))

    async def _start(self, replica: Replica, deployment: Deployment) -> Backend:
        spec = deployment.spec
        async with AsyncExitStack() as stack:
            # vLLM measures free memory as it starts, and a neighbour that starts meanwhile upsets it.
            for gpu in replica.gpus:
                await stack.enter_async_context(self._gpu_locks[replica.node, gpu])
            if spec.is_local:
                log.info("loading %s", spec.label)
            self._count_loading(+1)
            stack.callback(self._count_loading, -1)
            try:
                async with asyncio.timeout(spec.startup_timeout):
                    return await self._open_replica(deployment, replica.node)
            except TimeoutError:
                raise ModelUnavailable(
                    f"{spec.label} did not start within its startup_timeout of {spec.startup_timeout:g} s"
                ) from None

    def _count_loading(self, change: int) -> None:
        if not (self._loading and self._loading + change):
            self._loading_seconds -= change * time.monotonic()
        self._loading += change
