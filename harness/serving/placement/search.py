"""The search for the placement of one phase that ends it soonest."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.models.memory import cpu_cache_gib
from harness.serving.hardware import Hardware
from harness.serving.placement.forecast import Forecast, Forecaster
from harness.serving.placement.packing import ON_CPU, Layout, Replica, Unit, Widths, pack, plain_layout, units_of
from harness.serving.placement.sizing import Host
from harness.serving.placement.workload import Workload

WORTH_A_CHANGE = 0.99
_GPUS_MOVED = (1, 2, 3, 4, 8)
_CPU_REPLICAS_A_NODE = (1, 2, 4, 8)
_USUAL_BATCH = 64
# An engine queues what its cache has no room for, and short calls need little, so a low limit would empty its batches.
# But a small replica beside a large one must not collect a queue that the large one could serve.
_OVERBOOKING = 4.0
_OVERBOOKING_IF_SMALLER = 1.5
_LEAST_CONCURRENCY = 16
# On a CPU, a running conversation has a row as wide as the longest one, and a copy among the cached prefixes.
_ROOM_FOR_A_CONVERSATION_ON_CPU = 3.5
_LEAST_CONCURRENCY_ON_CPU = 32


@dataclass(frozen=True)
class Choice:
    """`plain_seconds` is the forecast for the narrowest splits that hold the models."""

    replicas: list[Replica]
    forecast: Forecast
    plain_seconds: float
    forecaster: Forecaster


def fastest(
    hosts: Mapping[str, Host], workload: Workload, hardware: Hardware, kept: Sequence[Replica], tries: int
) -> Choice | None:
    """The best of about `tries` layouts, or None if the models do not fit beside the `kept` replicas."""
    forecaster = Forecaster(hosts, workload, hardware)
    hosts = {key: _weighed(key, forecaster) for key in hosts}
    units = units_of(hosts, hardware, kept)
    if (plain := plain_layout(units, hosts, hardware, kept)) is None:
        return None
    seen: dict[tuple[Widths, ...], tuple[float, list[Replica], Forecast] | None] = {}

    def seconds_of(layout: Layout) -> float:
        if (key := tuple(layout.values())) not in seen:
            replicas = pack(layout, hosts, hardware, kept)
            forecast = forecaster(replicas, kept) if replicas else None
            seen[key] = (forecast.seconds, replicas, forecast) if replicas and forecast else None
        return found[0] if (found := seen[key]) else math.inf

    best, plain_seconds = plain, seconds_of(plain)
    # Without the GPUs' memory, nothing is known of the caches.
    if hardware.gpus and hardware.memory:
        wider = (plain_layout(units, hosts, hardware, kept, width) for width in (2, 4, 8))
        helpers = {unit: _helper_options(unit, hosts[unit.hosts[0]], hardware) for unit in units if unit.starts_on_cpu}
        starts = [_with_helpers_relieved(each, helpers, seconds_of) for each in (plain, *filter(None, wider))]
        for layout in sorted(starts, key=seconds_of):
            while True:
                nearby = itertools.takewhile(lambda _: len(seen) < tries, _neighbours(layout, helpers, hardware))
                better = min(nearby, key=seconds_of, default=layout)
                if seconds_of(better) >= seconds_of(layout) * WORTH_A_CHANGE:
                    break
                layout = better
            best = layout if seconds_of(layout) < seconds_of(best) * WORTH_A_CHANGE else best
    if (found := seen[tuple(best.values())]) is None:
        return None
    replicas = [
        replica if replica in kept else _with_concurrency(replica, found[1], forecaster) for replica in found[1]
    ]
    return Choice(replicas, found[2], plain_seconds, forecaster)


def _weighed(key: str, forecaster: Forecaster) -> Host:
    """The host with its work in GPU seconds, and its appetite for cache."""
    host, traffic = forecaster.hosts[key], forecaster.workload.traffic.get(key)
    if traffic is None or not host.deployment.spec.is_local or host.deployment.task == "speak":
        return replace(host, work=0.0)
    speed = forecaster.speed(key, 1)
    work = speed.work + speed.steps * speed.step_seconds(_USUAL_BATCH) / _USUAL_BATCH
    if host.deployment.task != "chat":
        return replace(host, work=work, appetite=1e-6)
    return replace(host, work=work, appetite=traffic.calls * host.conversation_gib(traffic.tokens / traffic.calls))


def _with_helpers_relieved(
    layout: Layout, helpers: Mapping[Unit, Sequence[Widths]], seconds_of: Callable[[Layout], float]
) -> Layout:
    """The layout with more replicas of the helper models, if that is worth a change.

    Speeding up one of two slow helpers gains nothing. So all get their largest option at once, and each then gives back
    what it does not need.
    """
    relieved = layout
    for unit, options in helpers.items():
        most = next((each for each in reversed(options) if seconds_of(relieved | {unit: each}) < math.inf), None)
        relieved = relieved | {unit: most or layout[unit]}
    enough = seconds_of(relieved) / WORTH_A_CHANGE
    if seconds_of(layout) <= enough:
        return layout
    for unit, options in helpers.items():
        least = next((each for each in options if seconds_of(relieved | {unit: each}) <= enough), relieved[unit])
        relieved = relieved | {unit: least}
    return relieved


def _neighbours(layout: Layout, helpers: Mapping[Unit, Sequence[Widths]], hardware: Hardware) -> Iterator[Layout]:
    """Layouts in which one model has other widths or more or fewer GPUs, or has taken GPUs from another."""
    busiest_first = sorted(layout, key=lambda unit: -unit.work / max(1, sum(layout[unit])))
    for unit in busiest_first:
        gpus = sum(layout[unit])
        if unit.starts_on_cpu:
            yield from (layout | {unit: widths} for widths in helpers[unit])
            continue
        for total in dict.fromkeys((gpus, gpus + 1, gpus - 1, gpus + 2, gpus - 2, 2 * gpus, gpus // 2)):
            yield from (layout | {unit: widths} for widths in _options(unit, total, hardware))
    on_gpu = [unit for unit in busiest_first if not unit.starts_on_cpu]
    for taker, giver in itertools.product(on_gpu, reversed(on_gpu)):
        for moved in _GPUS_MOVED if taker is not giver else ():
            more = _options(taker, sum(layout[taker]) + moved, hardware)
            fewer = _options(giver, sum(layout[giver]) - moved, hardware)
            yield from (layout | {taker: a, giver: b} for a, b in itertools.product(more[-2:], fewer[-2:]))


def _options(unit: Unit, gpus: int, hardware: Hardware) -> list[Widths]:
    """The ways to give a unit exactly this many GPUs, narrowest first. Narrow replicas take what wide ones leave."""
    if not 0 < gpus <= hardware.gpus:
        return []
    options = []
    for widest in sorted(unit.needs):
        widths: list[int] = []
        for width in sorted((width for width in unit.needs if width <= widest), reverse=True):
            widths += [width] * ((gpus - sum(widths)) // width)
        copies = unit.replicas or (1 if unit.pinned is not None else len(widths))
        if sum(widths) == gpus and widths[0] == widest and len(widths) == copies:
            options.append(tuple(widths))
    return options


def _helper_options(unit: Unit, host: Host, hardware: Hardware) -> list[Widths]:
    """A helper's placements, smallest first: more and more CPU processes, then a GPU if its results stay the same."""
    deployment, options = host.deployment, list[Widths]()
    if deployment.spec.is_local and deployment.task != "chat" and unit.replicas is None:
        counts = [count for count in _CPU_REPLICAS_A_NODE if count <= hardware.spare_cores]
        options += [(ON_CPU,) * count * len(hardware.nodes) for count in counts]
    return options + [(1,) * (unit.replicas or 1)] * (1 in unit.needs)


