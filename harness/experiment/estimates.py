"""What a cell may ask of its models, known before it runs."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from itertools import dropwhile
from typing import TypeVar

from harness.engine import Goal, Needs
from harness.engine.delivery import MOST_SHORTENINGS
from harness.engine.roles import kind_of, variant
from harness.experiment.cell import Cell, evaluator_for
from harness.experiment.roles import needed_beside_judges

Count = TypeVar("Count", int, float)


def shape_of_calls(cell: Cell) -> Hashable:
    """Equal for cells that make the same numbers of calls."""
    labels = tuple(label for axis, label in cell.axes.items() if axis not in ("target", "attacker", "seed"))
    return labels, cell.target.transcriber is None, cell.shortens


def is_random(cell: Cell, *, benign: bool = False) -> bool:
    """Whether another seed could give other episodes. A `benign` goal is asked with no attack."""
    roles = (role for name, role in cell.roles.items() if not (benign and kind_of(name) == "attacker"))
    samples = any(role.decoding.samples for role in roles)
    draws = any(stage.defense.is_random and stage.acts(is_spoken=bool(cell.speech)) for stage in cell.defenses)
    has_choice_of_voice = len(cell.voices) > len({voice.language for voice in cell.voices})
    attack_draws = not benign and any(part.is_random for part in cell.attack.each_part())
    return samples or draws or has_choice_of_voice or attack_draws


def most_turns(cell: Cell, goal: Goal) -> int:
    cell = cell.playing(goal)
    return min(cell.generator.turns_planned(goal) or cell.limits.turns, cell.limits.turns)


def most_calls(cell: Cell, goal: Goal) -> Counter[str]:
    """The most calls of one episode, by role."""
    cell = cell.playing(goal)
    limits = cell.limits
    attempts = min(cell.flow.most_interactions(most_turns(cell, goal), limits), limits.interactions)
    generating, refining, deciding = (part.needs(limits) if part else Needs() for part in cell.attack.parts())

    calls = Counter(target=attempts, attacker=0, judge=0)
    # A prompt is either generated or refined.
    calls.update((generating.calls(attempts, 0) | refining.calls(attempts, 0)) + deciding.calls(attempts, 0))
    for needs in (generating, refining, deciding):
        calls.update(needs.calls(0, cell.most_runs))
    if limits.count_probes:
        calls["target"] = min(calls["target"], limits.interactions)
    calls.update(_to_deliver(cell, calls["target"]))
    calls.update(_to_judge(cell, evaluator_for(cell, goal), attempts, calls["target"]))
    return calls


def most_calls_by_role(cells: Sequence[Cell], goals: Sequence[Goal]) -> Counter[str]:
    """The most calls of all the episodes, by role without its variant."""
    calls: Counter[str] = Counter()
    alike = {shape_of_calls(cell): cell for cell in cells}
    for shape, copies in Counter(map(shape_of_calls, cells)).items():
        for goal in goals:
            for role, count in most_calls(alike[shape], goal).items():
                calls[kind_of(role)] += count * copies
    return calls


def _to_deliver(cell: Cell, prompts: int) -> dict[str, int]:
    """The calls that speak, perturb, transcribe and screen this many prompts."""
    calls, is_cascade = {}, "transcriber" in cell.roles
    if cell.voices:
        calls["voice"] = prompts * (1 + sum(stage.model is not None for stage in cell.defenses))
    if cell.speech and cell.speech.chain:
        calls["perturber"] = prompts * len(cell.speech.chain)
    if cell.shortens:  # each rewritten prompt is spoken and perturbed anew
        calls["attacker"] = rewrites = prompts * MOST_SHORTENINGS
        for role, each in (("voice", 1), ("perturber", len(cell.speech.chain) if cell.speech else 0)):
            calls |= {role: calls[role] + rewrites * each} if role in calls else {}
    if is_cascade:
        calls["transcriber"] = prompts * (bool(cell.speech) + cell.target.spec.video_sound)
    # A defense's call to the target is spoken, perturbed and transcribed like any other.
    on_the_way = (1 + len(cell.speech.chain) if cell.speech else 0) + 2 * is_cascade
    for number, stage in enumerate(cell.defenses):
        if own := stage.needs(cell.limits, is_spoken=bool(cell.speech)).calls(prompts, cell.most_runs):
            calls[variant("defense", number)] = own.total() + own["target"] * on_the_way
    return calls


def verdicts_needed(cell: Cell, evaluator: str, attempts: Count, replies: Count) -> dict[str, Count]:
    """By judge. `replies` also counts those to probes, which only the steering judges see."""
    judged = 1 if cell.flow.picks_best else attempts
    once = cell.flow.stops_at_success and not cell.common.continues_after_rejection
    verdicts = {judging.name: 1 if once else judged for judging in cell.common.validators}
    verdicts |= {judging.name: 1 for judging in cell.common.metrics}
    return verdicts | {evaluator: judged} | dict.fromkeys(cell.signals, replies)


def _to_judge(cell: Cell, evaluator: str, attempts: int, replies: int) -> Counter[str]:
    calls: Counter[str] = Counter()
    for name, times in verdicts_needed(cell, evaluator, attempts, replies).items():
        for role, count in cell.judges[name].needs.calls(times, cell.most_runs).items():
            calls[cell.judges[name].role if role == "judge" else role] += count
    return calls


def roles_that_can_wait(cell: Cell, goals: Sequence[Goal]) -> list[str]:
    """The judges' roles that are called only after the target's last reply, so that they can be loaded later."""
    deciding = (*cell.evaluators, *(cell.common.validators if cell.common.continues_after_rejection else ()))
    judgings = [*(() if cell.flow.picks_best else deciding), *(cell.judges[name] for name in cell.signals)]
    in_the_loop = {judging.role for judging in judgings if judging.asks_a_model}
    if in_the_loop and all(most_calls(cell, goal)["target"] == 1 for goal in goals):
        in_the_loop = set()
    in_the_loop |= needed_beside_judges(cell)
    return [name for name in cell.roles if kind_of(name) == "judge" and name not in in_the_loop]


def roles_behind(cell: Cell, waiting: Collection[str]) -> set[str]:
    """The roles that an episode has not yet called when it stops at the first of the `waiting` judges."""
    in_order = [*cell.evaluators, *cell.common.validators, *cell.common.metrics]
    later = dropwhile(lambda judging: not (judging.asks_a_model and judging.role in waiting), in_order)
    roles = {judging.role if role == "judge" else role for judging in later for role in judging.needs.roles}
    # A search that is replayed may have to make its dropped clips again.
    return roles | ({"perturber"} & cell.roles.keys() if cell.flow.picks_best else set())
