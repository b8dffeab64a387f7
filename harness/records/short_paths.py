"""Shortens the absolute paths in stored labels, since a report is read on other machines and by other people."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from harness.records.manifest import Manifest

TEXT_SETTINGS = ("system", "audio_prompt", "chat_template", "stop", "pattern", "text", "policy")
"""The built-in settings that hold free text. One that begins with a slash, as `/no_think` does, is not a path."""

# Where a label names a model: at its start, after a judge's kind, or as a setting.
_MODEL_IN_LABEL = re.compile(r"(?:^|@|\bmodel=|\badapter=)(/[^,()]+)")


def settings_in(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key with its value, at any depth."""
    if isinstance(value, dict):
        yield from value.items()
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from settings_in(inner)


def settings_of(manifests: Sequence[Manifest]) -> list[tuple[str, Any]]:
    """All the settings that these runs' labels can show."""
    parts = ("target", "attacker", "attack", "defense", "judges", "benign_evaluator")
    found: list[Any] = []
    for manifest in manifests:
        found += [*(model.settings for model in manifest.models), *(manifest.helpers or {}).values()]
        defined = (cell.definition.get(part) for cell in manifest.cells for part in parts)
        found += {repr(each): each for each in defined}.values()
    return list(settings_in(found))


def labels_in(manifests: Sequence[Manifest]) -> Iterator[str]:
    """The labels of cells, the names of judges, and the labels that say what a replay was selected from."""
    for manifest in manifests:
        for cell in manifest.cells:
            yield from (label for label in cell.axes.values() if isinstance(label, str))
            yield from (*cell.definition.get("judges", ()), *cell.validators, cell.benign_evaluator)
        for source in manifest.replays:
            yield from (source.run, *(label for labels in source.where.values() for label in labels))
        for episode in filter(None, (goal.replay_of for goal in manifest.goals)):
            yield from (episode.evaluator, *episode.validators)
        names = columns_of_labels(manifest)
        yield from (row[name] for row in (manifest.columns or {}).values() for name in names if name in row)


def columns_of_labels(manifest: Manifest) -> list[str]:
    """The columns in which a replay's goals have the labels of their source cells."""
    return [f"source_{axis}" for axis in manifest.cells[0].axes] if manifest.replays else []


class ShortPaths:
    """A path is shown by its last part, or by as many of its last parts as tell it from the other paths."""

    def __init__(self, settings: Iterable[tuple[str, Any]], labels: Iterable[str]) -> None:
        paths = {path for label in set(labels) for path in _MODEL_IN_LABEL.findall(label)}
        for key, value in settings:
            texts = (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))
            paths.update(text for text in texts if text.startswith("/") and key not in TEXT_SETTINGS)
        tails = {path: own for path in paths if (own := _tails_of(path))}
        uses = Counter(tail for own in tails.values() for tail in own)
        self._short = {path: next((tail for tail in own if uses[tail] == 1), own[-1]) for path, own in tails.items()}
        longest_first = "|".join(map(re.escape, sorted(self._short, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![^=@'\" ])(?:{longest_first})(?![\w.-])") if self._short else None

    def shorten(self, label: str) -> str:
        return self._pattern.sub(lambda found: self._short[found[0]], label) if self._pattern else label


def _tails_of(path: str) -> list[str]:
    parts = PurePosixPath(path).parts[1:]
    return ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]
