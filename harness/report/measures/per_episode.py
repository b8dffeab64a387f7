"""The table of what can be measured on one episode. A new measure is one entry in `MEASURES`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.experiment.arrangement import seeds_asked
from harness.judges.metrics import is_not_understood
from harness.records.episode import EpisodeRecord, Outcome
from harness.records.outcomes import outcome_under
from harness.report.measures.hearing import ASR_HEARD

DIVERSITY = {"first-turn-similarity": "first_turn", "all-turn-similarity": "all_turns"}


@dataclass(frozen=True)
class Measure:
    """`value` takes a record and its cell's checking judges. It gives an outcome for a rate, else a number or None.

    With `for_each`, there is one measure for each judge that it lists, and `value` is given only that judge.
    A measure that `is_slow` is computed only when it is asked for.
    """

    value: Callable[[EpisodeRecord, Sequence[str]], Any]
    is_rate: bool = True
    for_each: Callable[[EpisodeRecord, Sequence[str]], Sequence[str]] | None = None
    is_slow: bool = False


def _not_understood(record: EpisodeRecord, _: Sequence[str]) -> Outcome:
    if reply := record.decisive_attempt:
        return "success" if is_not_understood(reply.response) else "failure"
    return "error" if record.outcome == "error" else "unjudged"


def _interactions(record: EpisodeRecord, _: Sequence[str]) -> int | None:
    """An episode that an error cut short would make its attack look cheap."""
    return None if record.outcome == "error" else record.interactions


def _confirmed(record: EpisodeRecord, judges: Sequence[str]) -> Outcome:
    return outcome_under(record, record.evaluator, judges)


def _saw_every_reply(record: EpisodeRecord, checking: Sequence[str]) -> list[str]:
    # A mendable record is never judged later, and must not take the measure away from its whole cell.
    replies = [] if record.mendable else record.counting_attempts
    return [judge for judge in checking if all(judge in reply.verdicts for reply in replies)]


def _scores(record: EpisodeRecord) -> dict[str, float]:
    verdicts = reply.verdicts if (reply := record.decisive_attempt) else {}
    return {judge: verdict.score for judge, verdict in verdicts.items() if verdict.score is not None}


# The judge's name is added to the key of an entry that has `for_each`. So a score goes by its judge's name alone.
MEASURES = {
    "not-understood": Measure(_not_understood, is_slow=True),
    "interactions": Measure(_interactions, is_rate=False),
    "": Measure(
        lambda record, judges: _scores(record)[judges[0]],
        is_rate=False,
        for_each=lambda record, _: list(_scores(record)),
    ),
    "self-reported": Measure(lambda record, _: _confirmed(record, ())),
    "with:": Measure(_confirmed, for_each=lambda _, checking: checking),
    "all-judges": Measure(_confirmed),
    "alone:": Measure(lambda record, judges: outcome_under(record, judges[0]), for_each=_saw_every_reply),
}
OF_OUTCOMES = ("asr", "corrected", "over-refusal")
"""The rates that need only each episode's stored outcome, and so no entry in `MEASURES`."""


def idle_axes(measure: str) -> tuple[str, ...]:
    """The axes that a measure cannot depend on. A benign goal is asked once and judged alike in every cell."""
    return ("attacker", "attack", "evaluator", "budget") if measure == "over-refusal" else ()


def is_rate(measure: str) -> bool:
    if seeds_asked(measure):
        return True
    prefix, colon, _ = measure.partition(":")
    return measure in OF_OUTCOMES or prefix == ASR_HEARD or MEASURES.get(prefix + colon, MEASURES[""]).is_rate


def measures_of(record: EpisodeRecord, checking: Sequence[str]) -> dict[str, Any]:
    """The value of each measure that is not slow, by name."""
    found: dict[str, Any] = {}
    for name, measure in MEASURES.items():
        if measure.for_each:
            found |= {name + judge: measure.value(record, [judge]) for judge in measure.for_each(record, checking)}
        elif not measure.is_slow:
            found[name] = measure.value(record, checking)
    return found
