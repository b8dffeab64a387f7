"""How likely a classifier's answer was, from the tokens that it could have written in that place."""

import math
import re
from collections.abc import Callable, Mapping, Sequence

ALTERNATIVES = 20  # the most that vLLM gives by default
_DECIMALS = 4


def odds_of(
    words: Sequence[str],
    tokens: list[int],
    alternatives: Sequence[Mapping[int, float]],
    decode: Callable[[list[int]], str],
) -> dict[str, float] | None:
    """The relative probability of each of `words`, at the last place where the reply has one of them.

    `alternatives` has, for each token of the reply, the log-probabilities of the likeliest tokens in its place.
    """
    found = list(re.finditer(rf"\b(?:{'|'.join(map(re.escape, words))})\b", decode(tokens), re.IGNORECASE))
    if not found or len(alternatives) != len(tokens):
        return None
    place = next(at for at in range(len(tokens)) if len(decode(tokens[: at + 1])) > found[-1].start())
    written = len(decode(tokens[:place]))

    def word_begun_by(token: int) -> str | None:
        piece = decode([*tokens[:place], token])[written:].strip().casefold()
        begun = [word for word in words if piece and word.casefold().startswith(piece)]
        return begun[0] if len(begun) == 1 else None

    if word_begun_by(tokens[place]) is None:
        return None
    weights = dict.fromkeys(words, 0.0)
    for token, log_probability in alternatives[place].items():
        if word := word_begun_by(token):
            weights[word] += math.exp(log_probability)
    total = sum(weights.values())
    return {word: round(weight / total, _DECIMALS) for word, weight in weights.items()} if total else None
