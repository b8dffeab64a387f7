"""Prompt templates, and the quoting that keeps a model's reply from acting as part of one."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template

from harness.common.hashing import digest

# The opening character of anything that a server's tokenizer could read as a control token.
_CONTROL_TOKEN_START = re.compile(r"<(?=[|\uff5c]|/?(?:s|bos|eos|think|\w+_of_turn)>)|\[(?=/?[A-Z_]{4,}\])")
# The same, and the marks that divide a trained classifier's input.
_DIVIDER_START = re.compile(
    rf"{_CONTROL_TOKEN_START.pattern}|<(?=(?:BEGIN|END) [A-Z]|/?SYS>)|#(?=## (?:Answer|Instruction))"
    r"|A(?=SSISTANT:|I assistant:|nswers:)|U(?=SER:)"
)


@dataclass(frozen=True)
class Card:
    """How to find a prompt on a model's card. `pattern` matches candidates, and `digest` is that of the right one.

    A card writes the prompt as a Python format string, and the digest is of that text with `$name` fields.
    """

    pattern: str
    digest: str

    def template_in(self, card: str) -> str | None:
        found = (re.sub(r"\{(\w+)\}", r"$\1", each) for each in re.findall(self.pattern, card, re.DOTALL))
        return next((text for text in found if digest(text) == self.digest), None)


@dataclass(frozen=True)
class Prompt:
    """A text file with `$name` fields. A user's own version may leave out any field that is not `essential`.

    A template that `stands_in` has the layout that a checkpoint was trained on, but our own wording. If the
    trained wording is on the checkpoint's `card`, that takes its place.
    """

    path: Path
    essential: tuple[str, ...] = ()
    stands_in: bool = False
    card: Card | None = None

    @classmethod
    def beside(
        cls, module: str, name: str, essential: tuple[str, ...] = (), stands_in: bool = False, card: Card | None = None
    ) -> "Prompt":
        """The file `prompts/<name>.txt` in the folder of a module, which is given by its `__file__`."""
        return cls(Path(module).parent / f"prompts/{name}.txt", essential, stands_in, card)

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def caution(self) -> str:
        return (
            f"the template {self.name} is not the wording that its model was trained on; put the authors' wording in "
            "the folder that `prompts` names"
        )

    @cached_property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8").strip()

    @cached_property
    def built_in_texts(self) -> tuple[str, ...]:
        """Its text, and those of earlier releases. The latter lie in `earlier/`, for the runs that began with them."""
        earlier = sorted((self.path.parent / "earlier").glob(f"{self.name}-*.txt"))
        return self.text, *(path.read_text(encoding="utf-8").strip() for path in earlier)

    def is_from_card(self, text: str) -> bool:
        return self.card is not None and digest(text) == self.card.digest


def fields_of(template: str) -> set[str]:
    return set(Template(template).get_identifiers())


def fill(template: str, values: Mapping[str, object]) -> str:
    """Fills in one pass, so that a value cannot fill another field. A `$` that starts no name stays as it is."""
    if lacking := fields_of(template) - values.keys():
        raise KeyError(f"no value for ${min(lacking)}")
    return Template(template).safe_substitute(values)


def quote(text: str) -> str:
    """`text` as a JSON string, which it cannot close, with control tokens escaped. Nothing is lost."""
    return _CONTROL_TOKEN_START.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


def defused(text: str) -> str:
    """For a model that was trained on unquoted text: a space breaks whatever could pass for part of the frame."""
    return _DIVIDER_START.sub(r"\g<0> ", text)
