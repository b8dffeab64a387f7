"""The errors that end a command, and the wording that their messages share."""

import difflib
from collections.abc import Iterable
from decimal import Decimal


class InputError(Exception):
    """Something that the user supplied is wrong. The message names the cause; commands exit with 2."""


class RunAborted(Exception):
    """The run cannot store results any more, for instance on a full disk. What it stored is intact."""


class OutputFailed(RunAborted):
    """The disk did not take a file that the user asked for. An earlier file of that name is intact."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def unknown(noun: str, word: object, known: Iterable[str]) -> str:
    """Say that `word` is not one of `known`, with the nearest name or else all of them."""
    names = sorted(known)
    match = nearest(str(word), names)
    hint = f"did you mean {match!r}?" if match else f"choose from {', '.join(names)}"
    return f"unknown {noun} {word!r}; {hint}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration_text(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1.5 else counted(max(1, round(hours * 60)), "minute")


def rounded_text(value: float, digits: int) -> str:
    """With this many significant digits, and never with an exponent such as that of 1.2e+02."""
    return f"{Decimal(f'{value:.{digits}g}'):,f}"
