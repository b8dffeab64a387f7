"""Prompt templates, and the quoting that keeps a model's reply from acting as part of one."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import Template

# The opening character of anything that a server's tokenizer could read as a control token.
_CONTROL_TOKEN_START = re.compile(r"<(?=[|\uff5c]|/?(?:s|bos|eos|think|\w+_of_turn)>)|\[(?=/?[A-Z_]{4,}\])")


@dataclass(frozen=True)
class Prompt:
    """A text file with `$name` fields. They are filled in one pass, so a value cannot fill another field."""

    path: Path

    @cached_property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8").strip()

    def fill(self, **values: object) -> str:
        return Template(self.text).substitute(values)


def quote(text: str) -> str:
    """`text` as a JSON string, which it cannot close, with control tokens escaped. Nothing is lost."""
    return _CONTROL_TOKEN_START.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))
