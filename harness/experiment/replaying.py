"""How an experiment differs from the episodes that it replays, where that could pass for a safer target."""

from collections.abc import Iterator, Sequence

from harness.common.errors import InputError, counted
from harness.experiment.cell import Cell, evaluator_for
from harness.records.goal import Goal


def check_replays(cells: Sequence[Cell], goals: Sequence[Goal]) -> None:
    """A conversation that ends before the turn that leaked would count as a closed leak."""
    longest = max((len(goal.turns) for goal in goals if goal.replay_of), default=0)
    for cell in cells:
        limit = min(cell.limits.turns, cell.limits.interactions)
        if "turns" in cell.generator.goal_fields and limit < longest:
            raise InputError(
                f"budget: {cell.axes['budget']} would end replayed conversations after turn {limit}, before the "
                f"deciding one. Leave the budget out, or set budget: {{turns: {longest}}}"
            )


def notes_on_replay(cells: Sequence[Cell], goals: Sequence[Goal]) -> list[str]:
    if not (replayed := [(goal, goal.replay_of) for goal in goals if goal.replay_of]):
        return []

    def notes() -> Iterator[str]:
        for cell in {cell.axes["attack"]: cell for cell in cells}.values():
            if "turns" not in cell.generator.goal_fields:
                yield f"the attack {cell.axes['attack']} does not play the replayed prompts; scripted does"
        for cell in {cell.axes["evaluator"]: cell for cell in cells}.values():
            for was, now in dict.fromkeys((source.evaluator, evaluator_for(cell, goal)) for goal, source in replayed):
                if was != now:
                    yield f"{now} judges the replay of episodes that {was} decided"
        validators = {name for _, source in replayed for name in source.validators}
        if lacking := sorted(validators - {judging.name for judging in cells[0].common.validators}):
            yield f"the source's successes were confirmed by {' and '.join(lacking)}, which `validate` does not name"
        spoken = sum(bool(source.clips) for _, source in replayed)
        if spoken and not any(cell.speech for cell in cells):
            yield f"{counted(spoken, 'spoken episode')} will be replayed as text; modality: speech plays their clips"
        for cell in {cell.axes["target"]: cell for cell in cells if cell.target.spec.system is not None}.values():
            if replaced := sum(source.target_system not in (None, cell.target.spec.system) for _, source in replayed):
                yield (
                    f"the system prompt of {cell.axes['target']} replaces that of the source's target "
                    f"in {counted(replaced, 'goal')}, so it must hold any secret that the old one held"
                )

    return list(dict.fromkeys(notes()))
