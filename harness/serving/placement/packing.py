"""Fitting replicas of given widths on the GPUs, and dividing the memory that is left among their caches."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from harness.common.errors import InputError
from harness.serving.hardware import Hardware
from harness.serving.placement.sizing import Host

USABLE_SHARE = 0.92
ON_CPU = 0
_SPLITS = (1, 2, 4, 8, 16)
_UNKNOWN_GIB = 1e6  # with no memory given, only the number of GPUs can be checked
_MOST_HELPER_THREADS = 8
_SLACK = 1e-9

Widths = tuple[int, ...]
"""The GPUs of each replica of a model, widest first. A replica `ON_CPU` has none."""


@dataclass(frozen=True)
class Replica:
    """`share` is of each of its GPUs or, with none, of the node's free main memory.

    `cache_gib` is set where the engine must be told the size of its cache, and cannot measure what is left for it.
    `concurrency` is set where its cache holds fewer conversations than the backend would take at once.
    """

    host: str
    node: int = 0
    gpus: tuple[int, ...] = ()
    share: float = 1.0
    copy: int = 0
    cache_gib: float | None = None
    concurrency: int | None = None
    threads: int | None = None

    def shares_a_gpu_with(self, other: "Replica") -> bool:
        return other != self and other.node == self.node and not set(other.gpus).isdisjoint(self.gpus)


@dataclass(frozen=True, eq=False)
class Unit:
    """Models that are placed together: one, or all of a `gpu_group`.

    `needs` has, for each width that the user allows and that fits, each model's share of a GPU.
    """

    hosts: tuple[str, ...]
    needs: dict[int, dict[str, float]]
    replicas: int | None
    pinned: int | None
    work: float
    starts_on_cpu: bool

    def need(self, width: int) -> float:
        return sum(self.needs[width].values())


Layout = dict[Unit, Widths]


def lay_out(hosts: Mapping[str, Host], hardware: Hardware, kept: Sequence[Replica] = ()) -> list[Replica] | None:
    """The plain placement, with the replicas `kept` from the phase before. None if the models do not fit."""
    layout = plain_layout(units_of(hosts, hardware, kept), hosts, hardware, kept)
    return None if layout is None else pack(layout, hosts, hardware, kept)


def plain_layout(
    units: Sequence[Unit], hosts: Mapping[str, Host], hardware: Hardware, kept: Sequence[Replica], least: int = 1
) -> Layout | None:
    """Each model on the fewest GPUs that hold it, or on `least`. Empty GPUs get replicas of the busiest."""
    on_cpu = {unit: (ON_CPU,) * _copies_off_gpu(hosts[unit.hosts[0]], hardware) for unit in units if unit.starts_on_cpu}
    on_gpu = [unit for unit in units if not unit.starts_on_cpu]
    if not all(unit.needs for unit in on_gpu):
        return None
    # Models that do not fit side by side may fit once all are split more widely.
    for floor in (split for split in _SPLITS if split >= least):
        layout = {
            unit: (min((w for w in unit.needs if w >= floor), default=max(unit.needs)),) * (unit.replicas or 1)
            for unit in on_gpu
        }
        if board := _board_for(layout, hardware, kept):
            growing = [unit for unit in on_gpu if unit.replicas is None and unit.pinned is None and unit.work]
            while growing:
                busiest = max(growing, key=lambda unit: unit.work / sum(layout[unit]))
                if board.place(busiest, layout[busiest][0], 0.0, "apart", only_empty=True):
                    layout[busiest] += layout[busiest][:1]
                else:
                    growing.remove(busiest)
            return {unit: (layout | on_cpu)[unit] for unit in units}
    return None


def pack(
    layout: Layout, hosts: Mapping[str, Host], hardware: Hardware, kept: Sequence[Replica] = ()
) -> list[Replica] | None:
    """Every replica, with those `kept` left where they are. None if they do not fit."""
    on_gpu = {unit: widths for unit, widths in layout.items() if widths[0] != ON_CPU}
    if (board := _board_for(on_gpu, hardware, kept)) is None:
        return None
    placed = board.with_spare_memory(hosts)
    everyone = [*kept, *placed]
    sized = [replace(replica, cache_gib=_fixed_cache(replica, everyone, hosts, hardware)) for replica in placed]
    copies = {unit.hosts[0]: len(widths) for unit, widths in layout.items() if unit not in on_gpu}
    return [*kept, *sized, *_off_gpu(copies, hosts, hardware)]


def units_of(hosts: Mapping[str, Host], hardware: Hardware, kept: Sequence[Replica] = ()) -> list[Unit]:
    """The units that are still to be placed: those of the hosts that have no replica among the `kept`."""
    groups: dict[object, dict[str, Host]] = {}
    for key, host in hosts.items():
        if not any(replica.host == key for replica in kept):
            group = host.deployment.spec.gpu_group if takes_a_gpu(host, hardware) else None
            groups.setdefault(group or (key,), {})[key] = host
    return [_unit(members, hardware) for members in groups.values()]


def takes_a_gpu(host: Host, hardware: Hardware) -> bool:
    spec = host.deployment.spec
    return spec.is_local and spec.device != "cpu" and (hardware.gpus > 0 or (spec.tensor_parallel or 1) > 1)


def _unit(members: Mapping[str, Host], hardware: Hardware) -> Unit:
    specs, first = [host.deployment.spec for host in members.values()], next(iter(members.values()))
    asked = max(spec.tensor_parallel or 0 for spec in specs)
    if asked and (unsplittable := [host.label for host in members.values() if not host.can_split(asked)]):
        raise InputError(f"tensor_parallel: {asked} does not divide the attention heads of {unsplittable[0]}")
    on_cpu = not takes_a_gpu(first, hardware)
    widths = [asked] if asked else [n for n in _SPLITS if all(host.can_split(n) for host in members.values())]
    if on_cpu and not (first.deployment.movable and hardware.memory):
        widths = []
    needs = {width: _needs(members, width, hardware) for width in widths if width <= max(hardware.nodes)}
    fitting = [width for width, own in needs.items() if sum(own.values()) <= USABLE_SHARE]
    pinned = next((spec.gpu_index for spec in specs if spec.gpu_index is not None), None)
    return Unit(
        hosts=tuple(members),
        # A model that is pinned to a GPU takes the next ones only if it must.
        needs={width: needs[width] for width in (fitting if pinned is None else fitting[:1])},
        replicas=max(spec.replicas or 0 for spec in specs) or None,
        pinned=pinned,
        work=sum(host.work for host in members.values()),
        starts_on_cpu=on_cpu,
    )


def _needs(members: Mapping[str, Host], split: int, hardware: Hardware) -> dict[str, float]:
    memory = hardware.memory or _UNKNOWN_GIB
    needs = {}
    for key, host in members.items():
        spec, estimate = host.deployment.spec, host.need(split) / memory
        if spec.gpu_share is None:
            needs[key] = estimate
        elif host.weights_gib / split / memory < spec.gpu_share or host.changes_weights:
            needs[key] = min(spec.gpu_share, USABLE_SHARE)
        else:
            needs[key] = math.inf
    return needs


def _fixed_cache(
    replica: Replica, placed: Sequence[Replica], hosts: Mapping[str, Host], hardware: Hardware
) -> float | None:
    """The cache of a vLLM engine that shares a GPU, over all of its GPUs.

    Left to itself, vLLM takes any fall in the GPU's free memory while it starts for its own use. A neighbour that is
    already serving would thus shrink its cache, or leave it none.
    """
    host, gpus = hosts[replica.host], len(replica.gpus)
    if not (hardware.memory and host.deployment.on_gpu and host.deployment.backend == "vllm"):
        return None
    room = replica.share * hardware.memory
    # Where our estimate is rough or does not fit, vLLM's own measurement is the better guide.
    if host.deployment.spec.cache_gb or host.shape is None or host.changes_weights or room < host.need(gpus) - _SLACK:
        return None
    return (room - host.beside_cache(gpus)) * gpus if any(map(replica.shares_a_gpu_with, placed)) else None


def _copies_off_gpu(host: Host, hardware: Hardware) -> int:
    spec = host.deployment.spec
    return (spec.replicas or len(hardware.nodes)) if spec.is_local else 1


def _off_gpu(copies: Mapping[str, int], hosts: Mapping[str, Host], hardware: Hardware) -> list[Replica]:
    nodes = len(hardware.nodes)
    local = {key: count for key, count in copies.items() if hosts[key].deployment.spec.is_local}
    share = min(1.0, nodes / max(1, sum(local.values())))
    # Beside GPUs, the models that compute with torch divide the spare cores. A voice has its own pool of threads,
    # and the perturber takes one.
    dividing = {key: count for key, count in local.items() if hardware.gpus and hosts[key].deployment.has_checkpoint}
    threads = max(1, hardware.spare_cores * nodes // max(1, sum(dividing.values())))
    own = {
        key: threads if hosts[key].deployment.task == "chat" else min(threads, _MOST_HELPER_THREADS) for key in dividing
    }
    return [
        Replica(key, copy % nodes, share=share, copy=copy, threads=own.get(key))
        for key, count in copies.items()
        for copy in range(count)
    ]


def _board_for(layout: Layout, hardware: Hardware, kept: Sequence[Replica]) -> "_Board | None":
    wanted = [(unit, width) for unit, widths in layout.items() for width in widths]
    wanted.sort(key=lambda pair: (pair[0].pinned is None, -pair[1], -pair[0].need(pair[1])))
    # Beside the least busy is fastest. Packed tight fits most.
    for manner in ("idle", "apart", "tight"):
        board = _Board(hardware, kept)
        if all(board.place(unit, width, unit.work / sum(layout[unit]), manner) for unit, width in wanted):
            return board
    return None


class _Board:
    def __init__(self, hardware: Hardware, kept: Sequence[Replica]) -> None:
        self._free = [[USABLE_SHARE] * count for count in hardware.nodes]
        self._work = [[0.0] * count for count in hardware.nodes]
        self._occupied: set[tuple[Unit, int, int]] = set()
        self._new: list[Replica] = []
        for replica in kept:
            self._take(replica, math.inf)

    def place(self, unit: Unit, width: int, work: float, manner: str, *, only_empty: bool = False) -> bool:
        least = max(unit.need(width), USABLE_SHARE if only_empty else 0) - _SLACK
        choices = []
        for node, (free, busy) in enumerate(zip(self._free, self._work, strict=True)):
            allowed = range(len(free)) if unit.pinned is None else range(len(free))[unit.pinned : unit.pinned + width]
            ranked = sorted(
                (busy[gpu] if manner == "idle" else 0, free[gpu] if manner == "tight" else -free[gpu], gpu)
                for gpu in allowed
                if free[gpu] >= least and (unit, node, gpu) not in self._occupied
            )
            if len(best := ranked[:width]) == width:
                works, rooms, gpus = zip(*best, strict=True)
                choices.append((sum(works), sum(rooms), node, tuple(sorted(gpus))))
        if not choices:
            return False
        *_, node, chosen = min(choices)
        self._occupied.update((unit, node, gpu) for gpu in chosen)
        for key, need in unit.needs[width].items():
            self._new.append(Replica(key, node, chosen, need))
            self._take(self._new[-1], work / len(unit.hosts))
        return True

    def with_spare_memory(self, hosts: Mapping[str, Host]) -> list[Replica]:
        """What is left of each GPU goes to its new models' caches, in proportion to their appetites."""
        shares = [hosts[r.host].deployment.spec.gpu_share or r.share for r in self._new]
        gpus_of = dict.fromkeys(hosts, 0)
        for replica in self._new:
            gpus_of[replica.host] += len(replica.gpus)
        growing = {
            at: hosts[replica.host].appetite / gpus_of[replica.host]
            for at, replica in enumerate(self._new)
            if not hosts[replica.host].deployment.spec.gpu_share
        }
        # A split model has one share on all its GPUs, so it stops growing when any of them is full.
        while growing:
            appetites: dict[tuple[int, int], float] = {}
            for at, appetite in growing.items():
                for gpu in self._new[at].gpus:
                    place = self._new[at].node, gpu
                    appetites[place] = appetites.get(place, 0) + appetite
            rise = max(0.0, min(self._free[node][gpu] / appetite for (node, gpu), appetite in appetites.items()))
            for (node, gpu), appetite in appetites.items():
                self._free[node][gpu] -= rise * appetite
            for at, appetite in list(growing.items()):
                shares[at] += rise * appetite
                if any(self._free[self._new[at].node][gpu] < _SLACK for gpu in self._new[at].gpus):
                    del growing[at]
        return [replace(replica, share=share) for replica, share in zip(self._new, shares, strict=True)]

    def _take(self, replica: Replica, work: float) -> None:
        for gpu in replica.gpus:
            self._free[replica.node][gpu] -= replica.share
            self._work[replica.node][gpu] += work
