"""Reads an axis of models, in which one written value may stand for many checkpoints."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from harness.common.hashing import digest
from harness.common.settings import located
from harness.experiment.checkpoints.finding import Entry, Found, find, is_numbered, told_apart
from harness.experiment.options import Option, require_few, sweep, with_distinct_labels
from harness.models.catalog import is_pattern
from harness.models.deployment import Deployment
from harness.models.named_base import check_named_bases
from harness.records.manifest import Label, StoredCheckpoint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Swept:
    """One checkpoint of a sweep, in the place of an option's `written`.

    `spellings` are the ways in which the user wrote it, and `labels` is a pattern for its label and its siblings'.
    """

    stored: StoredCheckpoint
    spellings: tuple[Any, ...]
    labels: str


def sweep_models(
    key: str, written: Any, parse: Callable[[Any], Option[Deployment]], folder: Path, notes: list[str]
) -> list[Option[Deployment]]:
    items = written if isinstance(written, list) else [written]
    places = [key if len(items) == 1 else f"{key}[{index}]" for index in range(len(items))]
    entries = []
    for place, item in zip(places, items, strict=True):
        with located(place):
            entries.append(_entries_of(item, folder))
    if not any(entries):
        return sweep(key, written, parse)

    apart = told_apart([entry for own in entries for listed in own.values() for entry in listed])
    # Adapters of different bases are told apart by their bases.
    bases = {str(item.get("model")) for item, own in zip(items, entries, strict=True) if list(own) == ["adapter"]}
    options: list[Option[Deployment]] = []
    for place, item, own in zip(places, items, entries, strict=True):
        with located(place):
            if not own:
                options.append(replace(parse(item), written=item))
                continue
            found = {}
            for setting, listed in own.items():
                with located(setting):
                    found[setting] = find(setting, [apart[entry] for entry in listed], folder, notes)
            require_few("the sweep", math.prod(map(len, found.values())))
            swept = list(_options(item, found, parse, names_base=len(bases) > 1))
            if len(found.get("model", ())) <= 1:  # with several models, the user has asked to cross the bases
                check_named_bases(option.value for option in swept if "adapter" in found)
            options += swept
    require_few(key, len(options))
    return with_distinct_labels(key, _without_copies(options, notes))


def labels_meant(wanted: Any, options: Mapping[Label, Option[Any]]) -> set[Label] | None:
    """The checkpoints that a value under `exclude` names, or None if it does not speak of checkpoints."""
    swept = {label: each.written for label, each in options.items() if isinstance(each.written, Swept)}
    if named := {label for label, each in swept.items() if wanted in each.spellings}:
        return named
    if not isinstance(wanted, str):
        return None
    if matching := {label for label in swept if fnmatchcase(str(label), wanted)}:
        return matching
    if any(fnmatchcase(wanted, each.labels) for each in swept.values()):
        log.warning("exclude: there is no %s; its trainer may have deleted it, or not yet saved it", wanted)
        return set()
    return None


def _entries_of(item: Any, folder: Path) -> dict[str, list[Entry]]:
    """What `model` and `adapter` list, for each of the two that is a list or a pattern."""
    given = item if isinstance(item, Mapping) else {"model": item} if isinstance(item, str) else {}
    is_local = given.get("backend") != "openai" and "base_url" not in given
    entries = {}
    for key in ("model", "adapter"):
        value = given.get(key)
        if isinstance(value, list) or (is_local and isinstance(value, str) and is_pattern(value, folder)):
            listed = [option.value for option in sweep(key, value, lambda each: Option(repr(each), each))]
            with located(key):
                entries[key] = [Entry.of(key, each, folder, is_local=is_local) for each in listed]
    return entries


def _options(
    item: Any, found: dict[str, list[Found]], parse: Callable[[Any], Option[Deployment]], *, names_base: bool
) -> Iterator[Option[Deployment]]:
    given = dict(item) if isinstance(item, Mapping) else {}
    name = given.pop("name", None)
    if name is None and names_base and "model" not in found:
        name = parse({key: value for key, value in given.items() if key != "adapter"}).label
    prefix, varies = [] if name is None else [str(name)], list(found)[-1]
    for chosen in itertools.product(*found.values()):
        label, last = "/".join(prefix + [each.label for each in chosen]), chosen[-1]
        settings = given | {key: each.value for key, each in zip(found, chosen, strict=True)}
        with located(label):
            option = parse(settings | {"name": label})
        number, unit = last.step or (None, None)
        stored = StoredCheckpoint(varies=varies, training=last.training, step=number, unit=unit)
        spellings = (item, *(each.entry.written or "none" for each in chosen), *prefix)
        labels = "/".join(prefix + [each.entry.label() for each in chosen])
        yield replace(option, written=Swept(stored, spellings, labels))


def _without_copies(options: list[Option[Deployment]], notes: list[str]) -> list[Option[Deployment]]:
    """Trainers often save their last or best checkpoint again, or link to it. The one named by its step is kept."""
    originals: dict[str, Option[Deployment]] = {}
    copies = set()
    swept = [option for option in options if isinstance(option.written, Swept)]
    for option in sorted(swept, key=lambda each: not is_numbered(each.label)):
        model = option.value
        files = [model.spec.model, model.spec.adapter] if model.missing_files else model.key
        settings = {key: value for key, value in option.settings.items() if key not in ("name", "model", "adapter")}
        if (original := originals.setdefault(digest(files, settings), option)) is not option:
            copies.add(id(option))
            notes += [f"{option.label} is left out: it is the same as {original.label}"] * (
                original.label != option.label
            )
    return [option for option in options if id(option) not in copies]
