"""The three kinds of actor: workers run episodes, the dispatcher runs the model pool, and replicas run models.

Failures of a call travel as return values, because Ray would wrap a raised one in a type and a traceback of its own.
"""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from harness.common.errors import RunAborted
from harness.models import Backend, CallFailed, ContextOverflow, ModelUnavailable, Reply, Request
from harness.models.calls import EngineDied, ModelMisconfigured, NotLoaded
from harness.models.deployment import Deployment
from harness.runtime.ledger import Ledger
from harness.runtime.progress import Tally
from harness.runtime.schedule import Assignment
from harness.runtime.worker import work_through
from harness.serving.placement.phases import Phase
from harness.serving.pool import ModelPool
from harness.serving.supervisor import cannot_load, is_due_to_input

T = TypeVar("T")
OpenBackend = Callable[[Deployment], Awaitable[Backend]]
GONE = (RayActorError, ActorUnschedulableError)
_UNBOUNDED = 1_000_000
_NODE_CHECK_SECONDS = 2.0


@dataclass(frozen=True)
class Node:
    """`group` reserves the node's GPUs for the run, and `gpu_ids` are CUDA's names for them."""

    id: str
    group: PlacementGroup
    gpu_ids: tuple[str, ...]
    cores: int

    @property
    def inside(self) -> PlacementGroupSchedulingStrategy:
        return PlacementGroupSchedulingStrategy(self.group, placement_group_bundle_index=0)

    def is_alive(self) -> bool:
        return any(node["NodeID"] == self.id and node["Alive"] for node in ray.nodes())


def spawn(kind: type, strategy: Any) -> Any:
    """Start an actor. Ray does not restart it: the caller does, since only the caller knows the actor's state."""
    return ray.remote(kind).options(num_cpus=0, max_concurrency=_UNBOUNDED, scheduling_strategy=strategy).remote()


async def _as_value(call: Awaitable[T]) -> T | Exception:
    try:
        return await call
    except (CallFailed, ContextOverflow, NotLoaded, RunAborted) as failure:
        return failure


def raising(result: T | Exception) -> T:
    if isinstance(result, Exception):
        raise result
    return result


def _settle_in(environment: dict[str, str]) -> None:
    os.environ.update(environment)
    # Ray passes each stream on to the driver's, whose standard output is for results.
    os.dup2(2, 1)
    logger = logging.getLogger("harness")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)


class Replica:
    async def load(
        self, open_backend: OpenBackend, deployment: Deployment, environment: dict[str, str]
    ) -> Exception | None:
        _settle_in(environment)
        try:
            self._backend = await open_backend(deployment)
        except Exception as error:  # the library that defines its type may not import elsewhere
            if is_due_to_input(error):
                return ModelMisconfigured(cannot_load(deployment, error))
            return RuntimeError(f"{type(error).__name__}: {error}")
        return None

    async def generate(self, request: Request) -> Reply | Exception:
        return await _as_value(self._backend.generate(request))

    async def close(self) -> None:
        await self._backend.close()


class _RemoteBackend:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._actor = spawn(Replica, node.inside)

    async def load(self, open_backend: OpenBackend, deployment: Deployment, environment: dict[str, str]) -> None:
        loading = asyncio.ensure_future(self._ask(self._actor.load.remote(open_backend, deployment, environment)))
        try:
            # Ray would wait for ever for a lost node to come back.
            while not (await asyncio.wait([loading], timeout=_NODE_CHECK_SECONDS))[0]:
                if not await asyncio.to_thread(self._node.is_alive):
                    raise ModelUnavailable(f"the node of {deployment.spec.label} was lost")
            loading.result()
        except BaseException:
            loading.cancel()
            ray.kill(self._actor)
            raise

    async def generate(self, request: Request) -> Reply:
        reply: Reply = await self._ask(self._actor.generate.remote(request))
        return reply

    async def close(self) -> None:
        try:
            with suppress(EngineDied):  # the engine first, or its processes would keep the GPU
                await self._ask(self._actor.close.remote())
        finally:
            ray.kill(self._actor)

    @staticmethod
    async def _ask(answer: Awaitable[Any]) -> Any:
        try:
            return raising(await answer)
        except (*GONE, ray.exceptions.OutOfMemoryError) as error:
            raise EngineDied(f"its process ended: {type(error).__name__}") from None


class Dispatcher:
    """The one actor that sees every worker's calls, so it can balance them and isolate one that kills an engine."""

    async def prepare(
        self, nodes: list[Node], open_backend: OpenBackend, environment: dict[str, str], timed: bool
    ) -> None:
        _settle_in(environment)
        self._nodes, self._open_backend, self._environment = nodes, open_backend, environment
        self._pool = ModelPool(self._open, timed=timed)

    async def enter(self, phases: list[Phase], workers: int, api_keys: dict[str, str]) -> None:
        os.environ.update(api_keys)
        self._phases = phases
        self._users: dict[str, set[int]] = defaultdict(lambda: set(range(workers)))
        await self._pool.enter(*phases)

    async def release(self, worker: int, host: str) -> None:
        self._users[host].discard(worker)
        if not self._users[host]:
            await self._pool.release(host)

    async def generate(self, host: str, request: Request, rank: int) -> Reply | Exception:
        return await _as_value(self._pool.generate(host, request, rank))

    async def summary(self) -> tuple[list[ModelUnavailable], float]:
        return self._pool.faults(), self._pool.serving_seconds

    async def close(self) -> None:
        await self._pool.close()

    async def _open(self, deployment: Deployment, number: int) -> Backend:
        if not deployment.spec.is_local:
            return await self._open_backend(deployment)
        node = self._nodes[number]
        neighbours = max(
            sum(replica.node == number and phase.deployment_of(replica).spec.is_local for replica in phase.replicas)
            for phase in self._phases
        )
        environment = {
            "OMP_NUM_THREADS": str(deployment.threads or max(1, node.cores // neighbours)),
            **self._environment,
            "CUDA_VISIBLE_DEVICES": ",".join(node.gpu_ids[gpu] for gpu in deployment.gpus),
        }
        backend = _RemoteBackend(node)
        await backend.load(
            self._open_backend, replace(deployment, gpus=tuple(range(len(deployment.gpus)))), environment
        )
        return backend


class Worker:
    def __init__(self) -> None:
        self._tally = Tally()

    async def run(
        self, number: int, assignment: Assignment, ledger: Ledger, dispatcher: Any, environment: dict[str, str]
    ) -> Exception | None:
        _settle_in(environment)

        async def generate(host: str, request: Request, rank: int) -> Reply:
            try:
                reply: Reply = raising(await dispatcher.generate.remote(host, request, rank))
            except GONE:
                raise NotLoaded from None  # the episode stays pending until the driver has a new dispatcher
            return reply

        async def release(host: str) -> None:
            with suppress(*GONE):
                await dispatcher.release.remote(number, host)

        return await _as_value(work_through(assignment, ledger, generate, release, self._tally))

    async def tally(self) -> Tally:
        return self._tally
