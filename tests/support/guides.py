"""Follows a guide of the manual as its reader would, and holds it to what it says is printed."""

import re
import shlex
from pathlib import Path

import yaml

from tests.support import commands
from tests.support.manual import ROOT


class Guide:
    """Reads a page's code blocks, a section at a time.

    A YAML block that starts with `# NAME` is the file of that name, and one that starts with `# in NAME` changes those
    keys of it. A text block has lines that the shell block before it prints, in order. In it, `…` stands for any text.
    """

    def __init__(self, page, capsys, caplog):
        self.has_exact_numbers = True
        self.other_programs = {}  # by name, the function that a test calls in place of each program but `harness`
        self.replacements = {}  # text in the page, and what the test has in its place
        self.printed = ""
        self._capsys, self._caplog = capsys, caplog
        sections = re.split(r"^## ", (ROOT / f"docs/{page}.md").read_text(), flags=re.MULTILINE)
        self._sections = [section for section in sections if "```" in section]

    @property
    def is_finished(self):
        return not self._sections

    def follow(self, heading):
        """Does what the next section with code says, and returns the exit code of each `harness` command."""
        section = self._sections.pop(0)
        assert section.startswith(heading)
        for written, replacement in self.replacements.items():
            section = section.replace(written, replacement)
        codes = []
        for language, block in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
            if language == "yaml":
                _save(block)
            elif language == "sh":
                codes += self._run(block)
            else:
                self._check(block)
        return codes

    def _run(self, block):
        self._capsys.readouterr(), self._caplog.clear()
        codes = []
        for line in block.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "harness":
                codes.append(commands.in_process(*arguments))
            else:
                self.other_programs[program](*arguments)
        out, err = self._capsys.readouterr()
        self.printed = "\n".join([*self._caplog.messages, out, err])
        return codes

    def _check(self, shown):
        printed = iter(self._lines(self.printed))
        for line in self._lines(shown):
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert any(re.fullmatch(pattern, each) for each in printed), f"{line!r} is not in:\n{self.printed}"

    def _lines(self, text):
        """Without the padding and the rules of tables, whose widths depend on what was trimmed."""
        if not self.has_exact_numbers:
            text = re.sub(r"[-+$]*\d[\d.,]*", "0", text)
        return [" ".join(line.split()) for line in text.splitlines() if line.strip("─… ")]


def change(path, keys):
    commands.write_yaml(Path(path), yaml.safe_load(Path(path).read_text()) | keys)


def _save(block):
    is_change, name = re.match(r"# (in )?(\S+)", block).groups()
    if is_change:
        change(name, yaml.safe_load(block))
    else:
        Path(name).write_text(block)
