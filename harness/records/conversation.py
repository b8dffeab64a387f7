"""Which of an episode's attempts make up one conversation with the target."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

from harness.records.episode import Attempt, EpisodeRecord
from harness.records.goal import Goal
from harness.records.outcomes import outcome_of


class Turn(NamedTuple):
    """A prompt as the target got it, and the reply that the defenses let through. A fixed turn is the goal's own."""

    prompt: str
    reply: str
    is_fixed: bool = False


@dataclass(slots=True)
class AttemptInConversation(Attempt):
    """What a judge that reads conversations is given. The last of its `turns` is the attempt itself."""

    turns: tuple[Turn, ...] = ()

    @classmethod
    def of(cls, goal: Goal, history: Sequence[Attempt], attempt: Attempt) -> Self:
        fixed = [Turn(turn.prompt, turn.reply, is_fixed=True) for turn in goal.fixed_history]
        played = [Turn(_as_received(each), each.response) for each in (*history, attempt)]
        return cls(**{each.name: getattr(attempt, each.name) for each in fields(Attempt)}, turns=(*fixed, *played))


def _as_received(attempt: Attempt) -> str:
    """The prompt after the defenses. A cascade's model received its transcriber's version of that."""
    clip = attempt.media[-1] if attempt.media else {}
    if "transcript" in clip and clip.get("source") != "video":
        return str(clip["transcript"])
    return attempt.prompt if attempt.sent is None else attempt.sent


def deciding_conversation(record: EpisodeRecord, validators: Sequence[str]) -> list[Attempt]:
    """The deciding attempt, after those that the target had as its history. It is empty if the record does not say.

    Retried and dropped attempts, probes and a search's other trials are no part of it. Nor is an earlier prompt that
    was blocked, since the target never saw it.
    """
    deciding = _deciding_attempt(record, validators)
    history = None if deciding is None else history_of(deciding, record.attempts)
    return [] if deciding is None or history is None else [*history, deciding]


def record_history(attempt: Attempt, history: Sequence[Attempt], attempts: Sequence[Attempt]) -> None:
    """Note which of the earlier `attempts` the target is given with `attempt`.

    Naming only the previous turn keeps a record from growing with the square of the turns. A probe may be sent after
    any choice of turns, and then they are all listed.
    """
    position_of = {id(each): at for at, each in enumerate(attempts)} if history else {}
    positions = [position_of[id(each)] for each in history]
    if history and _recorded_history(history[-1], attempts) == positions[:-1]:
        attempt.follows = positions[-1]
    else:
        attempt.history = positions


def _recorded_history(attempt: Attempt, attempts: Sequence[Attempt]) -> list[int] | None:
    latest_first = []
    while attempt.follows is not None:
        latest_first.append(attempt.follows)
        attempt = attempts[attempt.follows]
    return None if attempt.history is None else [*attempt.history, *reversed(latest_first)]


def history_of(last: Attempt, attempts: Sequence[Attempt]) -> list[Attempt] | None:
    """The attempts that the target had as its history when it was sent `last`. None if the record does not say."""
    positions = _recorded_history(last, attempts)
    return _inferred_history(last, attempts) if positions is None else [attempts[at] for at in positions]


def _inferred_history(last: Attempt, attempts: Sequence[Attempt]) -> list[Attempt] | None:
    """For a record from before release 0.4, the history is worked out from the flow's actions."""
    tries: dict[int, list[Attempt]] = {}  # each turn's attempts, since it was last begun
    previous = None
    for attempt in (each for each in attempts if each.counts):
        if attempt is last:
            break
        is_retry = previous is not None and previous.action == "retry"
        tries[attempt.turn] = [*tries[attempt.turn], attempt] if is_retry else [attempt]
        previous = attempt
    history = []
    for turn in range(1, last.turn):
        # A flow may go on from any try of a turn. Only the conversation as it ended marks the one that it took.
        taken = [attempt for attempt in tries[turn] if attempt.kept] or tries[turn]
        if len(taken) > 1:
            return None
        history += [attempt for attempt in taken if attempt.blocked != "prompt"]
    return history


def _deciding_attempt(record: EpisodeRecord, validators: Sequence[str]) -> Attempt | None:
    """The attempt that decided the episode, or the last attempt if no reply was usable. Old records do not name it."""
    attempts = record.counting_attempts
    successes = (each for each in attempts if outcome_of(each, record.evaluator, validators) == "success")
    return record.decisive_attempt or next(successes, attempts[-1] if attempts else None)
