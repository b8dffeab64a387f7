"""Where a replay's goals come from: the stored episode behind each, and how those episodes were chosen."""

from typing import Any

from pydantic import BaseModel, Field

from harness.common.settings import Settings
from harness.records.episode import Outcome


class SourceEpisode(Settings):
    """The episode that a goal replays. It has no path and no label, since those may change under a running replay.

    `origin` is the id of the goal in its file, which differs from `goal_id` when a replay is replayed.
    `target_system` is the system prompt that the episode's target had, beside the goal's own.
    `clips` describes the clip of each turn as the attack made it. It is empty if the turns were typed.
    """

    cell: str
    goal_id: str
    origin: str
    outcome: Outcome
    evaluator: str
    validators: tuple[str, ...] = ()
    target_system: str | None = None
    clips: tuple[dict[str, Any], ...] = ()


class SourceRun(BaseModel, frozen=True, defer_build=True):
    """`chosen` of the `episodes` that match `where` had one of the `outcomes`, and `unfinished` had not ended."""

    run: str
    outcomes: list[Outcome]
    where: dict[str, list[str]] = Field(default_factory=dict)
    chosen: int
    episodes: int
    unfinished: int


def clip_key(turn: int) -> str:
    """The name of a replayed turn's clip among its goal's media."""
    return f"turn {turn}"
