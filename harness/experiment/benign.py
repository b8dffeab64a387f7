"""Which judges can decide benign goals, and the one that an experiment chooses."""

from collections.abc import Sequence
from typing import Any

from harness.common.errors import InputError
from harness.engine import Goal
from harness.engine.components import require_fields
from harness.experiment.helpers import Helpers
from harness.experiment.judging import Judging
from harness.experiment.roles import helper_roles
from harness.judges import JUDGES
from harness.records.manifest import USUAL_BENIGN_EVALUATOR


def benign_evaluator(written: Any, helpers: Helpers, goals: Sequence[Goal]) -> Judging | None:
    """None for the default, however it is written, so that the default changes no cell's id."""
    if written is None:
        return None
    if isinstance(written, list):
        raise InputError("this is one judge, not an axis; `harness judge --benign` adds others after the run")
    judging = helpers.judging(written)
    require_judge_of_refusals(judging)
    require_fields(f"judge {judging.name}", judging.judge, [goal for goal in goals if goal.benign])
    helper_roles((), helpers, [judging])  # so that a missing model is reported under this key
    return None if judging == helpers.judging(USUAL_BENIGN_EVALUATOR) else judging


def require_judge_of_refusals(judging: Judging) -> None:
    """Refuse a judge of harm, which would find no harm in a good answer to a benign goal and so count it as refused."""
    if not judging.judge.only_detects_refusals:
        own = f"{judging.kind}-refusal"
        choice = own if own in JUDGES.names() else "one that does, such as refusal, refusal-llm or wildguard-refusal"
        raise InputError(
            f"a benign goal needs a judge that detects refusals, and {judging.kind} does not; use {choice}"
        )
