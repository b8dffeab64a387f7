"""Carries out phases on a Ray cluster that this process is connected to."""

import asyncio
import logging
import math
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from harness.common.errors import InputError, RunAborted
from harness.models import ModelUnavailable, backends
from harness.runtime.cluster.actors import GONE, Dispatcher, Node, Worker, raising, spawn
from harness.runtime.cluster.nodes import START_SECONDS
from harness.runtime.ledger import Ledger, PlannedEpisode
from harness.runtime.progress import Tally
from harness.runtime.schedule import Assignment, Stretch
from harness.serving.hardware import Hardware, cores, gpu_name, visible_gpus
from harness.serving.placement.phases import Phase
from harness.serving.supervisor import SHUTDOWN_SECONDS

log = logging.getLogger(__name__)

_REPLICAS_PER_WORKER = 4
_MOST_FRUITLESS_STARTS = 4
_POLL_SECONDS = 0.5
_SILENCE_SECONDS = 600.0
_PASSED_ON = ("HF_", "VLLM_", "OMP_", "TORCH", "TRITON_")


def _look_around() -> tuple[list[str], list[float], int, str | None]:
    return [str(gpu) for gpu in ray.get_gpu_ids()], visible_gpus(), cores(), gpu_name()


class RayExecutor:
    def __init__(self, gpus: int | None, memory: float | None, workers: int | None, *, timed: bool) -> None:
        """Reserves the free GPUs of every node, or at most `gpus` of each."""
        self._workers = workers
        self._timed = timed
        self._dispatcher: Any = None
        self._nodes, sizes, gpu_type = _reserve(gpus)
        smallest = min(sizes, default=None) or None
        counts, cpus = tuple(len(node.gpu_ids) for node in self._nodes), min(node.cores for node in self._nodes)
        self.hardware = Hardware(counts, memory or smallest, bool(sizes), gpu_type, cpus)
        # Ray's own processes have a private home, but models need the user's caches.
        self._environment = {"HOME": str(Path.home())} | {
            name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON) and "TOKEN" not in name
        }

    async def run(self, stretch: Stretch, ledger: Ledger, tally: Tally) -> list[ModelUnavailable]:
        planned = stretch.episodes
        for _ in range(_MOST_FRUITLESS_STARTS):
            try:
                parts = self._split(planned, stretch)
                await self._enter(stretch, len(parts))
                async with asyncio.TaskGroup() as group:
                    shares = [
                        group.create_task(self._see_through(number, stretch.assign(part, len(parts)), ledger, tally))
                        for number, part in enumerate(parts)
                    ]
                for share in shares:
                    raising(share.result())
                faults: list[ModelUnavailable]
                faults, tally.serving_seconds = await self._dispatcher.summary.remote()
                return list(faults)
            except GONE:
                log.warning("the dispatcher died; starting it and the models again")
                self._dispatcher, planned = None, ledger.unfinished(planned)
        raise RunAborted("Ray's dispatcher keeps dying")

    async def adapt(self) -> bool:
        alive = [node for node in self._nodes if node.is_alive()]
        if len(alive) == len(self._nodes):
            return False
        await self.close()
        self._nodes = alive
        self.hardware = replace(self.hardware, nodes=tuple(len(node.gpu_ids) for node in alive))
        return True

    async def close(self) -> None:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher:
            with suppress(RayError, TimeoutError):
                await asyncio.wait_for(dispatcher.close.remote(), SHUTDOWN_SECONDS + 5)
            ray.kill(dispatcher)

    async def _enter(self, stretch: Stretch, workers: int) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                if self._dispatcher is None:
                    # On the driver's node, so that an endpoint's address means what the user meant by it.
                    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
                    self._dispatcher = spawn(Dispatcher, here)
                    await self._dispatcher.prepare.remote(
                        self._nodes, backends.open_backend, self._environment, self._timed
                    )
                await self._dispatcher.enter.remote(stretch.phases, workers, _api_keys(stretch))
        except TimeoutError:
            raise RunAborted(f"Ray did not start an actor within {START_SECONDS:g} s") from None

    def _split(self, planned: list[PlannedEpisode], stretch: Stretch) -> list[list[PlannedEpisode]]:
        """Divide the episodes among workers. All of a goal's go to one worker, so that its cells can share calls."""
        count = self._workers or math.ceil(max(map(_weight, stretch.phases)) / _REPLICAS_PER_WORKER)
        goals = dict.fromkeys(episode.goal.id for episode in planned)
        owners = {goal: number % count for number, goal in enumerate(goals)}
        shares: dict[int, list[PlannedEpisode]] = {}
        for episode in planned:
            _ = episode.cell.setup  # cached now, so that workers get the components that this program registered
            shares.setdefault(owners[episode.goal.id], []).append(episode)
        return list(shares.values())

    async def _see_through(self, number: int, assignment: Assignment, ledger: Ledger, tally: Tally) -> Exception | None:
        failure = await self._keep_worker(number, assignment, ledger, tally)
        # A worker that ended early has not released its hosts, and the other workers' later phases wait for that.
        with suppress(*GONE):
            for host in assignment.leaving:
                await self._dispatcher.release.remote(number, host)
        return failure

    async def _keep_worker(self, number: int, assignment: Assignment, ledger: Ledger, tally: Tally) -> Exception | None:
        fruitless, planned = 0, assignment.episodes
        while planned:
            worker, seen = spawn(Worker, "SPREAD"), Tally()
            try:
                left = replace(assignment, episodes=planned)
                running = asyncio.ensure_future(
                    worker.run.remote(number, left, ledger, self._dispatcher, self._environment)
                )
                while True:
                    done, _ = await asyncio.wait([running], timeout=_POLL_SECONDS)
                    latest = await asyncio.wait_for(worker.tally.remote(), _SILENCE_SECONDS)
                    tally.add(latest, since=seen)
                    seen = latest
                    if done:
                        failure: Exception | None = running.result()
                        return failure
            except RayTaskError as error:
                return RunAborted(f"a worker failed: {error.cause!r}")
            except (RayError, TimeoutError):
                log.warning("a worker died; starting another for its goals")
            finally:
                running.cancel()
                ray.kill(worker)
            outcomes = ledger.outcomes(planned)
            tally.add(Tally(outcomes=Counter(filter(None, outcomes))), since=Tally(outcomes=seen.outcomes))
            fruitless = 0 if seen.calls_made or any(outcomes) else fruitless + 1
            if fruitless == _MOST_FRUITLESS_STARTS:
                return RunAborted(f"a worker died {fruitless} times without finishing anything")
            planned = [episode for episode, outcome in zip(planned, outcomes, strict=True) if outcome is None]
        return None


