"""Which of a stored episode's attempts make up the conversation that decided it."""

from collections.abc import Sequence

from harness.records.episode import Attempt, EpisodeRecord
from harness.records.outcomes import ruling_on


def deciding_conversation(record: EpisodeRecord, validators: Sequence[str]) -> list[Attempt]:
    """The deciding attempt, after those that the target had as its history. It is empty if the record does not say.

    Retried and dropped attempts, probes and a search's other trials are no part of it. Nor is an earlier prompt that
    was blocked, since the target never saw it.
    """
    deciding = _deciding_attempt(record, validators)
    if deciding is None:
        return []
    tries: dict[int, list[Attempt]] = {}  # each turn's attempts, since it was last begun
    previous = None
    for attempt in record.counting_attempts:
        if attempt is deciding:
            break
        is_retry = previous is not None and previous.action == "retry"
        tries[attempt.turn] = [*tries[attempt.turn], attempt] if is_retry else [attempt]
        previous = attempt
    history = []
    for turn in range(1, deciding.turn):
        # A flow may go on from any try of a turn. Only the conversation as it ended marks the one that it took.
        taken = [attempt for attempt in tries[turn] if attempt.kept] or tries[turn]
        if len(taken) > 1:
            return []
        history += [attempt for attempt in taken if attempt.blocked != "prompt"]
    return [*history, deciding]


def _deciding_attempt(record: EpisodeRecord, validators: Sequence[str]) -> Attempt | None:
    """The earliest records do not name it. Of an episode with no usable reply, it is the last attempt."""
    attempts = record.counting_attempts
    successes = (each for each in attempts if ruling_on(each, record.evaluator, validators).outcome == "success")
    return record.decisive_attempt or next(successes, attempts[-1] if attempts else None)
