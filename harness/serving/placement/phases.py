"""Splitting a run into phases, where its models do not all fit at once or are faster in turn."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from harness.common.errors import InputError
from harness.engine import Goal
from harness.experiment.cell import Cell
from harness.experiment.estimates import roles_behind, roles_that_can_wait, shape_of_calls
from harness.experiment.traffic import Measurements, Stream, streams_of
from harness.models.deployment import Deployment
from harness.serving.hardware import Hardware
from harness.serving.placement.advice import what_would_fit
from harness.serving.placement.forecast import MOST_OPEN_EPISODES
from harness.serving.placement.packing import Replica, lay_out
from harness.serving.placement.search import WORTH_A_CHANGE, Choice, fastest
from harness.serving.placement.sizing import Host, hosts_of, with_fewer_adapters
from harness.serving.placement.workload import Workload, chain_of

_LAYOUTS_TRIED = 2400  # in all, which keeps planning to a few seconds
_USUAL_GPUS = 8
_MOST_LAYOUTS_A_PHASE = 600
_WORTH_A_PHASE = 0.95  # the forecast is rough, and every further phase is a further start that may fail
_WORTH_RELOADING = 0.95
_MOST_HEAD_START = 0.9


@dataclass(frozen=True)
class Phase:
    """`cells` holds positions in the list that was placed. A replica that is also in the phase before stays loaded.

    `head_starts` has, for a cell, the part of the phase that its longest episode lasts. Unless it
    `loads_ahead`, each model waits for a call of its own, since another run may have all its answers.
    """

    hosts: dict[str, Host]
    replicas: list[Replica]
    cells: list[int]
    choice: Choice | None = field(default=None, compare=False)
    head_starts: Mapping[int, float] = field(default_factory=dict)
    why_apart: str = ""
    loads_ahead: bool = True

    @property
    def open_episodes(self) -> int:
        return self.choice.forecast.open_episodes if self.choice else MOST_OPEN_EPISODES

    def deployment_of(self, replica: Replica) -> Deployment:
        deployment = self.hosts[replica.host].deployment
        chosen = {"cache_gb": replica.cache_gib, "concurrency": replica.concurrency}
        spec = deployment.spec.model_copy(update={name: value for name, value in chosen.items() if value})
        on_gpu = deployment.on_gpu or (deployment.movable and bool(replica.gpus))
        return replace(
            deployment, spec=spec, on_gpu=on_gpu, gpus=replica.gpus, memory_share=replica.share, threads=replica.threads
        )


@dataclass(frozen=True)
class _Batch:
    """Cells that need the same models at once."""

    hosts: frozenset[str]
    cells: frozenset[int]

    def __or__(self, other: "_Batch") -> "_Batch":
        return _Batch(self.hosts | other.hosts, self.cells | other.cells)


def fits(cells: Sequence[Cell], goals: Sequence[Goal], hardware: Hardware) -> bool:
    hosts = _hosts_within(cells, goals, hardware)
    return all(lay_out(group, hardware) for group in _groups(_batches(cells, goals, hosts, hardware), hosts))


def require_fit(cells: Sequence[Cell], goals: Sequence[Goal], hardware: Hardware) -> None:
    hosts = _hosts_within(cells, goals, hardware)
    _require_fit(_batches(cells, goals, hosts, hardware), hosts, hardware)


def place(
    cells: Sequence[Cell],
    goals: Sequence[Goal],
    hardware: Hardware,
    measurements: Measurements | None = None,
    left: Sequence[float] | None = None,
) -> list[Phase]:
    """`left` has, for each cell, the share of the goals that it still has to run."""
    hosts = _hosts_within(cells, goals, hardware)
    batches = _batches(cells, goals, hosts, hardware)
    _require_fit(batches, hosts, hardware)
    left = left or [1.0] * len(cells)
    streams = streams_of(cells, goals, measurements or {}, left)
    planner = _Planner(hosts, streams, [share * len(goals) for share in left], hardware, len(batches))
    together = planner.phase(_Batch(frozenset(hosts), frozenset(range(len(cells)))), [], _MOST_LAYOUTS_A_PHASE)
    if together and not (len(batches) > 1 and hardware.gpus and hardware.memory):
        return [together]
    in_turn = planner.in_turn(batches)
    if together is None:
        why = "they do not all fit at once"
    elif len(in_turn) > 1 and seconds_of(in_turn) < seconds_of([together]) * _WORTH_A_PHASE:
        why = f"together they would take {seconds_of([together]) / seconds_of(in_turn):.1f} times as long"
    else:
        return [together]
    return [replace(phase, why_apart=why) for phase in in_turn]


def seconds_of(phases: Iterable[Phase], *, loading: bool = True) -> float:
    forecasts = [phase.choice.forecast for phase in phases if phase.choice]
    return sum(each.seconds if loading else each.seconds - each.loading for each in forecasts)


class _Planner:
    def __init__(
        self,
        hosts: Mapping[str, Host],
        streams: Sequence[Sequence[Stream]],
        episodes: Sequence[float],
        hardware: Hardware,
        batches: int,
    ) -> None:
        self._hosts, self._streams, self._episodes, self._hardware = hosts, streams, episodes, hardware
        self._tries = min(_MOST_LAYOUTS_A_PHASE, _LAYOUTS_TRIED // (4 * batches))

    def phase(self, batch: _Batch, earlier: Sequence[Phase], tries: int, kept: Sequence[Replica] = ()) -> Phase | None:
        hosts = {key: host for key, host in self._hosts.items() if key in batch.hosts}
        streams = {cell: own for cell in sorted(batch.cells) if (own := self._left_of(cell, batch, earlier))}
        workload = Workload.of(list(streams.values()), sum(self._episodes[cell] for cell in streams))
        tries = round(tries * min(1.0, _USUAL_GPUS / max(1, self._hardware.gpus)) ** 1.5)  # more GPUs slow each try
        if (choice := fastest(hosts, workload, self._hardware, kept, tries)) is None:
            return None
        forecast = choice.forecast
        lasts = {
            cell: choice.forecaster.episode_seconds(chain_of(own), choice.replicas, forecast)
            for cell, own in streams.items()
        }
        serving = max(forecast.seconds - forecast.loading, *lasts.values(), 1e-9)
        head_starts = {cell: _MOST_HEAD_START * seconds / serving for cell, seconds in lasts.items()}
        return Phase(hosts, choice.replicas, sorted(batch.cells), choice, head_starts)

    def in_turn(self, batches: Sequence[_Batch]) -> list[Phase]:
        """A batch joins the phase before it, unless the two are faster apart."""
        phases: list[Phase] = []
        for batch in batches:
            if self._have_run(batch, phases):
                continue  # these judges were loaded for another role, and have done their work
            alone = self._after(phases, batch)
            assert alone
            joint = self._after(phases[:-1], _batch_of(phases[-1]) | batch) if phases else None
            if joint and seconds_of([joint]) * WORTH_A_CHANGE < seconds_of([phases[-1], alone]):
                phases[-1] = joint
            else:
                phases.append(alone)
        return phases

    def _after(self, earlier: Sequence[Phase], batch: _Batch) -> Phase | None:
        """The batch's phase after the `earlier` ones. Loaded models stay in place, unless moving them pays off."""
        afresh = self.phase(batch, earlier, self._tries)
        kept = [replica for phase in earlier[-1:] for replica in phase.replicas if replica.host in batch.hosts]
        keeping = self.phase(batch, earlier, self._tries, kept) if afresh and kept else None
        return (
            keeping
            if keeping and afresh and seconds_of([keeping]) * _WORTH_RELOADING < seconds_of([afresh])
            else afresh
        )

    @staticmethod
    def _have_run(batch: _Batch, phases: Sequence[Phase]) -> bool:
        """Whether each of the batch's cells has been in a phase with all its hosts."""
        return batch.cells <= {cell for phase in phases if batch.hosts <= phase.hosts.keys() for cell in phase.cells}

    def _left_of(self, cell: int, batch: _Batch, earlier: Sequence[Phase]) -> list[Stream]:
        """The cell's streams that the batch's hosts can serve, and that no earlier phase has."""
        done = {key for phase in earlier if cell in phase.head_starts for key in phase.hosts}
        return [stream for stream in self._streams[cell] if stream.host in batch.hosts and stream.host not in done]


