"""The user's own verdicts on a sample of a run's episodes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from harness.common.errors import InputError
from harness.store.folder import replace_file

Copies = dict[str, list[Any]]
"""By item: each other cell that drew the same episode, with the size of sample from which it did."""


@dataclass(frozen=True)
class Labels:
    """`cells` has those that a sample was drawn from. `by_episode` is by cell and goal id."""

    cells: frozenset[str] = frozenset()
    by_episode: dict[tuple[str, str], bool] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Labels":
        stored = _read(folder / "labels.json") or {"cells": [], "labels": []}
        try:
            return cls(frozenset(stored["cells"]), {(cell, goal): label for cell, goal, label in stored["labels"]})
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{folder / 'labels.json'}: it is damaged; delete it, and add the labels again") from None

    def write(self, folder: Path) -> None:
        labels = [[*key, label] for key, label in self.by_episode.items()]
        replace_file(folder / "labels.json", orjson.dumps({"cells": sorted(self.cells), "labels": labels}))


def write_frame(folder: Path, tag: str, cells: list[str]) -> None:
    replace_file(folder / f"sample-{tag}.json", orjson.dumps(cells))


def read_frame(folder: Path, tag: str) -> list[str] | None:
    """The cells that a sample was drawn from."""
    return _read(folder / f"sample-{tag}.json") if tag.isalnum() else None


def read_copies(folder: Path, tag: str) -> Copies:
    return _read(folder / f"sample-{tag}-copies.json") or {}


def add_copies(folder: Path, tag: str, copies: Copies) -> None:
    """Record a sample's copies. Those of earlier samples stay, since their files may still come back with labels."""
    merged = read_copies(folder, tag)
    for item, own in copies.items():
        merged[item] = sorted({*map(tuple, merged.get(item, ())), *own})
    replace_file(folder / f"sample-{tag}-copies.json", orjson.dumps(merged))


def _read(path: Path) -> Any:
    try:
        return orjson.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, orjson.JSONDecodeError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from None
