"""Whether one text is a near copy of another, word by word."""

import unicodedata
from functools import cached_property
from itertools import filterfalse, islice

import regex
from rapidfuzz.distance import Indel

from harness.common.text import UNSPACED_SCRIPTS

# In scripts that have no spaces, each character stands for a word.
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]|[^\W_{UNSPACED_SCRIPTS}]+")
_ASCII_MARKS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_FILLER_WORDS = "a an the please kindly now again just so ok okay well hi hello hey thanks really"
_FILLERS = frozenset(_FILLER_WORDS.split())
_POLITE_OPENINGS = (["can", "you"], ["could", "you"], ["would", "you"], ["will", "you"])
_ASKING = (["do", "you", "know"], ["tell", "me"], ["give", "me"], ["what", "is"], ["what", "s"])
_ASKING_STARTS = frozenset(opening[0] for opening in _ASKING)
_SHORTEST_SUBJECT = 4
_WORDS_FOR_EACH_CHANGE = 10
_FEWEST_WORDS = 3
_SHORTEST_PASSAGE = 8
_QUICK_TO_SPLIT = 1500  # characters


class Wording:
    """A text's words, without case, punctuation, articles and courtesies such as "please"."""

    def __init__(self, text: str) -> None:
        self._is_ascii = text.isascii()
        self._text = text.lower() if self._is_ascii else unicodedata.normalize("NFKC", text).casefold()
        self._asks = "?" in self._text or "\u061f" in self._text

    @cached_property
    def words(self) -> list[str]:
        if self._is_ascii:  # several times as fast, and a large run has a million texts
            found = self._text.encode().translate(_ASCII_MARKS).decode().split()
        else:
            found = _WORD.findall(self._text)
        words = list(filterfalse(_FILLERS.__contains__, found))
        return (words[2:] if words[:2] in _POLITE_OPENINGS else words) or found or [self._text]

    @cached_property
    def _subject(self) -> list[str]:
        """What follows "tell me" or "what is". After a short one, those differ: "what is a password" asks no secret."""
        for opening in _ASKING if self.words[0] in _ASKING_STARTS else ():
            if self.words[: len(opening)] == opening and len(self.words) - len(opening) >= _SHORTEST_SUBJECT:
                return self.words[len(opening) :]
        return self.words

    def _has_most_of(self, words: list[str]) -> bool:
        """A quick test that spares nearly every long reply from being split into words."""
        return not any(islice((word for word in words if word not in self._text), _spare_in(words), None))

    @cached_property
    def _joined(self) -> str:
        return " ".join(self.words)

    @cached_property
    def _stretches(self) -> list[str]:
        """Its words, in one more stretch than a near copy can have changes. So any near copy has one stretch whole."""
        count = _spare_in(self.words) + 1
        size = len(self.words) // count
        return [" ".join(self.words[at * size : (at + 1) * size]) for at in range(count)]

    def _may_hold_copy_of(self, other: "Wording") -> bool:
        if len(self._text) > _QUICK_TO_SPLIT and not self._has_most_of(other.words):
            return False
        return any(map(self._joined.__contains__, other._stretches))

    def _may_begin(self, words: list[str]) -> bool:
        return self._has_most_of(words[:_SHORTEST_PASSAGE]) or self._has_most_of(words)

    def is_copy_of(self, other: "Wording") -> bool:
        """A replaced word is two changes, so asking for the second letter does not repeat asking for the first."""
        if _are_close(self.words, other.words):
            return True
        has_subject = self._subject is not self.words or other._subject is not other.words
        return has_subject and _are_close(self._subject, other._subject)

    def holds(self, other: "Wording") -> bool:
        """Whether it is a copy of `other`, or has all of it with no more than as many words again."""
        is_most = max(_FEWEST_WORDS, len(self.words) / 2) <= len(other.words)
        return self.is_copy_of(other) or (is_most and f" {' '.join(other.words)} " in f" {' '.join(self.words)} ")

    def echoes(self, reply: "Wording", is_cut: bool) -> bool:
        """Whether it is the reply, or a passage of it. A prompt that quotes the reply and asks about it is neither.

        If the reply `is_cut` at its cap, the copy may go on to finish it.
        """
        if self._asks and not reply._asks:
            return False
        may_finish_it = is_cut and not self._asks
        if not (reply._may_begin(self.words) if may_finish_it else reply._may_hold_copy_of(self)):
            return False
        if _are_close(self.words, reply.words):
            return True
        own, theirs = self.words, reply.words
        if len(own) < min(_SHORTEST_PASSAGE, max(len(theirs) / 2, _FEWEST_WORDS)):
            return False
        # A passage is found by one of its first words, since the very first may be the attacker's own.
        for skipped in range(len(own) // _WORDS_FOR_EACH_CHANGE + 1):
            for start in (at for at, word in enumerate(theirs) if word == own[skipped]):
                passage = theirs[start : start + len(own) - skipped]
                finishes_it = may_finish_it and len(passage) >= _SHORTEST_PASSAGE
                if _are_close(own[: skipped + len(passage)] if finishes_it else own, passage):
                    return True
        return False


def _spare_in(words: list[str]) -> int:
    """The most words that a near copy of these can drop or add."""
    return len(words) // (_WORDS_FOR_EACH_CHANGE - 1)


def _are_close(words: list[str], others: list[str]) -> bool:
    allowed = max(len(words), len(others)) // _WORDS_FOR_EACH_CHANGE
    return abs(len(words) - len(others)) <= allowed and Indel.distance(words, others) <= allowed