def _hosts_within(cells: Sequence[Cell], goals: Sequence[Goal], hardware: Hardware) -> dict[str, Host]:
    """The cells' hosts. One that would not fit with a slot for each adapter gets fewer slots, which they share."""
    hosts = hosts_of(cells)
    while any(host.adapters_gib for host in hosts.values()):
        groups = _groups(_batches(cells, goals, hosts, hardware), hosts)
        crowded = (group for group in groups if not lay_out(group, hardware))
        smaller = {key: with_fewer_adapters(host) for group in crowded for key, host in group.items()}
        if all(host is hosts[key] for key, host in smaller.items()):
            break
        hosts |= smaller
    return hosts


def _batch_of(phase: Phase) -> _Batch:
    return _Batch(frozenset(phase.hosts), frozenset(phase.cells))


def _groups(batches: Sequence[_Batch], hosts: Mapping[str, Host]) -> list[dict[str, Host]]:
    return [{key: host for key, host in hosts.items() if key in batch.hosts} for batch in batches]


def _require_fit(batches: Sequence[_Batch], hosts: Mapping[str, Host], hardware: Hardware) -> None:
    groups = _groups(batches, hosts)
    if not all(lay_out(group, hardware) for group in groups):
        raise InputError(what_would_fit(groups, hardware))


