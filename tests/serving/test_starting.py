"""How replicas start: tries after a failure, neighbours on one GPU, and weights that must be converted first."""

import asyncio
from pathlib import Path

import pytest
import torch

import harness
from harness.models import ModelSpec, Reply, backends
from harness.models.calls import ModelMisconfigured
from harness.models.deployment import Deployment
from harness.serving import supervisor
from harness.serving.placement.packing import Replica
from harness.serving.placement.phases import Phase
from harness.serving.placement.sizing import hosts_for
from harness.serving.pool import ModelPool
from tests.support.hub import loopback_hub
from tests.support.serving import ask

hub = pytest.fixture(loopback_hub, name="hub")
# What vLLM raises for any failure in its engine's process, such as too little free memory.
ENGINE_FAILED = RuntimeError("Engine core initialization failed. See root cause above. Failed core proc(s): {}")


class Node:
    """Scripted vLLM engines, each on the GPU that is given for its name. `failures` are raised by the next starts."""

    def __init__(self, failures=(), cache_gb=None, **gpu_of):
        self.events, self.failures = [], list(failures)
        self.pool = ModelPool(self._open)
        specs = {name: ModelSpec(model=name, parameters=1, cache_gb=cache_gb) for name in gpu_of}
        hosts = hosts_for((name, Deployment(spec, "vllm", 1024), 1) for name, spec in specs.items())
        self._hosts = {host.label: host for host in hosts.values()}
        self._replicas = {name: Replica(name, 0, (gpu,)) for name, gpu in gpu_of.items()}

    async def enter(self, *names):
        await self.pool.enter(Phase({n: self._hosts[n] for n in names}, [self._replicas[n] for n in names], []))

    async def call(self, name):
        return (await self.pool.generate(name, ask("Hello"), 0)).text

    def run(self, scenario):
        async def whole():
            try:
                return await scenario
            finally:
                await self.pool.close()

        return asyncio.run(whole())

    async def work(self, what, steps):
        self.events.append(f"{what} begins")
        for _ in range(steps):
            await asyncio.sleep(0)
        self.events.append(f"{what} ends")

    async def _open(self, deployment, node):
        await self.work(f"start of {deployment.spec.label}", 50)
        if self.failures:
            raise self.failures.pop(0)
        return Engine(self, deployment.spec.label)


class Engine:
    def __init__(self, node, name):
        self._node, self._name = node, name

    async def generate(self, request):
        await self._node.work(f"call to {self._name}", 20)
        return Reply("Hi")

    async def close(self):
        pass


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(supervisor, "_PAUSE_SECONDS", 0)


async def first_call(node):
    await node.enter("a")
    return await node.call("a")


@pytest.mark.parametrize("failure", [ENGINE_FAILED, torch.OutOfMemoryError("CUDA"), OSError(116, "Stale file handle")])
def test_a_failed_first_start_is_tried_once_more(failure, caplog):
    node = Node([failure], a=0)
    assert node.run(first_call(node)) == "Hi"
    assert f"{failure}; trying again" in caplog.text

    node = Node([failure] * 3, a=0)
    with pytest.raises(ModelMisconfigured, match="cannot load a"):
        node.run(first_call(node))
    assert node.events.count("start of a begins") == 2


@pytest.mark.parametrize(
    "failure", [harness.InputError("x"), ValueError("x"), TypeError("x"), ModuleNotFoundError("x")]
)
def test_a_start_that_the_input_made_fail_is_not(failure):
    node = Node([failure], a=0)
    with pytest.raises(ModelMisconfigured, match=f"cannot load a: {type(failure).__name__}: x"):
        node.run(first_call(node))
    assert node.events.count("start of a begins") == 1


def test_a_ray_replica_tells_bad_input_from_other_failures(monkeypatch):
    from harness.runtime.cluster import actors

    monkeypatch.setattr(actors, "_settle_in", lambda environment: None)

    def outcome(failure):
        async def fail(deployment):
            raise failure

        return asyncio.run(actors.Replica().load(fail, Deployment(ModelSpec(model="m"), "vllm", 8), {}))

    assert type(outcome(ValueError("x"))) is ModelMisconfigured
    assert not supervisor.is_due_to_input(outcome(ENGINE_FAILED))
    assert not isinstance(outcome(ENGINE_FAILED), ModelMisconfigured)


@pytest.mark.parametrize(("gpu", "cache_gb", "waits"), [(0, None, True), (1, None, False), (0, 4, False)])
def test_an_engine_serves_only_once_a_neighbour_has_measured_its_memory(gpu, cache_gb, waits):
    node = Node(cache_gb=cache_gb, a=0, b=gpu, c=gpu)

    async def scenario():
        await node.enter("a", "b", "c")
        await asyncio.gather(node.call("a"), node.call("c"))

    node.run(scenario())
    assert (node.events.index("call to a begins") > node.events.index("start of c ends")) == waits


def test_a_serving_neighbour_finishes_its_calls_and_takes_no_more_while_an_engine_starts_again():
    node = Node(a=0, b=0)

    async def keep_calling():
        while node.events.count("start of b ends") < 2:
            await node.call("a")
        return await node.call("a")

    async def scenario():
        await node.enter("a", "b")
        await node.call("b")
        callers = asyncio.gather(keep_calling(), keep_calling())
        while "call to a begins" not in node.events:
            await asyncio.sleep(0)
        node.pool._supervisors[Replica("b", 0, (0,))]._death.set_result("scripted")
        return await callers

    assert node.run(scenario()) == ["Hi", "Hi"]
    restart = len(node.events) - 1 - node.events[::-1].index("start of b begins")
    assert node.events[restart - 1 : restart + 2] == ["call to a ends", "start of b begins", "start of b ends"]


def plain_copies(tmp_path):
    return sorted((tmp_path / "cache/assets").glob("**/plain/*"))


def study(target):
    return {"goals": {"file": "builtin:secrets", "limit": 2}, "target": target, "attack": "direct"}


@pytest.mark.parametrize("family", ["llama-omni", "salmonn"])
def test_download_converts_the_weights_that_a_run_then_uses(family, family_settings, hub, tmp_path, out):
    settings = family_settings(family)
    hub.publish("lab/model", Path(settings["model"]))
    experiment = study(settings | {"model": "lab/model", "max_new_tokens": 2, "text_turns": "with-silence"})
    harness.download(experiment)
    (copy,) = plain_copies(tmp_path)
    written = (copy / "config.json").stat()

    assert harness.run(experiment, out).calls_made == 2
    assert plain_copies(tmp_path) == [copy]
    assert (copy / "config.json").stat().st_mtime_ns == written.st_mtime_ns


def test_a_run_converts_the_weights_before_any_of_their_replicas_starts(
    family_settings, hub, tmp_path, out, monkeypatch
):
    found = []

    async def start(deployment):
        found.append(len(plain_copies(tmp_path)))
        return Engine(Node(), "model")

    experiment = study(family_settings("llama-omni") | {"replicas": 2})
    monkeypatch.setattr(backends, "open_backend", start)
    harness.run(experiment, out, executor="local", pilot=2)
    assert found == [1, 1]


def test_download_names_weights_that_cannot_be_converted(family_settings, hub):
    salmonn = family_settings("salmonn")
    wrong = salmonn | {"parts": salmonn["parts"] | {"checkpoint": salmonn["parts"]["beats"]}}
    with pytest.raises(harness.InputError, match=r"target: cannot convert the weights of llm: .* lacks weights"):
        harness.download(study(wrong | {"text_turns": "with-silence"}))