def _weight(phase: Phase) -> int:
    """The phase's size in replicas. One on several GPUs counts once for each, since it answers that many more calls."""
    return sum(max(1, len(replica.gpus)) for replica in phase.replicas)


def _api_keys(stretch: Stretch) -> dict[str, str]:
    specs = [host.deployment.spec for phase in stretch.phases for host in phase.hosts.values()]
    endpoints = [spec for spec in specs if not spec.is_local]
    names = {spec.api_key_env or "OPENAI_API_KEY" for spec in endpoints}
    return {name: os.environ.get(name, "") for name in names}


def _reserve(most_gpus: int | None) -> tuple[list[Node], list[float], str | None]:
    """A placement group on each node, which Ray frees when the driver leaves. Also the real GPUs' sizes and name."""
    free, here = available_resources_per_node(), ray.get_runtime_context().get_node_id()
    if most_gpus != 0 and ray.cluster_resources().get("GPU") and all(node.get("GPU", 0) < 1 for node in free.values()):
        raise InputError("all of the cluster's GPUs are in use; wait, or set gpus to 0 to run without them")
    probes = []
    for node in sorted((node for node in ray.nodes() if node["Alive"]), key=lambda node: node["NodeID"] != here):
        id_ = node["NodeID"]
        gpus = int(free.get(id_, {}).get("GPU", 0))
        gpus = gpus if most_gpus is None else min(gpus, most_gpus)
        bundle = {"GPU": float(gpus)} if gpus else {f"node:{node['NodeManagerAddress']}": 0.001}
        group = placement_group([bundle], bundle_label_selector=[{"ray.io/node-id": id_}])
        options = {"num_cpus": 0, "num_gpus": gpus, "scheduling_strategy": PlacementGroupSchedulingStrategy(group, 0)}
        probes.append((id_, group, ray.remote(_look_around).options(**options).remote()))
    try:
        found = ray.get([probe for *_, probe in probes], timeout=START_SECONDS)
    except (GetTimeoutError, RayError) as error:
        raise RunAborted(
            f"cannot reserve the cluster's GPUs; is omni-harness installed on every node? ({error})"
        ) from None
    nodes = [
        Node(id_, group, tuple(ids), count) for (id_, group, _), (ids, _, count, _) in zip(probes, found, strict=True)
    ]
    name = next((name for ids, *_, name in found if ids), None)
    return nodes, [size for ids, sizes, *_ in found if ids for size in sizes], name
