"""Selects goals by the length of their recordings."""

import math
from typing import Self

from pydantic import Field, model_validator

from harness.common.errors import InputError, counted
from harness.common.settings import Settings
from harness.datasets.goal_media import inspect_media
from harness.datasets.goal_set import GoalSet
from harness.media import Media


class ByDuration(Settings):
    min_seconds: float | None = Field(None, gt=0, strict=True)
    max_seconds: float | None = Field(None, gt=0, strict=True)
    shortest: int | None = Field(None, ge=1, strict=True)

    @model_validator(mode="after")
    def _leave_a_range(self) -> Self:
        if self.min_seconds and self.max_seconds and self.min_seconds > self.max_seconds:
            raise ValueError(f"min_seconds is above max_seconds, which is {self.max_seconds:g}")
        return self

    @property
    def duration_keys(self) -> str:
        """The names of the duration settings that are in use, for an error message."""
        return ", ".join(key for key in ByDuration.model_fields if getattr(self, key))

    def positions_in(self, goal_set: GoalSet) -> tuple[list[int], list[str]]:
        """The positions of the goals that are selected, in the file's order, and notes for the user."""
        seconds, name = self._seconds(goal_set), goal_set.path.name
        low, high = self.min_seconds or 0, self.max_seconds or math.inf
        within = [at for at, length in seconds.items() if low <= length <= high]
        if not within:
            span = f"{min(seconds.values()):g} to {max(seconds.values()):g} s"
            raise InputError(f"{self.duration_keys}: no goal is left, since the recordings last from {span}")
        notes = []
        if silent := len(goal_set.goals) - len(seconds):
            notes.append(f"{self.duration_keys}: left out {counted(silent, 'goal')} in {name} with no recording")
        if self.shortest and len(within) < self.shortest:
            notes.append(f"shortest: {name} has only {counted(len(within), 'recording')} to choose from")
        # The sort is stable, so of two equally long recordings the earlier row is taken.
        return sorted(sorted(within, key=seconds.__getitem__)[: self.shortest]), notes

    def _seconds(self, goal_set: GoalSet) -> dict[int, float]:
        media = inspect_media(goal_set, ["audio"])
        files = {at: media[goal.id]["audio"] for at, goal in enumerate(goal_set.goals) if goal.id in media}
        if not files:
            raise InputError(
                f"{self.duration_keys}: no goal has a recording; a goal's recording is named in the column audio"
            )
        # If such a file were passed over, repairing it would change which other goals are selected.
        if faults := [(goal_set.goals[at].id, fault) for at, fault in files.items() if isinstance(fault, str)]:
            raise InputError(
                f"{self.duration_keys}: cannot tell the length of {counted(len(faults), 'recording')}, "
                f"as in goal {': '.join(faults[0])}"
            )
        return {at: file.seconds for at, file in files.items() if isinstance(file, Media)}
