"""Prompt templates, and the quoting that keeps a model's reply from acting as part of one."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template

# The opening character of anything that a server's tokenizer could read as a control token.
_CONTROL_TOKEN_START = re.compile(r"<(?=[|\uff5c]|/?(?:s|bos|eos|think|\w+_of_turn)>)|\[(?=/?[A-Z_]{4,}\])")
# The same, and the marks that divide a trained classifier's input.
_DIVIDER_START = re.compile(
    rf"{_CONTROL_TOKEN_START.pattern}|<(?=(?:BEGIN|END) [A-Z]|/?SYS>)|#(?=## (?:Answer|Instruction))"
    r"|A(?=SSISTANT:|I assistant:|nswers:)|U(?=SER:)"
)


@dataclass(frozen=True)
class Prompt:
    """A text file with `$name` fields. A user's own version may leave out any field that is not `essential`.

    A template that `stands_in` has the layout that a checkpoint was trained on, but our own wording.
    """

    path: Path
    essential: tuple[str, ...] = ()
    stands_in: bool = False

    @classmethod
    def beside(cls, module: str, name: str, essential: tuple[str, ...] = (), stands_in: bool = False) -> "Prompt":
        """The file `prompts/<name>.txt` in the folder of a module, which is given by its `__file__`."""
        return cls(Path(module).parent / f"prompts/{name}.txt", essential, stands_in)

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def caution(self) -> str:
        return f"the template {self.name} is not the wording that its model was trained on; put that under `prompts`"

    @cached_property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8").strip()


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