def _with_concurrency(replica: Replica, replicas: Sequence[Replica], forecaster: Forecaster) -> Replica:
    deployment = forecaster.hosts[replica.host].deployment
    is_smaller = any(other.host == replica.host and len(other.gpus) > len(replica.gpus) for other in replicas)
    overbooking = _OVERBOOKING_IF_SMALLER if is_smaller else _OVERBOOKING
    fitting = max(_LEAST_CONCURRENCY, overbooking * forecaster.conversations(replica))
    if deployment.backend == "transformers" and not replica.gpus:
        fitting = min(fitting, _concurrency_on_cpu(replica.host, forecaster))
    if deployment.spec.concurrency or fitting >= deployment.concurrency:
        return replica
    return replace(replica, concurrency=round(fitting))


def _concurrency_on_cpu(key: str, forecaster: Forecaster) -> float:
    """How many calls a model on the CPU should take at once.

    A larger batch would push earlier turns out of the cache, and every turn would compute its history again.
    """
    host, traffic = forecaster.hosts[key], forecaster.workload.traffic.get(key)
    if not (traffic and traffic.history and (each := host.conversation_gib(traffic.tokens / traffic.calls))):
        return math.inf
    cache = host.deployment.spec.cache_gb or cpu_cache_gib(host.weights_gib)
    return max(_LEAST_CONCURRENCY_ON_CPU, cache / each / _ROOM_FOR_A_CONVERSATION_ON_CPU)
