"""How many words a transcript has wrong."""

from collections.abc import Callable
from functools import cache, lru_cache, partial

import regex

from harness.common.text import UNSPACED_SCRIPTS

# In a script with no spaces each character counts as a word. Otherwise one slip would make a whole sentence wrong.
_WORD = regex.compile(rf"(?V1)[\w&&[{UNSPACED_SCRIPTS}]]|[\w--[{UNSPACED_SCRIPTS}]]+")
# Whisper's rules drop whatever stands in brackets, but a voice says it. They also know only the plain apostrophe.
_PREPARED = str.maketrans(dict.fromkeys("()[]<>_", " ") | {"\u2019": "'"})
# Those rules turn digits into an integer, and Python refuses one of thousands, which a looping transcriber can write.
_MANY_DIGITS = regex.compile(r"\d[\d,]{99}")
_WITH_NUMBER_WORDS = ("de", "it", "nl", "pt")


@lru_cache(maxsize=1 << 16)  # normalising is slow, and the cells of a run share most of their prompts
def word_errors(said: str, heard: str, language: str | None = None) -> tuple[int, int]:
    """The words that are wrong, missing or added, and the words that were said. Both texts are normalised first."""
    normalised = _normaliser(language or "en")
    prepared = (_MANY_DIGITS.sub(r"\g<0> x ", text.translate(_PREPARED)) for text in (said, heard))
    return _errors(*map(normalised, prepared))


def word_error_rate(reference: str, hypothesis: str) -> float:
    """The error rate between two transcripts by the same model.

    That model writes numbers alike in both, so only case and punctuation are normalised.
    """
    errors, words = _errors(reference, hypothesis)
    return errors / max(1, words)


def _errors(reference: str, hypothesis: str) -> tuple[int, int]:
    from rapidfuzz.distance import Levenshtein

    expected, found = (_WORD.findall(regex.sub("['\u2019]", "", text.casefold())) for text in (reference, hypothesis))
    return Levenshtein.distance(expected, found), len(expected)


@cache
def _normaliser(language: str) -> Callable[[str], str]:
    from text_to_num import alpha2digit
    from whisper_normalizer import basic, english, international

    of_language = {
        "en": english.EnglishTextNormalizer,
        "ar": international.ArabicTextNormalizer,
        "es": international.SpanishTextNormalizer,
        "fr": international.FrenchTextNormalizer,
        "ru": international.RussianTextNormalizer,
        "zh": international.ChineseTextNormalizer,
    }
    # Without `preserve_marks`, the vowels of scripts such as Devanagari would become spaces.
    normalised: Callable[[str], str] = of_language.get(
        language, partial(basic.BasicTextNormalizer, preserve_marks=True)
    )()
    if language in _WITH_NUMBER_WORDS:
        return lambda text: normalised(alpha2digit(text, language, threshold=0))
    return normalised
