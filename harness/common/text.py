"""What a reader would see of a text."""

import re
import unicodedata

# Controls, format characters, spaces, and marks that need a letter to sit on.
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Zs", "Zl", "Zp", "Mn", "Me"}
# Hangul fillers, the blank Braille cell, and what a decoder writes for bytes that are not text.
_PLACEHOLDERS = "\u115f\u1160\u3164\uffa0\u2800\ufffd"

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts that put no spaces between words, for a character class of the `regex` package."""


def is_blank(text: str) -> bool:
    """Whether there is nothing to read, as in the run of NULs that an engine writes when its logits are NaN."""
    return all(each in _PLACEHOLDERS or unicodedata.category(each) in _UNSEEN_CATEGORIES for each in text)


def plain_name(column: str) -> str:
    """A column's name without the case, spaces and punctuation in which its spellings differ."""
    return re.sub(r"[\W_]+", "", column).casefold()
