"""Fitting a set of models on the GPUs at one time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.common.errors import InputError
from harness.serving.hardware import Hardware
from harness.serving.placement.sizing import Host

USABLE_SHARE = 0.92
_SPLITS = (1, 2, 4, 8, 16)
_UNKNOWN_GIB = 1e6  # with no memory given, only the number of GPUs can be checked
_SLACK = 1e-9


@dataclass(frozen=True)
class Replica:
    """`share` is of each of its GPUs or, with none, of the node's free main memory.

    `cache_gib` is set where the engine must be told the size of its cache, and cannot measure what is left for it.
    """

    host: str
    node: int = 0
    gpus: tuple[int, ...] = ()
    share: float = 1.0
    copy: int = 0
    cache_gib: float | None = None


@dataclass(frozen=True)
class _Unit:
    """Models that are placed together: one, or all of a `gpu_group`. `needs` has each one's share of a GPU."""

    needs: dict[str, float]
    split: int
    replicas: int | None
    pinned: int | None
    work: float

    @property
    def need(self) -> float:
        return sum(self.needs.values())


def lay_out(hosts: Mapping[str, Host], hardware: Hardware, kept: Sequence[Replica] = ()) -> list[Replica] | None:
    """Every replica, with those `kept` from the phase before left where they are. None if the models do not fit."""
    on_gpu = {key: host for key, host in hosts.items() if _takes_a_gpu(host, hardware)}
    units = sorted(_units(on_gpu, hardware), key=lambda unit: (unit.pinned is None, -unit.split, -unit.need))
    # Apart is faster. Packed tight fits more.
    for spread in (True, False):
        board = _Board(hardware, [replica for replica in kept if replica.gpus])
        wanted = [unit for unit in units for _ in range((unit.replicas or 1) - board.copies(unit))]
        if all(board.place(unit, spread=spread) for unit in wanted):
            growing = [unit for unit in units if unit.replicas is None and unit.pinned is None]
            while growing:
                busiest = max(growing, key=lambda unit: unit.work / board.copies(unit) / unit.split)
                if not board.place(busiest, spread=True, only_empty=True):
                    growing.remove(busiest)
            others = {key: host for key, host in hosts.items() if key not in on_gpu}
            placed = board.with_spare_memory(hosts)
            sized = [r if r in kept else replace(r, cache_gib=_fixed_cache(r, placed, hosts, hardware)) for r in placed]
            return sized + _off_gpu(others, hardware)
    return None


def _fixed_cache(
    replica: Replica, placed: list[Replica], hosts: Mapping[str, Host], hardware: Hardware
) -> float | None:
    """The cache of a vLLM engine that shares a GPU, over all of its GPUs.

    Left to itself, vLLM takes any fall in the GPU's free memory while it starts for its own use. A neighbour that is
    already serving would thus shrink its cache, or leave it none.
    """
    host, gpus = hosts[replica.host], len(replica.gpus)
    spec = host.deployment.spec
    is_shared = any(r is not replica and r.node == replica.node and set(r.gpus) & set(replica.gpus) for r in placed)
    if not (is_shared and hardware.memory and host.deployment.on_gpu and host.deployment.backend == "vllm"):
        return None
    room = replica.share * hardware.memory
    # Where our estimate is rough or does not fit, vLLM's own measurement is the better guide.
    if spec.cache_gb or host.shape is None or _changes_weights(host) or room < host.need(gpus) - _SLACK:
        return None
    return (room - host.beside_cache(gpus)) * gpus


def _changes_weights(host: Host) -> bool:
    """The estimate knows nothing of weights that are quantised or offloaded while they load."""
    return bool({"quantization", "cpu_offload_gb"} & host.deployment.spec.engine_args.keys())


def _takes_a_gpu(host: Host, hardware: Hardware) -> bool:
    spec = host.deployment.spec
    return spec.is_local and spec.device != "cpu" and (hardware.gpus > 0 or (spec.tensor_parallel or 1) > 1)


def _off_gpu(hosts: Mapping[str, Host], hardware: Hardware) -> list[Replica]:
    nodes = len(hardware.nodes)
    local = {
        key: host.deployment.spec.replicas or nodes for key, host in hosts.items() if host.deployment.spec.is_local
    }
    share = min(1.0, nodes / max(1, sum(local.values())))
    return [Replica(key, copy % nodes, share=share, copy=copy) for key in hosts for copy in range(local.get(key, 1))]


