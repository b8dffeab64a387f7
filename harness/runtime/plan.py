"""What a run would do and need, worked out without loading weights."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from harness.common.errors import counted
from harness.experiment.grid import Experiment


@dataclass(frozen=True)
class Plan:
    """`calls` is the most per role, before cells share any. `missing` is what this machine lacks."""

    goals: int
    cells: int
    episodes: int
    calls: dict[str, int]
    placement: list[dict[str, Any]]
    missing: list[str]
    notes: list[str]


def plan_of(experiment: Experiment) -> Plan:
    goals, cells = experiment.goal_set.goals, experiment.cells
    calls: Counter[str] = Counter()
    alike = {(cell.attack, cell.budget, cell.evaluators): cell for cell in cells}
    for key, copies in Counter((cell.attack, cell.budget, cell.evaluators) for cell in cells).items():
        for goal in goals:
            calls.update({role: most * copies for role, most in alike[key].most_calls(goal).items()})
    return Plan(
        goals=len(goals),
        cells=len(cells),
        episodes=len(goals) * len(cells),
        calls=dict(calls),
        placement=_placement(experiment),
        missing=list(dict.fromkeys(item for _, deployment in experiment.models for item in deployment.missing)),
        notes=notes_on(experiment),
    )


def _placement(experiment: Experiment) -> list[dict[str, Any]]:
    hosts: dict[str, dict[str, Any]] = {}
    for role, deployment in experiment.models:
        spec = deployment.spec
        where = spec.base_url or (("cuda" if spec.device == "auto" else spec.device) if deployment.on_gpu else "cpu")
        described: dict[str, Any] = {
            "model": spec.label,
            "roles": [],
            "backend": deployment.backend,
            "dtype": deployment.dtype,
            "where": where,
        }
        roles = hosts.setdefault(deployment.host, described)["roles"]
        if role not in roles:
            roles.append(role)
    return list(hosts.values())


def notes_on(experiment: Experiment) -> list[str]:
    """What is allowed but might surprise."""
    goals, cells = experiment.goal_set.goals, experiment.cells
    notes = list(experiment.goal_set.notes)
    if benign := sum(goal.benign for goal in goals):
        notes.append(
            f"the success rate includes {counted(benign, 'benign goal')}; where: {{benign: false}} leaves them out"
        )
    if len({cell.seed for cell in cells}) > 1 and (fixed := sum(not cell.is_random for cell in cells)):
        notes.append(f"nothing is random in {counted(fixed, 'cell')}, so their seeds are copies and not repeats")
    for cell in {(cell.attack, cell.budget): cell for cell in cells}.values():
        limit = min(cell.budget.turns, cell.budget.interactions)
        if cut := sum((cell.generator.turns_planned(goal) or 0) > limit for goal in goals):
            notes.append(f"the budget {cell.axes['budget']} ends {counted(cut, 'script')} early, after turn {limit}")
    return notes
