"""Corrections to what is read from a goal file."""

from harness.experiment.cell import Cell
from harness.planning.corrections.correction import Correction
from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal


def _lacks_the_goals_media(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    answered = [attempt for attempt in record.attempts if attempt.finish]
    if not answered:
        return False
    given = {each["kind"] for attempt in answered for each in attempt.media}
    if any(getattr(goal, kind) and kind not in given for kind in ("image", "video")):
        return True
    was_voiced = all(attempt.own_clip.get("source") == "voice" for attempt in answered)
    return bool(goal.audio) and cell.playing(goal).plays_recordings and was_voiced


CORRECTIONS = (
    Correction(
        "the harness has begun to give the target the files that a metadata file names under `file_name`",
        in_cell=lambda cell: bool(cell.common.media),
        in_episode=_lacks_the_goals_media,
    ),
)
