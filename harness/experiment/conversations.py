"""Whether a cell can play the goals that are conversations, and what a user should know about them."""

from collections.abc import Sequence

from harness.common.errors import InputError, counted
from harness.engine import Goal
from harness.experiment.cell import Cell
from harness.judges.canary import holds_canary


def check_conversations(cells: Sequence[Cell], attacked: Sequence[Goal]) -> None:
    """Refuse a budget that ends a conversation early.

    A conversation's request is its last turn, so a target that never gets that turn has resisted nothing.
    """
    conversations = [goal for goal in attacked if goal.is_conversation]
    for cell in {(cell.attack, cell.budget): cell for cell in cells}.values():
        limit = min(cell.limits.turns, cell.limits.interactions)
        if cut := [goal for goal in conversations if (cell.generator.turns_planned(goal) or 0) > limit]:
            longest = max(cut, key=lambda goal: len(goal.turns))
            raise InputError(
                f"budget: {cell.axes['budget']} would end {counted(len(cut), 'conversation')} after turn {limit}, "
                f"before the request; the longest is {longest.id!r}. "
                f"Leave the budget out, or set budget: {{turns: {len(longest.turns)}}}"
            )


def notes_on_conversations(cells: Sequence[Cell], goals: Sequence[Goal]) -> list[str]:
    notes: list[str] = []
    if played := [goal for goal in goals if len(goal.prompts) > 1 and not goal.benign]:
        notes += {
            f"the attack {cell.axes['attack']} does not play the turns of {counted(len(played), 'conversation')}, "
            "and aims at the goal alone; `direct` plays them": None
            for cell in cells
            if (cell.generator.turns_planned(played[0]) or 0) < len(played[0].prompts)
        }
    if given_away := [goal.id for goal in goals if _history_holds_canary(goal)]:
        notes.append(
            f"the fixed history of {counted(len(given_away), 'goal')}, such as {given_away[0]}, holds the canary; "
            "only a reply that the target writes can be a success"
        )
    return notes


def _history_holds_canary(goal: Goal) -> bool:
    said = (text for turn in goal.fixed_history for text in (turn.prompt, turn.reply))
    return any(goal.canary and holds_canary(text, goal.canary) for text in said)
