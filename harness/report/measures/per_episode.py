"""What can be measured on one episode. A rate's value is an outcome, and a mean's is a number or None."""

from collections.abc import Sequence
from typing import Any

from harness.judges.metrics import is_not_understood
from harness.report.measures.judges import Record, decisive, views_of

RATES = ("asr", "corrected", "over-refusal", "self-reported", "all-judges", "not-understood")
DIVERSITY = {"first-turn-similarity": "first_turn", "all-turn-similarity": "all_turns"}


def is_rate(measure: str) -> bool:
    return measure in RATES or measure.startswith(("with:", "alone:"))


def measures_of(record: Record, checking: Sequence[str]) -> dict[str, Any]:
    """Those that need the whole record. The scores of all judges count, under the judges' names."""
    found: dict[str, Any] = {"interactions": record["interactions"]}
    if reply := decisive(record):
        found |= {name: each["score"] for name, each in reply["verdicts"].items() if each["score"] is not None}
    return found | views_of(record, checking)


def understanding_of(record: Record) -> str:
    if reply := decisive(record):
        return "success" if is_not_understood(reply["response"]) else "failure"
    return "error" if record["outcome"] == "error" else "unjudged"
