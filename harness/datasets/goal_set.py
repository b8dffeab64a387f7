"""The goals of one file or of several, and where their media lie."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.datasets.replayed_media import ReplayedMedia
from harness.engine import Goal
from harness.records.replay import SourceRun


@dataclass(frozen=True)
class GoalSet:
    """`columns` has, by goal id, the values of the columns that are no field of a goal.

    Goals that replay a run have their files in `stored_media`, and `replays` says how they were chosen.
    """

    path: Path
    goals: list[Goal]
    notes: list[str]
    media_root: Path | None = None
    on_hub: str | None = None
    parts: tuple["GoalSet", ...] = ()
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    replays: tuple[SourceRun, ...] = ()
    stored_media: ReplayedMedia | None = None
