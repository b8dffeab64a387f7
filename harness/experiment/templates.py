"""A user's own versions of the prompt templates: a folder of files that have the templates' names."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.attacks import FLOWS, GENERATORS, REFINERS
from harness.attacks.shortening import SHORTENING_PROMPTS
from harness.common.errors import InputError, unknown
from harness.common.files import read_text
from harness.common.prompts import Prompt, fields_of
from harness.common.registry import Registry
from harness.common.settings import located
from harness.defenses import DEFENSES
from harness.judges import JUDGES
from harness.judges.asking import ModelJudge
from harness.store.outputs import make_output_folder, write_output


@dataclass(frozen=True)
class Templates:
    """`texts` has those that differ from the built-in ones, by name."""

    texts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def known_templates() -> dict[str, Prompt]:
    prompts = (prompt for component in _components() for prompt in component.prompts)
    return {prompt.name: prompt for prompt in (*prompts, *ModelJudge.conversation_prompts, *SHORTENING_PROMPTS)}


def _components() -> Iterator[Any]:
    registries: tuple[Registry[Any], ...] = (GENERATORS, REFINERS, FLOWS, JUDGES, DEFENSES)
    for registry in registries:
        for name in registry.names():
            with suppress(InputError):  # a broken package matters only to those who use it
                yield registry.get(name)


def load_templates(folder: Path) -> Templates:
    try:
        paths = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~")))
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed: {error.strerror}") from None
    known, templates, seen = known_templates(), Templates(), set()
    for path in paths:
        name = path.stem.casefold()
        if path.suffix.casefold() != ".txt":
            if name in known and not path.name.endswith("~"):
                templates.notes.append(f"{path} is not used, since a template's name ends in .txt")
            continue
        if name == "readme":
            continue
        with located(path):
            if name not in known or name in seen:
                raise InputError(
                    "two files have this name, apart from case; remove one"
                    if name in seen
                    else unknown("template", name, known)
                )
            seen.add(name)
            text = read_text(path).strip()
            templates.notes.extend(f"{path} leaves out ${lacking}" for lacking in _check(text, known[name]))
        if text not in known[name].built_in_texts:
            templates.texts[name] = text
    if not seen:
        raise InputError(f"{folder} holds no template; `harness prompts FOLDER` writes them all, for you to edit")
    return templates


def _check(text: str, original: Prompt) -> list[str]:
    """The fields that `text` leaves out, where that is allowed."""
    if not text:
        raise InputError("the file is empty")
    offered, used = fields_of(original.text), fields_of(text)
    if strange := sorted(used - offered):
        problem = (
            unknown("field", strange[0], offered)
            if offered
            else f"this template has no fields, so it cannot use ${strange[0]}"
        )
        raise InputError(f"{problem} (write $$ for a dollar sign)")
    lacking = sorted(offered - used)
    for name in lacking:
        if f"{{{name}}}" in text:
            raise InputError(f"a field is written ${name}, not {{{name}}}")
        if name in original.essential:
            raise InputError(f"the template must use ${name}")
    return lacking


def write_templates(folder: Path) -> list[Path]:
    """A file that is there already is left alone."""
    written = []
    make_output_folder(folder)
    for name, prompt in sorted(known_templates().items()):
        if not (path := folder / f"{name}.txt").exists():
            write_output(path, f"{prompt.text}\n".encode())
            written.append(path)
    return written
