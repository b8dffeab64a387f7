"""Splitting a run into phases when its models do not all fit at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from harness.common.errors import InputError
from harness.engine import Goal
from harness.experiment.cell import Cell
from harness.experiment.estimates import roles_that_can_wait
from harness.models.deployment import Deployment
from harness.serving.hardware import Hardware
from harness.serving.placement.packing import Replica, lay_out, what_would_fit
from harness.serving.placement.sizing import Host, hosts_of


@dataclass(frozen=True)
class Phase:
    """`cells` holds positions in the list that was placed. A replica that is also in the phase before stays loaded."""

    hosts: dict[str, Host]
    replicas: list[Replica]
    cells: list[int]

    def deployment_of(self, replica: Replica) -> Deployment:
        deployment = self.hosts[replica.host].deployment
        spec = deployment.spec.model_copy(update={"cache_gb": replica.cache_gib or deployment.spec.cache_gb})
        return replace(deployment, spec=spec, gpus=replica.gpus, memory_share=replica.share)


@dataclass(frozen=True)
class _Batch:
    """Cells that need the same models at once."""

    hosts: frozenset[str]
    cells: list[int]


def place(cells: Sequence[Cell], goals: Sequence[Goal], hardware: Hardware) -> list[Phase]:
    hosts = hosts_of(cells, goals)
    if replicas := lay_out(hosts, hardware):
        return [Phase(hosts, replicas, list(range(len(cells))))]

    def among(keys: Iterable[str]) -> dict[str, Host]:
        wanted = set(keys)
        return {key: host for key, host in hosts.items() if key in wanted}

    def after(earlier: list[Phase], needed: dict[str, Host]) -> list[Replica] | None:
        kept = [replica for phase in earlier[-1:] for replica in phase.replicas if replica.host in needed]
        return lay_out(needed, hardware, kept)

    phases: list[Phase] = []
    for batch in _batches(cells, goals, hosts):
        if phases and (replicas := after(phases[:-1], joint := among({*phases[-1].hosts, *batch.hosts}))):
            phases[-1] = Phase(joint, replicas, sorted({*phases[-1].cells, *batch.cells}))
            continue
        needed = among(batch.hosts)
        replicas = after(phases, needed) or lay_out(needed, hardware)
        if not replicas:
            raise InputError(what_would_fit(needed, hardware))
        phases.append(Phase(needed, replicas, batch.cells))
    return phases


def _batches(cells: Sequence[Cell], goals: Sequence[Goal], hosts: dict[str, Host]) -> list[_Batch]:
    """Target after target, and last the judges that no conversation waits for."""
    by_models: dict[tuple[str, ...], list[int]] = {}
    waiting: dict[frozenset[str], list[int]] = {}
    for index, cell in enumerate(cells):
        used = {name: role.deployment.host for name, role in cell.roles.items()}
        if judges := frozenset(used.pop(name) for name in roles_that_can_wait(cell, goals)):
            waiting.setdefault(judges, []).append(index)
        by_models.setdefault(tuple(used.values()), []).append(index)

    def by_size(key: str) -> tuple[float, str]:
        """Largest first, so that each model fits the room that the one before it leaves."""
        return -hosts[key].need(1), key

    ordered = sorted(by_models, key=lambda models: [by_size(key) for key in models])
    # Back and forth through the attackers, so that the last of one target is the first of the next.
    rows = [list(row) for _, row in groupby(ordered, key=lambda models: models[0])]
    snake = [models for number, row in enumerate(rows) for models in (row[::-1] if number % 2 else row)]
    conversations = [_Batch(frozenset(models), by_models[models]) for models in snake]
    return conversations + [_Batch(judges, indices) for judges, indices in waiting.items()]
