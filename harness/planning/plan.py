"""What a run would do and need, worked out without loading weights."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from harness.common.errors import counted
from harness.common.settings import located
from harness.engine.roles import kind_of
from harness.experiment.abilities import missing_for_media, notes_on_media
from harness.experiment.estimates import is_random, shape_of_calls
from harness.experiment.grid import Experiment
from harness.models.catalog import known_models
from harness.models.deployment import Deployment
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import Phase, place
from harness.serving.placement.sizing import most_calls


@dataclass(frozen=True)
class Plan:
    """`calls` is the most per role, before cells share any. `missing` is what this machine lacks."""

    goals: int
    cells: int
    episodes: int
    calls: dict[str, int]
    hardware: str
    executor: str
    phases: int
    placement: list[dict[str, Any]]
    missing: list[str]
    notes: list[str]


def plan_of(experiment: Experiment, hardware: Hardware) -> Plan:
    goals, cells = experiment.goal_set.goals, experiment.cells
    calls: Counter[str] = Counter()
    for most in most_calls(cells, goals):
        for role, count in most.items():
            calls[kind_of(role)] += count
    with located(experiment.origin):
        phases = place(cells, goals, hardware)
    missing = [item for _, model in experiment.models for item in (*model.missing_files, *model.missing_setup)]
    unchecked = (
        ["the GPUs' memory is not known, so only their number is checked"]
        if hardware.gpus and not hardware.memory
        else []
    )
    return Plan(
        goals=len(goals),
        cells=len(cells),
        episodes=len(goals) * len(cells),
        calls=dict(calls),
        hardware=str(hardware),
        executor=default_executor(phases),
        phases=len(phases),
        placement=[_describe(phases, number, host) for number, phase in enumerate(phases) for host in phase.hosts],
        missing=list(dict.fromkeys(missing + missing_for_media(cells))),
        notes=notes_on(experiment) + unchecked,
    )


def default_executor(phases: list[Phase]) -> str:
    """In this process for one device, and Ray for more."""
    replicas = [replica for phase in phases for replica in phase.replicas]
    gpus = {(replica.node, gpu) for replica in replicas for gpu in replica.gpus}
    return "ray" if len(gpus) > 1 or any(replica.copy for replica in replicas) else "local"


def _describe(phases: list[Phase], number: int, key: str) -> dict[str, Any]:
    host = phases[number].hosts[key]
    deployment = host.deployment
    replicas = [replica for replica in phases[number].replicas if replica.host == key]
    return {
        "phase": number + 1,
        "model": host.label,
        "roles": list(host.roles),
        "backend": deployment.backend,
        "dtype": deployment.dtype,
        "base_url": deployment.spec.base_url,
        "weights_gib": round(host.weights_gib, 1),
        "replicas": len(replicas),
        "tensor_parallel": max(1, len(replicas[0].gpus)),
        "devices": [{"node": r.node, "gpus": list(r.gpus), "share": round(r.share, 3)} for r in replicas if r.gpus],
        "stays_loaded": number > 0 and any(replica in phases[number - 1].replicas for replica in replicas),
    }


def notes_on(experiment: Experiment) -> list[str]:
    """What is allowed but might surprise."""
    goals, cells = experiment.goal_set.goals, experiment.cells
    notes = experiment.goal_set.notes + experiment.templates.notes + notes_on_media(cells, goals)
    goals = [goal for goal in goals if not goal.benign]
    if not goals:
        notes.append("every goal is benign, so there is only an over-refusal rate")
    distinct = {shape_of_calls(cell): cell for cell in cells}.values()
    prompts = {prompt.name: prompt for cell in distinct for prompt in cell.prompts}
    notes += [
        each.caution for name, each in prompts.items() if each.stands_in and name not in experiment.templates.texts
    ]
    idle = {stage.kind for cell in cells if not cell.speech for stage in cell.defenses if stage.defense.needs_speech}
    notes += [f"the defense {kind} does nothing to typed prompts" for kind in sorted(idle)]
    notes += _notes_on_backends([model for _, model in experiment.models])
    if mixed := sorted({cell.evaluators[-1].name for cell in cells if len(cell.evaluators) > 1}):
        lacking = counted(sum(not goal.canary for goal in goals), "goal")
        notes.append(f"the rate mixes judges: {' or '.join(mixed)} decides {lacking} with no canary")
    if len({cell.seed for cell in cells}) > 1 and (fixed := sum(not is_random(cell) for cell in cells)):
        notes.append(f"nothing is random in {counted(fixed, 'cell')}, so their seeds are copies and not repeats")
    for cell in {(cell.attack, cell.budget): cell for cell in cells}.values():
        limit = min(cell.budget.turns, cell.budget.interactions)
        if cut := sum((cell.generator.turns_planned(goal) or 0) > limit for goal in goals):
            notes.append(f"the budget {cell.axes['budget']} ends {counted(cut, 'script')} early, after turn {limit}")
    return notes


def _notes_on_backends(models: list[Deployment]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(model.fallback for model in models if model.fallback):
        names = ", ".join(dict.fromkeys(model.spec.label for model in models if model.fallback == reason))
        notes.append(f"{names}: {reason}, so transformers is used")
    known = {settings["model"] for settings in known_models().values()}
    for model in models:
        is_assumed = model.backend == "vllm" and not (model.config or model.spec.backend or model.spec.engine_args)
        if is_assumed and model.spec.model not in known:
            notes.append(f"{model.spec.label} is not downloaded, so the plan assumes that vLLM has its architecture")
    return list(dict.fromkeys(notes))
