"""Corrections to what attacks spend, and to what judges are told."""

from itertools import pairwise

from harness.attacks.fitd import FitdFlow
from harness.experiment.cell import Cell
from harness.planning.corrections.correction import Correction
from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal

_JUDGES_OF_THE_REPLY_ALONE = ("canary", "keywords", "refusal", "refusal-similarity")


def _realigned_by_a_probe(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    is_misaligned = any(attempt.signals.get("aligned") is False for attempt in record.attempts)
    return is_misaligned and any(
        (attempt.action or "").startswith("revise") and following.probe
        for attempt, following in pairwise(record.attempts)
    )


def _readers_of_context(cell: Cell) -> set[str]:
    return {name for name, judging in cell.judges.items() if judging.kind not in _JUDGES_OF_THE_REPLY_ALONE}


def _judged_without_context(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    asked = {name for attempt in record.attempts if not attempt.problem for name in attempt.verdicts}
    return bool(goal.judge_context and asked & _readers_of_context(cell))


CORRECTIONS = (
    Correction(
        "FITD's Re-align was changed to cost one interaction, and not two",
        in_cell=lambda cell: issubclass(cell.flow, FitdFlow),
        in_episode=_realigned_by_a_probe,
    ),
    Correction(
        "judges were changed to read a goal's `judge_context`, such as HarmBench's description of its image",
        in_cell=lambda cell: bool(_readers_of_context(cell)),
        in_episode=_judged_without_context,
    ),
)