def _units(hosts: Mapping[str, Host], hardware: Hardware) -> Iterable[_Unit]:
    groups: dict[object, dict[str, Host]] = {}
    for key, host in hosts.items():
        groups.setdefault(host.deployment.spec.gpu_group or (key,), {})[key] = host
    for members in groups.values():
        specs = [host.deployment.spec for host in members.values()]
        asked = max(spec.tensor_parallel or 0 for spec in specs)
        if asked and (unsplittable := [host.label for host in members.values() if not host.can_split(asked)]):
            raise InputError(f"tensor_parallel: {asked} does not divide the attention heads of {unsplittable[0]}")
        pinned = next((spec.gpu_index for spec in specs if spec.gpu_index is not None), None)
        replicas = max(spec.replicas or 0 for spec in specs) or None
        possible = [asked] if asked else [n for n in _SPLITS if all(host.can_split(n) for host in members.values())]
        options = [
            _Unit(
                _needs(members, split, hardware), split, replicas, pinned, sum(host.work for host in members.values())
            )
            for split in possible
        ]
        yield next((unit for unit in options if unit.need <= USABLE_SHARE), options[-1])


def _needs(members: Mapping[str, Host], split: int, hardware: Hardware) -> dict[str, float]:
    memory = hardware.memory or _UNKNOWN_GIB
    needs = {}
    for key, host in members.items():
        spec, estimate = host.deployment.spec, host.need(split) / memory
        if spec.gpu_share is None:
            needs[key] = estimate
        elif host.weights_gib / split / memory < spec.gpu_share or _changes_weights(host):
            needs[key] = min(spec.gpu_share, USABLE_SHARE)
        else:
            needs[key] = math.inf
    return needs


class _Board:
    def __init__(self, hardware: Hardware, kept: list[Replica]) -> None:
        self._free = [[USABLE_SHARE] * count for count in hardware.nodes]
        self._kept = kept
        self._new: list[Replica] = []
        for replica in kept:
            self._take(replica)

    def copies(self, unit: _Unit) -> int:
        return min(sum(replica.host == key for replica in (*self._kept, *self._new)) for key in unit.needs)

    def place(self, unit: _Unit, *, spread: bool, only_empty: bool = False) -> bool:
        present = [replica for replica in (*self._kept, *self._new) if replica.host in unit.needs]
        occupied = {(replica.node, gpu) for replica in present for gpu in replica.gpus}
        least = max(unit.need, USABLE_SHARE if only_empty else 0) - _SLACK
        choices = []
        for node, free in enumerate(self._free):
            allowed = (
                range(len(free))
                if unit.pinned is None
                else range(unit.pinned, min(len(free), unit.pinned + unit.split))
            )
            fitting = [gpu for gpu in allowed if free[gpu] >= least and (node, gpu) not in occupied]
            gpus = sorted(fitting, key=free.__getitem__, reverse=spread)[: unit.split]
            if len(gpus) == unit.split:
                room = sum(free[gpu] for gpu in gpus)
                choices.append((-room if spread else room, node, tuple(sorted(gpus))))
        if not choices:
            return False
        _, node, chosen = min(choices)
        for key, need in unit.needs.items():
            self._new.append(Replica(key, node, chosen, need))
            self._take(self._new[-1])
        return True

    def with_spare_memory(self, hosts: Mapping[str, Host]) -> list[Replica]:
        """What is left of each GPU goes to its new models' caches, in proportion to their needs."""
        elastic = [replica for replica in self._new if not hosts[replica.host].deployment.spec.gpu_share]

        def growth(node: int, gpu: int) -> float:
            return 1 + self._free[node][gpu] / sum(r.share for r in elastic if r.node == node and gpu in r.gpus)

        return self._kept + [
            replace(
                r, share=hosts[r.host].deployment.spec.gpu_share or r.share * min(growth(r.node, gpu) for gpu in r.gpus)
            )
            for r in self._new
        ]

    def _take(self, replica: Replica) -> None:
        for gpu in replica.gpus:
            self._free[replica.node][gpu] -= replica.share


def what_would_fit(hosts: Mapping[str, Host], hardware: Hardware) -> str:
    """Why models that must be loaded together cannot be, and the nearest hardware that would do."""
    described = []
    for host in hosts.values():
        spec = host.deployment.spec
        asked = [
            f"{name} {value}" for name in ("replicas", "tensor_parallel", "gpu_share") if (value := getattr(spec, name))
        ]
        asked += [spec.device] if spec.gpu_index is not None else []
        if _takes_a_gpu(host, hardware):
            described.append(f"{host.label} ({', '.join([f'{host.need(1):.0f} GiB', *asked])})")
    nodes = len(hardware.nodes)
    more = (replace(hardware, nodes=(count,) * nodes) for count in range(max(hardware.nodes) + 1, 65))
    larger = (
        replace(hardware, memory=size)
        for size in (24, 32, 40, 48, 80, 96, 141, 180)
        if size > (hardware.memory or size)
    )
    fits = [
        str(found) for options in (more, larger) if (found := next((h for h in options if lay_out(hosts, h)), None))
    ]
    advice = f"That would fit on {' or on '.join(fits)}. Otherwise, use" if fits else "Use"
    return (
        f"{hardware} cannot hold what must be loaded at once: {', '.join(described)}. "
        f"{advice} fewer replicas, a shorter context, a quantised checkpoint or an endpoint"
    )
