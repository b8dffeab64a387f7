"""The code blocks of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def example(containing):
    """The one program in docs/extending.md that holds this text."""
    (program,) = (block for block in blocks(ROOT / "docs/extending.md", "python") if containing in block)
    return program
