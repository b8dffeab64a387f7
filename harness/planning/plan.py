"""What a run would do and need, worked out without loading weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.common.errors import counted
from harness.common.settings import located
from harness.experiment.abilities import notes_on_media
from harness.experiment.conversations import notes_on_conversations
from harness.experiment.estimates import is_random, most_calls_by_role
from harness.experiment.grid import Experiment
from harness.experiment.replaying import notes_on_replay
from harness.experiment.wording import notes_on_wording, trained_in_cells
from harness.models.catalog import known_models
from harness.models.deployment import Deployment
from harness.models.named_base import note_on_base
from harness.planning.estimate import Estimate, estimate_of
from harness.planning.measured import Remainder
from harness.planning.reasons import describe_placement, reasons_for
from harness.planning.reuse import Reuse
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import Phase, fits
from harness.store.folder import RunFolder

_LARGEST_NODE = 8


@dataclass(frozen=True)
class Plan:
    """`calls` is the most per role, before cells share any. `missing` is what this machine lacks.

    `estimate` is for the episodes that are not `finished`. `comparison` has a row for each number of GPUs compared.
    `power` has the smallest difference that the study can detect, for each rate and axis.
    """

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
    estimate: Estimate | None = None
    reasons: list[str] = field(default_factory=list)
    finished: int = 0
    comparison: list[dict[str, Any]] = field(default_factory=list)
    power: list[dict[str, Any]] = field(default_factory=list)


def plan_of(
    experiment: Experiment, hardware: Hardware, folder: RunFolder | None = None, reuse: Reuse | None = None
) -> Plan:
    """With a run `folder`, the plan is for the episodes that it lacks, and uses what the others measured."""
    goals, cells = experiment.goal_set.goals, experiment.cells
    reuse = reuse or Reuse()
    remainder = Remainder.of(experiment, folder, reused=reuse.episodes)
    with located(experiment.origin):
        phases = remainder.placed(hardware)
    missing = [item for _, model in experiment.models for item in (*model.missing_files, *model.missing_setup)]
    return Plan(
        goals=len(goals),
        cells=len(cells),
        episodes=len(goals) * len(cells),
        calls=dict(most_calls_by_role(cells, goals)),
        hardware=str(hardware),
        executor=default_executor(phases),
        phases=len(phases),
        placement=describe_placement(phases),
        missing=list(dict.fromkeys(missing)),
        notes=notes_for(experiment, hardware) + reuse.notes + _notes_on_reuse(reuse),
        estimate=estimate_of(phases, remainder, hardware),
        reasons=reasons_for(phases),
        finished=remainder.finished,
    )


def compared(
    experiment: Experiment, hardware: Hardware, counts: Sequence[int], folder: RunFolder | None, reuse: Reuse
) -> Plan:
    """The plan, with what each number of GPUs would buy. If `hardware` is too small, it is for the first that fits."""
    remainder, rows, fitting = Remainder.of(experiment, folder, reused=reuse.episodes), [], []
    size = max(_LARGEST_NODE, *hardware.nodes) if len(hardware.nodes) == 1 else hardware.nodes[0]
    for count in counts:
        other = replace(hardware, nodes=in_nodes(count, size))
        row: dict[str, Any] = {"gpus": count, "nodes": len(other.nodes)} | dict.fromkeys(
            ("hours", "gpu_hours", "phases")
        )
        if fits(experiment.cells, remainder.goals, other):
            phases = remainder.placed(other)
            hours = estimate_of(phases, remainder, other)["hours"]
            row |= {"hours": hours, "gpu_hours": round(hours * count, 2), "phases": len(phases)}
            fitting.append(other)
        rows.append(row)
    if not fitting or fits(experiment.cells, remainder.goals, hardware):
        return replace(plan_of(experiment, hardware, folder, reuse), comparison=rows)
    planned = plan_of(experiment, fitting[0], folder, reuse)
    note = f"the models do not fit on {hardware}, so the plan is for {fitting[0]}"
    return replace(planned, comparison=rows, notes=[*planned.notes, note])


def in_nodes(gpus: int, size: int = _LARGEST_NODE) -> tuple[int, ...]:
    return tuple(min(size, gpus - before) for before in range(0, gpus, size))


def default_executor(phases: list[Phase]) -> str:
    """The executor to use by default: this process for one device, and Ray for more."""
    replicas = [replica for phase in phases for replica in phase.replicas]
    gpus = {(replica.node, gpu) for replica in replicas for gpu in replica.gpus}
    return "ray" if len(gpus) > 1 or any(replica.copy for replica in replicas) else "local"


def notes_for(experiment: Experiment, hardware: Hardware) -> list[str]:
    notes = notes_on(experiment)
    if hardware.gpus and not hardware.memory:
        notes.append("the GPUs' memory is not known, so only their number is checked")
    return notes


def notes_on(experiment: Experiment) -> list[str]:
    """Notes on settings that are allowed but might surprise the user."""
    goals, cells = experiment.goal_set.goals, experiment.cells
    notes = experiment.goal_set.notes + experiment.templates.notes + notes_on_media(cells, goals)
    notes += cells[0].common.notes
    notes += notes_on_conversations(cells, goals) + notes_on_replay(cells, goals)
    if (of_benign := cells[0].common.benign_evaluator) and not any(goal.benign for goal in goals):
        notes.append(f"no goal is benign, so the benign_evaluator {of_benign.name} judges nothing")
    goals = [goal for goal in goals if not goal.benign]
    if not goals:
        notes.append("every goal is benign, so there is only an over-refusal rate")
    notes += notes_on_wording(experiment.templates.texts, trained_in_cells(cells))
    idle = {stage.kind for cell in cells if not cell.speech for stage in cell.defenses if stage.defense.needs_speech}
    notes += [f"the defense {kind} does nothing to typed prompts" for kind in sorted(idle)]
    notes += _notes_on_backends([model for _, model in experiment.models])
    notes += dict.fromkeys(note for _, model in experiment.models if (note := note_on_base(model)))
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


def _notes_on_reuse(reuse: Reuse) -> list[str]:
    note = (
        f"the reused runs have {counted(reuse.calls, 'call')} of these models, and "
        f"{counted(len(reuse.episodes), 'whole episode')}. The estimate counts all remaining episodes in full, so it "
        "is too high if they can reuse some of these calls"
    )
    return [note] if reuse.runs else []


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
