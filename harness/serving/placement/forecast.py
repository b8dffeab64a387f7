"""How long a phase takes on given replicas, and how many episodes it should keep open.

Each episode waits for one call at a time, so the replicas form a closed network of queues. A phase lasts until the
busiest replica has done its steps in the largest batches that it can fill, and until its longest episode has ended.
More open episodes fill the batches, but push each other's conversations out of the caches.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from harness.experiment.traffic import Traffic
from harness.serving.hardware import Hardware
from harness.serving.placement.packing import Replica
from harness.serving.placement.sizing import Host
from harness.serving.placement.speed import Speed, loading_seconds, speed_of, steps_in
from harness.serving.placement.workload import Workload

MOST_OPEN_EPISODES = 4096
_FEWEST_OPEN_EPISODES = 16
_STEP_BETWEEN_TRIES = 1.3
_WORTH_CLOSING_EPISODES = 0.995
_USUAL_PRESSURE = 0.7
_HARMLESS_PRESSURE = 0.3  # a cache that is this full loses under 1% of the history
_MISS_STEEPNESS = 4
_KNEE = 3
_NEWTON_STEPS = 4


@dataclass(frozen=True)
class Forecast:
    """`seconds` includes `loading`. The phase waits most for the host `bottleneck`.

    `step_seconds` is how long a step of each host takes under load.
    """

    seconds: float
    loading: float
    open_episodes: int
    bottleneck: str | None
    step_seconds: dict[str, float]


@dataclass(slots=True)
class _Server:
    """One replica, which does the share `part` of its host's work.

    `pressure` is the share of its cache that one open episode takes, and `crowd` the share of those that it is serving.
    `sharers` numbers the servers that use any of its devices, itself among them.
    """

    host: str
    devices: Sequence[object]
    speed: Speed
    most_batch: float
    part: float
    pressure: float
    crowd: float = 0.0
    sharers: Collection[int] = ()


class Forecaster:
    def __init__(self, hosts: Mapping[str, Host], workload: Workload, hardware: Hardware) -> None:
        self.hosts, self.workload, self.hardware = hosts, workload, hardware
        self._cores = hardware.spare_cores * len(hardware.nodes)
        self._speeds: dict[tuple[str, int, float], Speed] = {}

    def conversations(self, replica: Replica) -> float:
        """How many conversations of the expected length the replica's cache holds. Infinite if that is not known."""
        host, traffic = self.hosts[replica.host], self.workload.traffic.get(replica.host)
        if not (traffic and host.deployment.task == "chat"):
            return math.inf
        cache = host.deployment.spec.cache_gb
        if cache is None and replica.gpus and self.hardware.memory:
            cache = host.cache_within(replica.share * self.hardware.memory, len(replica.gpus))
        each = host.conversation_gib(traffic.tokens / traffic.calls)
        return max(1.0, cache / each) if cache is not None and each else math.inf

    def speed(self, key: str, gpus: int, threads: float = 1) -> Speed:
        if (key, gpus, threads) not in self._speeds:
            traffic = self.workload.traffic[key]
            self._speeds[key, gpus, threads] = speed_of(self.hosts[key], traffic, self.hardware.gpu, gpus, threads)
        return self._speeds[key, gpus, threads]

    def __call__(self, replicas: Sequence[Replica], loaded: Collection[Replica] = ()) -> Forecast:
        """The replicas that are `loaded` already take no time to start."""
        loading = self._loading([replica for replica in replicas if replica not in loaded])
        if not (servers := self._servers(replicas)):
            return Forecast(loading, loading, MOST_OPEN_EPISODES, None, {})
        on_gpu = {replica.host for replica in replicas if replica.gpus}
        chains = [self._steps_in(chain, on_gpu) for chain in self.workload.chains]
        most = min(self.workload.episodes, MOST_OPEN_EPISODES)
        fewest = min(most, _FEWEST_OPEN_EPISODES)
        pressure = max(server.pressure for server in servers)
        best_open = max(fewest, min(most, _USUAL_PRESSURE / pressure)) if pressure else most
        best = self._under_load(servers, chains, best_open)
        for step, tolerance in ((_STEP_BETWEEN_TRIES, 1.0), (1 / _STEP_BETWEEN_TRIES, _WORTH_CLOSING_EPISODES)):
            start = best_open
            while (trying := max(fewest, min(most, best_open * step))) != best_open:
                if (found := self._under_load(servers, chains, trying))[0] > best[0] * tolerance:
                    break
                best, best_open = found, trying
            if best_open != start:
                break
        seconds, bottleneck, step_seconds = best
        # `_under_load` keeps the batches full until the longest episode ends, so it can favour fewer episodes even with
        # room in the caches. Real batches thin out instead, and a limit there would only add steps.
        limit = most if most * pressure <= _USUAL_PRESSURE else max(best_open, _HARMLESS_PRESSURE / pressure)
        open_episodes = MOST_OPEN_EPISODES if limit >= most else round(limit)
        return Forecast(loading + seconds, loading, open_episodes, bottleneck, step_seconds)

    def episode_seconds(self, chain: Mapping[str, Traffic], replicas: Sequence[Replica], forecast: Forecast) -> float:
        steps = self._steps_in(chain, {replica.host for replica in replicas if replica.gpus})
        return sum(count * forecast.step_seconds.get(key, 0) for key, count in steps.items())

    def _steps_in(self, chain: Mapping[str, Traffic], on_gpu: Collection[str]) -> dict[str, float]:
        return {key: steps_in(self.hosts[key], traffic, on_gpu=key in on_gpu) for key, traffic in chain.items()}

    def _loading(self, starting: Sequence[Replica]) -> float:
        """The seconds until all these replicas have loaded. Those that share a GPU start in turn."""
        ready: dict[object, float] = defaultdict(float)
        for replica in starting:
            devices = self._devices_of(replica)
            seconds = max(ready[each] for each in devices) + loading_seconds(
                self.hosts[replica.host], len(replica.gpus)
            )
            ready.update(dict.fromkeys(devices, seconds))
        return max(ready.values(), default=0.0)

    def _devices_of(self, replica: Replica) -> list[object]:
        if replica.gpus:
            return [(replica.node, gpu) for gpu in replica.gpus]
        # Without GPUs, the models of a node take turns on all its cores.
        is_local = self.hosts[replica.host].deployment.spec.is_local
        return [replica.node if is_local and not self.hardware.gpus else replica]

    def _servers(self, replicas: Sequence[Replica]) -> list[_Server]:
        by_host: dict[str, list[_Server]] = defaultdict(list)
        copies = Counter((replica.host, replica.node) for replica in replicas if not replica.gpus)
        for replica in (replica for replica in replicas if replica.host in self.workload.traffic):
            traffic, conversations = self.workload.traffic[replica.host], self.conversations(replica)
            cores = replica.threads or max(1, self.hardware.spare_cores / (copies[replica.host, replica.node] or 1))
            speed = self.speed(replica.host, len(replica.gpus), cores)
            batch = min(speed.most_batch, conversations)
            # A replica gets work in proportion to what it can do.
            rate = 1 / (speed.work + speed.steps * speed.step_seconds(min(batch, 1e4)) / batch or 1e-9)
            # Between two turns of one episode, every other open episode takes a turn too.
            pressure = traffic.calls / self.workload.turns / conversations * (speed.rework > 0)
            by_host[replica.host].append(_Server(replica.host, self._devices_of(replica), speed, batch, rate, pressure))
        for own in by_host.values():
            whole = sum(server.part for server in own)
            for server in own:
                server.part /= whole
                server.pressure *= server.part
                server.crowd = server.part * server.speed.steps * server.speed.step_seconds(1)
        servers = [server for own in by_host.values() for server in own]
        whole = sum(server.crowd for server in servers) or 1
        users: dict[object, list[int]] = defaultdict(list)
        for number, server in enumerate(servers):
            for device in server.devices:
                users[device].append(number)
        for server in servers:
            server.crowd /= whole
            server.sharers = sorted({number for device in server.devices for number in users[device]})
        return servers

    def _under_load(
        self, servers: Sequence[_Server], chains: Sequence[Mapping[str, float]], open_episodes: float
    ) -> tuple[float, str, dict[str, float]]:
        """The seconds, the bottleneck and each host's step time, with this many episodes open."""
        own_works, own_steps, least = [], [], 0.0
        for server in servers:
            speed, crowded = server.speed, (server.pressure * open_episodes) ** _MISS_STEEPNESS
            batch = max(1.0, min(server.most_batch, open_episodes * server.crowd))
            own = server.part * speed.work_seconds(batch, crowded / (1 + crowded))
            own_steps.append(step := speed.step_seconds(batch))
            least = max(least, own + server.part * speed.steps * step / batch)
            own_works.append(own)

        # A step also waits for a step of each neighbour that has calls. A split model needs all its GPUs at the same
        # moment, so it waits for the neighbours on every one.
        waits = [
            step * min(1.0, server.part * server.speed.steps * step / (least or 1))
            for server, step in zip(servers, own_steps, strict=True)
        ]
        steps = [
            step - wait + sum(waits[number] for number in server.sharers)
            for server, step, wait in zip(servers, own_steps, waits, strict=True)
        ]
        # The helpers on the CPU all draw on the same cores.
        on_cores = sum(server.part * server.speed.core_seconds for server in servers) / self._cores
        works = [
            max(on_cores * (server.speed.core_seconds > 0), sum(own_works[number] for number in server.sharers))
            for server in servers
        ]

        stepping = [server.part * server.speed.steps * step for server, step in zip(servers, steps, strict=True)]
        full = [w + seconds / server.most_batch for server, w, seconds in zip(servers, works, stepping, strict=True)]
        floor = max(works)
        filled = _time_for([seconds / open_episodes for seconds in stepping], works)
        # Calls arrive unevenly, so batches are full only when there are many more episodes than would fill them.
        crowded = floor + ((max(full) - floor) ** _KNEE + max(0.0, filled - floor) ** _KNEE) ** (1 / _KNEE)
        longest = max(
            _time_for([s.part * chain.get(s.host, 0) * step for s, step in zip(servers, steps, strict=True)], works)
            for chain in chains
        )
        # The two limits overlap in part: the long episodes start first, but batches thin out towards the end.
        seconds = floor + math.hypot(crowded - floor, max(0.0, longest - floor))

        step_seconds: dict[str, float] = defaultdict(float)
        waited: dict[str, float] = defaultdict(float)
        for server, step, w, own in zip(servers, steps, works, stepping, strict=True):
            slowed = 1 / max(0.02, 1 - w / (seconds or 1))
            step_seconds[server.host] += server.part * step * slowed
            waited[server.host] += own * slowed
        return seconds, max(waited, key=waited.__getitem__), step_seconds


def _time_for(stepping: Sequence[float], works: Sequence[float]) -> float:
    """The time T in which these seconds of steps are done, when each device has only T less its work for them."""
    pairs = [(seconds, work) for seconds, work in zip(stepping, works, strict=True) if seconds > 1e-9]
    time = max((seconds + work for seconds, work in pairs), default=0.0)
    for _ in range(_NEWTON_STEPS if len(pairs) > 1 else 0):
        used = slope = 0.0
        for seconds, work in pairs:
            used += (share := seconds / (time - work))
            slope += share / (time - work)
        time += used * (used - 1) / slope  # Newton's step for 1 / used = 1, which is nearly linear
    return time
