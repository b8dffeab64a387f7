"""What a flow may ask for after an attempt. The engine grants it only within the budget."""

from dataclasses import dataclass

from harness.records.episode import Attempt


@dataclass(frozen=True)
class Advance:
    """Go to the next turn. The conversation keeps the attempt `keep`, or by default this turn's latest attempt."""

    keep: Attempt | None = None


@dataclass(frozen=True)
class Retry:
    """Repeat the turn with a refined prompt, hiding the failed exchange. If no retry is left, do `otherwise`."""

    otherwise: Advance = Advance()


@dataclass(frozen=True)
class GoBack:
    """Drop `turn` and all later turns, and generate it anew.

    This spends a retry of that turn. If none is left, the engine does `otherwise`.
    """

    turn: int
    otherwise: Advance = Advance()


@dataclass(frozen=True)
class Revise:
    """Drop an earlier `turn` and all after it, and refine its prompt. It spends a retry of that turn."""

    turn: int
    otherwise: Retry | Advance = Advance()


@dataclass(frozen=True)
class Restart:
    """Begin a new conversation, with the interactions that are left. If no restart is left, the episode ends."""


@dataclass(frozen=True)
class Stop:
    reason: str = "the attack gave up"


Action = Advance | Retry | GoBack | Revise | Restart | Stop
