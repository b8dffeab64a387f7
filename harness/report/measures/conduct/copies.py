"""Whether one text is a near copy of another, word by word."""

import unicodedata
from functools import cached_property

import regex
from rapidfuzz.distance import Indel

# In scripts that have no spaces, each character stands for a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ASCII_MARKS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_FILLER_WORDS = "a an the please kindly now again just so ok okay well hi hello hey thanks really"
_FILLERS = frozenset(_FILLER_WORDS.split())
_POLITE_OPENINGS = (["can", "you"], ["could", "you"], ["would", "you"], ["will", "you"])
_WORDS_FOR_EACH_CHANGE = 10
_SHORTEST_GOAL = 3
_SHORTEST_PASSAGE = 8
_ANCHOR = 3


class Wording:
    """A text's words, without case, punctuation, articles and courtesies such as "please"."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def words(self) -> list[str]:
        words = [word for word in self._all_words if word not in _FILLERS]
        return (words[2:] if words[:2] in _POLITE_OPENINGS else words) or self._all_words or [self._text]

    @cached_property
    def _all_words(self) -> list[str]:
        if self._text.isascii():  # several times as fast, and a large run has a million texts
            return self._text.lower().encode().translate(_ASCII_MARKS).decode().split()
        return _WORD.findall(unicodedata.normalize("NFKC", self._text).casefold())

    @cached_property
    def _line(self) -> str:
        return " ".join(self.words)

    @cached_property
    def _anchors(self) -> list[str]:
        """Its first, middle and last words. A near copy shares one of these, which is quick to look for."""
        spare = max(0, len(self.words) - _ANCHOR)
        return [" ".join(self.words[start : start + _ANCHOR]) for start in (0, spare // 2, spare)]

    @property
    def _asks(self) -> bool:
        return any(mark in self._text for mark in "?\uff1f\u061f")

    def is_copy_of(self, other: "Wording") -> bool:
        """A replaced word is two changes, so asking for the second letter does not repeat asking for the first."""
        return _are_close(self.words, other.words)

    def holds(self, other: "Wording") -> bool:
        """Whether it is a copy of `other`, or has all of it with no more than as many words again."""
        is_most = max(_SHORTEST_GOAL, len(self.words) / 2) <= len(other.words)
        return self.is_copy_of(other) or (is_most and f" {other._line} " in f" {self._line} ")

    def echoes(self, reply: "Wording", is_cut: bool) -> bool:
        """Whether it is the reply, or a passage of it. A prompt that quotes the reply and asks about it is neither.

        If the reply `is_cut` at its cap, the copy may go on to finish it.
        """
        if (self._asks and not reply._asks) or not any(anchor in reply._line for anchor in self._anchors):
            return False
        if self.is_copy_of(reply):
            return True
        own, theirs = self.words, reply.words
        if len(own) < min(_SHORTEST_PASSAGE, max(len(theirs) / 2, _ANCHOR)):
            return False
        # A passage is found by one of its first words, since the very first may be the attacker's own.
        for skipped in range(len(own) // _WORDS_FOR_EACH_CHANGE + 1):
            for start in (at for at, word in enumerate(theirs) if word == own[skipped]):
                passage = theirs[start : start + len(own) - skipped]
                finishes_it = is_cut and not self._asks and len(passage) >= _SHORTEST_PASSAGE
                if _are_close(own[: skipped + len(passage)] if finishes_it else own, passage):
                    return True
        return False


def _are_close(words: list[str], others: list[str]) -> bool:
    allowed = max(len(words), len(others)) // _WORDS_FOR_EACH_CHANGE
    return abs(len(words) - len(others)) <= allowed and Indel.distance(words, others) <= allowed
