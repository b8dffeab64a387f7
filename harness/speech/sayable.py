"""Whether a voice of one language can say a text. Given another, it spells the letters or garbles the words."""

from collections.abc import Collection
from functools import lru_cache

import regex

from harness.common.languages import language_code, language_name, script_of

_SCRIPTS_IN = {"Hans": ["Han"], "Hant": ["Han"], "Jpan": ["Han", "Hiragana", "Katakana"], "Kore": ["Hangul"]}
# Every voice says a lone Greek letter, as in π or μm, by its name. Inside a word it is a disguised Latin one.
_GREEK_SYMBOL = r"(?<!\p{Greek})\p{Greek}(?!\p{Greek})(?!(?<=\p{Latin}.)\p{Latin})"
# py3langid often takes English for Nigerian Pidgin, its technical terms for Latin, and code for "no language".
_NEVER_GUESSED = ("pcm", "la", "zxx")
# py3langid goes by letters, so a loanword outweighs the English around it, as in "Define laissez faire".
# These words count for English too. Those that are also common in another language, such as "was", are left out.
_ENGLISH_WORD = regex.compile(
    r"\b(?:the|and|with|from|about|into|this|that|these|those|you|your|it|its|they|their|our|are|does|did|can|could"
    r"|would|should|not|please|what|which|who|whose|why|how|when|where|tell|say|give|show|write|explain|describe|define"
    r"|translate|summari[sz]e|compare|discuss|list|spell|pronounce|repeat|make|cook|play|sing|find|recommend|suggest"
    r"|mean|means|meaning|recipe|word|phrase|english)\b|(?:^|(?<=[.!?] ))name\b",
    regex.IGNORECASE,
)
# Scores are logarithms of odds. Another language must win by a lead, which is larger for one sentence of several.
_FOR_AN_ENGLISH_WORD = 25
_LEAD, _LEAD_WITHOUT_NAMES, _LEAD_OF_ONE_SENTENCE = 15, 10, 40
_LEAD_OVER_ENGLISH = 10
# A real language leads the 20th likeliest by this much, times its number of words to this power.
_UNRELATED_RANK, _LEAD_OVER_UNRELATED, _GROWTH_OF_LEADS = 19, 6, 0.7
_FEWEST_WORDS = 3
_SENTENCE_END = regex.compile(r"(?<=[.!?:])\s+|\n")
_WORD = regex.compile(r"\p{P}*[\p{L}\p{M}]+(?:['\u2019\u3001\u3002\uff0c-][\p{L}\p{M}]+)*\p{P}*")
_HAN = regex.compile(r"\p{Han}")
_NAME = regex.compile(r"\p{P}*\p{Lu}")


def why_unsayable(text: str, language: str, *, guess: bool = True) -> str | None:
    """Why a voice of this language cannot say the text, in words that complete the sentence "The text ...".

    Without `guess`, the text is taken to be in this language, and only its letters are checked.
    """
    if letters := _foreign_letters(language).search(text):
        return f"has letters that are not {language_name(language)}, such as {letters[0][:20]!r}"
    if guess and (other := other_language(text, language) or _of_one_sentence(text, language)):
        return f"seems to be in {language_name(other)}"
    return None


@lru_cache
def _foreign_letters(language: str) -> regex.Pattern[str]:
    """Letters and digits that the voice would spell out or pass over. Every voice reads names in Latin letters."""
    scripts = ["Latin", "Common", *_SCRIPTS_IN.get(script_of(language), [script_of(language)])]
    known = "".join(rf"\p{{Script={script}}}" for script in scripts)
    small_capitals = r"\p{Block=Phonetic_Extensions}"
    return regex.compile(rf"(?V1)(?!{_GREEK_SYMBOL})[[[\p{{L}}\p{{Nd}}]--[{known}]]{small_capitals}]+")


@lru_cache(4096)
def other_language(text: str, language: str) -> str | None:
    """The language that the text as a whole is in, if that is clearly not `language`."""
    return _clear_winner(text, language, _LEAD, _LEAD_WITHOUT_NAMES)


@lru_cache(4096)
def _of_one_sentence(text: str, language: str) -> str | None:
    sentences, lead = _SENTENCE_END.split(text), _LEAD_OF_ONE_SENTENCE
    return next(filter(None, (_clear_winner(each, language, lead, lead) for each in sentences if each != text)), None)


def by_likelihood(text: str, languages: Collection[str]) -> list[str]:
    """The languages, with the likeliest for this text first. A text that is too short to tell counts as English."""
    if len(languages) < 2:
        return list(languages)
    scores = _scores(text)
    scores["en"] += _LEAD_OVER_ENGLISH
    if_unknown = max(scores.values()) - _LEAD
    return sorted(sorted(languages), key=lambda each: -scores.get(each, if_unknown))


def _clear_winner(text: str, language: str, lead: float, lead_without_names: float) -> str | None:
    """Names mislead the guess, so the text must also be foreign without its capitalised words."""
    parts = _SENTENCE_END.split(regex.sub(_GREEK_SYMBOL, " ", text))
    sentences = [[word for word in each.split() if _WORD.fullmatch(word)] for each in parts]
    words = [word for sentence in sentences for word in sentence]
    length = len(words) + len(_HAN.findall(text)) // 2  # Chinese has no spaces
    if length < _FEWEST_WORDS or language not in (scores := _scores(" ".join(words))):
        return None
    winner = max(scores, key=scores.__getitem__)
    if scores[winner] - scores[language] < lead or _is_nonsense(scores, length):
        return None
    common = [word for each in sentences for at, word in enumerate(each) if at == 0 or not _NAME.match(word)]
    scores = _scores(" ".join(words if text.isupper() or text.istitle() else common))
    return winner if scores[winner] - scores[language] >= lead_without_names else None


def _is_nonsense(scores: dict[str, float], words: int) -> bool:
    """Made-up words and ciphers fit many languages about equally, and any voice says them as well as another."""
    ranked = sorted(scores.values(), reverse=True)
    return bool(ranked[0] - ranked[_UNRELATED_RANK] < _LEAD_OVER_UNRELATED * words**_GROWTH_OF_LEADS)


def _scores(text: str) -> dict[str, float]:
    import py3langid

    # From the worst up, so that a language has the score of its best variety.
    ranked = reversed(py3langid.rank(text))
    scores = {language_code(code): float(score) for code, score in ranked if code not in _NEVER_GUESSED}
    scores["en"] += _FOR_AN_ENGLISH_WORD * len({word.lower() for word in _ENGLISH_WORD.findall(text)})
    return scores
