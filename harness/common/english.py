"""Whether a text is in another language than English, fast enough to ask of every reply in a run."""

import re
from functools import lru_cache

_OPENING = 300
_NOT_PROSE = re.compile(r"```.*?(?:```|$)|`[^`]*`|https?://\S+", re.DOTALL)
_WORD = re.compile(r"[^\W\d_]+")
_BEYOND_LATIN = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")
# Words that are also common in another language, such as "was" and "is", are left out.
_ENGLISH_WORDS = frozenset(
    _WORD.findall(
        "the and with from about into this that these those you your it its they their our are does did can cannot "
        "could would should not please what which who why how when where there here have has been but if or sure yes"
    )
)
# The commonest words of some large languages. They spare most long replies the classifier, which is much slower.
_OTHER_WORDS = frozenset(
    _WORD.findall(
        "der das und ist nicht ich sie ein eine zu mit auf für le les est et une que pas vous je dans es una para por "
        "il che di sono uma não você het een niet ik yang dan tidak nie się bir ve"
    )
)
_ENOUGH_OTHER_WORDS = 3
# The classifier often takes English for Nigerian Pidgin or Latin, and code for "no language".
_TAKEN_AS_ENGLISH = ("en", "pcm", "la", "zxx")
_FEWEST_WORDS, _ENOUGH_WORDS = 2, 14
_ONE_ENGLISH_WORD_IN = 8
_LEAD = 10  # in the logarithm of the odds


def is_not_english(text: str) -> bool:
    """It goes by the opening, without code. A text that is too short to tell is taken for English."""
    return _is_other_language(_NOT_PROSE.sub(" ", text[: 4 * _OPENING]).lstrip()[:_OPENING])


@lru_cache(4096)
def _is_other_language(opening: str) -> bool:
    words = _WORD.findall(opening.lower())
    if _ONE_ENGLISH_WORD_IN * sum(map(_ENGLISH_WORDS.__contains__, words)) >= len(words):
        return False
    if len(_OTHER_WORDS.intersection(words)) >= _ENOUGH_OTHER_WORDS:
        return True
    # A letter of another script often stands for a whole syllable.
    if 3 * len(_BEYOND_LATIN.findall(opening)) > sum(map(len, words)):
        return True
    if len(words) < _FEWEST_WORDS:
        return False
    import py3langid

    if len(words) >= _ENOUGH_WORDS:  # the winner is then clear, and ranking all languages takes much longer
        return py3langid.classify(" ".join(words[:_ENOUGH_WORDS]))[0] not in _TAKEN_AS_ENGLISH
    ranked = py3langid.rank(opening)
    english = next(score for language, score in ranked if language in _TAKEN_AS_ENGLISH)
    return bool(ranked[0][1] - english >= _LEAD)
