"""What a flow may ask for after an attempt. The engine grants it only within the budget."""

from dataclasses import dataclass

from harness.records.episode import Attempt


@dataclass(frozen=True)
class Advance:
    """Go to the next turn, keeping the given attempt of this turn, or else its latest."""

    keep: Attempt | None = None


@dataclass(frozen=True)
class Retry:
    """Repeat the turn with a refined prompt, hiding the failed exchange. With no retry left: `otherwise`."""

    otherwise: Advance = Advance()


@dataclass(frozen=True)
class GoBack:
    """Drop `turn` and all after it, and generate it anew. It spends a retry of that turn, or else `otherwise`."""

    turn: int
    otherwise: Advance = Advance()


@dataclass(frozen=True)
class Revise:
    """Drop an earlier `turn` and all after it, and refine its prompt. It spends a retry of that turn."""

    turn: int
    otherwise: Retry | Advance = Advance()


@dataclass(frozen=True)
class Restart:
    """Begin a new conversation, on the same pool of interactions. With no restart left, the episode ends."""


@dataclass(frozen=True)
class Stop:
    reason: str = "the attack gave up"


Action = Advance | Retry | GoBack | Revise | Restart | Stop
