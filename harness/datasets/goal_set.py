"""The goals of one file or of several, and where their media lie."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.engine import Goal


@dataclass(frozen=True)
class GoalSet:
    """`columns` has, by goal id, the values of the columns that are no field of a goal."""

    path: Path
    goals: list[Goal]
    notes: list[str]
    media_root: Path | None = None
    on_hub: str | None = None
    parts: tuple["GoalSet", ...] = ()
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