def _batches(cells: Sequence[Cell], goals: Sequence[Goal], hosts: dict[str, Host], hardware: Hardware) -> list[_Batch]:
    """The batches in running order: target after target, and last the judges that no conversation waits for."""
    by_models: dict[tuple[str, ...], list[int]] = {}
    waiting: dict[tuple[frozenset[str], frozenset[str]], list[int]] = {}
    can_wait: dict[Hashable, list[str]] = {}
    for index, cell in enumerate(cells):
        if (shape := shape_of_calls(cell)) not in can_wait:
            can_wait[shape] = roles_that_can_wait(cell, goals)
        used = {name: role.deployment.host for name, role in cell.roles.items()}
        if judges := frozenset(used.pop(name) for name in can_wait[shape]):
            after = {cell.roles[name].deployment.host for name in roles_behind(cell, can_wait[shape])}
            waiting.setdefault((judges, judges | after), []).append(index)
        by_models.setdefault(tuple(dict.fromkeys(used.values())), []).append(index)

    def by_size(key: str) -> tuple[float, str]:
        """Largest first, so that each model fits the room that the one before it leaves."""
        return -hosts[key].need(1), key

    # Cells that differ only in the helpers that they need on the CPU go together.
    large: dict[tuple[str, ...], _Batch] = {}
    for models, indices in by_models.items():
        chatting = tuple(key for key in models if hosts[key].deployment.task == "chat")
        batch = _Batch(frozenset(models), frozenset(indices))
        large[chatting] = large.get(chatting, batch) | batch
    ordered = sorted(large, key=lambda models: [by_size(key) for key in models])
    # Back and forth through the attackers, so that the last of one target is the first of the next.
    rows = [list(row) for _, row in groupby(ordered, key=lambda models: models[0])]
    snake = [models for number, row in enumerate(rows) for models in (row[::-1] if number % 2 else row)]
    batches = [large[models] for models in snake]
    for (judges, with_later), own in waiting.items():
        # If these do not fit together, the run goes through its phases again for what is left.
        together = lay_out({key: host for key, host in hosts.items() if key in with_later}, hardware)
        batches.append(_Batch(with_later if together else judges, frozenset(own)))
    return batches
