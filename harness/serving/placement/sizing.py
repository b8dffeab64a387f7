"""What one loaded copy of a model needs, and how much of the run's work it has."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.common.errors import InputError
from harness.engine.roles import kind_of
from harness.experiment.cell import Cell
from harness.media import Kind
from harness.models.deployment import Deployment
from harness.models.memory import TRANSFORMERS_CACHE_SHARE, adapter_slots
from harness.serving.placement import footprint
from harness.serving.placement.shape import Shape, known_shapes, shape_of

_LARGEST_WINS = ("concurrency", "cache_gb", "timeout", "retries", "outage_timeout", "startup_timeout")
_MUST_AGREE = ("replicas", "tensor_parallel", "gpu_group", "gpu_share", "engine_args")


@dataclass(frozen=True)
class Host:
    """A model with all the roles that share it.

    `work` decides which model gets a spare GPU, and `appetite` its part of the spare memory on a shared one.
    `weights_gib` includes `adapters_gib`, the room for the adapters that share the copy.
    """

    deployment: Deployment
    roles: tuple[str, ...]
    weights_gib: float
    cache_gib: float
    work: float
    shape: Shape | None = None
    appetite: float = 1.0
    adapters_gib: float = 0.0

    @property
    def label(self) -> str:
        return self.deployment.spec.label

    @property
    def changes_weights(self) -> bool:
        """Whether the engine quantises or offloads the weights as it loads them, which our memory estimates ignore."""
        return bool({"quantization", "cpu_offload_gb"} & self.deployment.spec.engine_args.keys())

    def need(self, gpus: int) -> float:
        """The GiB that the model needs on each GPU, when it is split over `gpus` of them."""
        cache = self.cache_gib / gpus
        if self.deployment.backend != "vllm":
            # It leaves a fixed part of its memory free for computing in, however little that takes.
            return max(self.beside_cache(gpus) + cache, self.weights_gib / gpus + cache / TRANSFORMERS_CACHE_SHARE)
        if self.shape and not self.deployment.spec.cache_gb:  # with more GPUs than key heads, each head is copied
            cache = self.cache_gib / min(gpus, self.shape.key_heads)
        return self.beside_cache(gpus) + cache

    def beside_cache(self, gpus: int) -> float:
        """The GiB that the model needs on each of its GPUs for everything but the cache."""
        listener = min(self.weights_gib, footprint.listener_gib(self.deployment))
        return (self.weights_gib - listener) / gpus + listener + footprint.work_gib(self.deployment, self.shape, gpus)

    def cache_within(self, room: float, gpus: int) -> float:
        """The GiB of cache that it has with `room` GiB on each of its GPUs. Copies of a key head count once."""
        if self.deployment.backend != "vllm":
            cache = (room * gpus - self.weights_gib) * TRANSFORMERS_CACHE_SHARE
        else:
            cache = (room - self.beside_cache(gpus)) * (min(gpus, self.shape.key_heads) if self.shape else gpus)
        return max(cache, self.cache_gib if self.changes_weights else 0.0)

    def conversation_gib(self, tokens: float) -> float:
        return footprint.conversation_gib(self.deployment, self.shape, self.weights_gib, tokens)

    def can_split(self, gpus: int) -> bool:
        """vLLM divides attention heads among GPUs. transformers divides a language model's layers."""
        if self.deployment.task != "chat":
            return gpus == 1
        if self.deployment.backend != "vllm" or self.shape is None:
            return True
        heads, key_heads = self.shape.heads, self.shape.key_heads
        return heads % gpus == 0 and (key_heads % gpus == 0 or gpus % key_heads == 0)


def hosts_of(cells: Sequence[Cell]) -> dict[str, Host]:
    uses = [(kind_of(name), role.deployment, 1) for cell in cells for name, role in cell.roles.items()]
    inputs: dict[str, frozenset[Kind]] = {deployment.host: frozenset() for _, deployment, _ in uses}
    for cell in cells:
        inputs[cell.target.host] |= cell.inputs - ({"audio"} if cell.target.transcriber else set())
    return hosts_for(uses, inputs)


def hosts_for(
    uses: Iterable[tuple[str, Deployment, int]], inputs: Mapping[str, frozenset[Kind]] | None = None
) -> dict[str, Host]:
    """Each use is a role, its model and its calls. `inputs` has the kinds of media that each host will get."""
    users: dict[str, dict[tuple[str, int], Deployment]] = {}
    calls: Counter[str] = Counter()
    for name, deployment, most in uses:
        users.setdefault(deployment.host, {})[name, id(deployment)] = deployment
        calls[deployment.host] += most
    hosts = {}
    for key, named in users.items():
        deployment = _combined(list(named.values()))
        if inputs is not None:
            deployment = replace(deployment, inputs=inputs[key])
        hosts[key] = _sized(deployment, tuple(dict.fromkeys(role for role, _ in named)), calls[key])
    return hosts


def with_fewer_adapters(host: Host) -> Host:
    """The host with half as many slots for the adapters that share it, or itself if it can give none up."""
    deployment = host.deployment
    if not host.adapters_gib or deployment.most_adapters == 1 or "max_loras" in deployment.spec.engine_args:
        return host
    smaller = replace(deployment, most_adapters=max(1, adapter_slots(deployment) // 2))
    adapters = footprint.adapters_gib(smaller, host.shape)
    weights = host.weights_gib - host.adapters_gib + adapters
    return replace(host, deployment=smaller, weights_gib=weights, adapters_gib=adapters)


def _combined(group: list[Deployment]) -> Deployment:
    """One deployment for the roles that share a loaded copy.

    Adapters may differ in the settings of `_MUST_AGREE`. The first adapter that has such a setting decides it.
    """
    by_adapter: dict[str | None, list[Deployment]] = {}
    for deployment in group:
        by_adapter.setdefault(deployment.spec.adapter, []).append(deployment)
    sharers = [_for_all(roles, _MUST_AGREE) for roles in by_adapter.values()]
    if len(sharers) == 1:
        return sharers[0]
    shared = _for_all(sharers, ())
    unnamed = shared.spec.model_copy(update={"name": None, "id": None})
    return replace(shared, spec=unnamed, sharers=tuple(sharers))


def _for_all(group: list[Deployment], must_agree: Sequence[str]) -> Deployment:
    settings: dict[str, Any] = {}
    for name in (*_LARGEST_WINS, *_MUST_AGREE):
        given = [getattr(d.spec, name) for d in group if name in d.spec.model_fields_set]
        if values := [value for value in given if value not in (None, {})]:
            if name in must_agree and any(value != values[0] for value in values):
                raise InputError(f"{name}: the roles that share {group[0].spec.label} give different values")
            settings[name] = values[0] if name in _MUST_AGREE else max(values)
    context = max(deployment.context or 0 for deployment in group) or None
    return replace(group[0], spec=group[0].spec.model_copy(update=settings), context=context)


def _sized(deployment: Deployment, roles: tuple[str, ...], calls: int) -> Host:
    if not deployment.has_checkpoint:
        return Host(deployment, roles, 0.0, 0.0, 0.0)
    shape = None
    if deployment.task == "chat":
        shape = shape_of(deployment.config) or known_shapes().get(deployment.spec.model)
    weights = footprint.weights_gib(deployment)
    cache, adapters = footprint.cache_gib(deployment, shape, weights), footprint.adapters_gib(deployment, shape)
    return Host(deployment, roles, weights + adapters, cache, calls * weights, shape, adapters_gib=adapters)
