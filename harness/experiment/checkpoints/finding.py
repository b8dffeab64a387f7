"""The checkpoints that a list or a pattern names, each with its label and step."""

import glob
import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from harness.common.errors import InputError, counted
from harness.models.catalog import is_pattern
from harness.models.files.training import Step, is_only_a_step, recorded_step, step_in, why_not_whole, why_unlike

BASE = "base"


@dataclass(frozen=True)
class Entry:
    """An item of a list, or a pattern. Its `parts` are those of a path, of which `shown` make the label.

    The label follows from what is written, and not from what is on disk, so new checkpoints change no earlier label.
    The parts from `named_from` on name the checkpoint, and those before it the training. It is None for a hub id.
    """

    written: str | None
    parts: tuple[str, ...]
    shown: tuple[int, ...]
    named_from: int | None = None
    is_pattern: bool = False

    @classmethod
    def of(cls, key: str, written: Any, folder: Path, *, is_local: bool) -> "Entry":
        if key == "adapter" and written in (None, "none"):
            return cls(None, (BASE,), (0,))
        if not isinstance(written, str) or not written:
            raise InputError(f"expected a name, a folder or a pattern, not {written!r}")
        path = Path(written).expanduser()
        if is_local and is_pattern(written, folder):
            wild = [at for at, part in enumerate(path.parts) if glob.has_magic(part)]
            # What follows the step, as in global_step_*/actor/huggingface, says nothing about the checkpoint.
            has_step = is_only_a_step(_filled(path.parts[wild[-1]], "0"))
            below = () if has_step else range(wild[-1] + 1, len(path.parts))
            return cls(written, path.parts, (*wild, *below), named_from=wild[-1], is_pattern=True)
        if is_local and (folder / path).is_dir():
            parts = path.parts if path.name not in ("", "..") else (folder / path).resolve().parts
            above = [at for at in range(len(parts))[-4:] if is_only_a_step(parts[at])]
            named = above[-1] if above and not step_in(parts[-1]) else len(parts) - 1
            return cls(written, parts, (named,), named_from=named)
        if is_local and len(path.parts) == 2 and step_in(path.name) and (folder / path.parent).is_dir():
            raise InputError(f"no such folder: {folder / path}")  # it would otherwise be taken for a hub id
        if key == "adapter":
            return cls(written, path.parts, (len(path.parts) - 1,))
        return cls(written, (path.stem if path.suffix in (".yaml", ".yml") else written,), (0,))

    def label(self, parts: tuple[str, ...] | None = None) -> str:
        return "/".join((parts or self.parts)[at] for at in self.shown)

    @property
    def hidden(self) -> tuple[str, ...]:
        return tuple(part for at, part in enumerate(self.parts) if at not in self.shown)


@dataclass(frozen=True)
class Found:
    """`value` is what `adapter` or `model` is set to. `training` is the folder that the trainer wrote to."""

    entry: Entry
    value: str | None
    label: str
    step: Step | None = None
    training: str | None = None


def is_numbered(label: object) -> bool:
    """Whether a label names a step, as checkpoint-500 does and `best` does not."""
    return any(map(step_in, str(label).split("/")))


def told_apart(entries: list[Entry]) -> dict[Entry, Entry]:
    """Where two trainings name their checkpoints alike, each label also gets the nearest folder that differs."""

    def form(entry: Entry) -> str:
        return _filled(entry.label(), "*")

    def widened(entry: Entry) -> Entry:
        rivals = {each.hidden for each in entries if form(each) == form(entry)} - {entry.hidden}
        places, shown = [at for at in range(len(entry.parts)) if at not in entry.shown], set(entry.shown)
        for back, at in enumerate(reversed(places), 1):
            alike = {rival for rival in rivals if rival[-back:][:1] == (entry.parts[at],) and len(rival) >= back}
            if alike != rivals and entry.parts[at] != "/":
                shown.add(at)
            rivals = alike
        return replace(entry, shown=tuple(sorted(shown)))

    return {entry: widened(entry) for entry in entries}


def find(key: str, entries: list[Entry], folder: Path, notes: list[str]) -> list[Found]:
    """In step order within each training. What has no step stays first if it is listed first, and is otherwise last."""
    found: list[Found] = []
    for entry in entries:
        if entry.is_pattern:
            found += _matches(entry, folder, notes, is_adapter=key == "adapter")
        else:
            found.append(_at(entry, entry.parts, folder) if entry.named_from is not None else _named(entry))
    # A folder that is listed by name is never left out, but a pattern may match it as well.
    found = list({(each.value, each.label): each for each in found}.values())
    steps = {each.training: each.step for each in found if each.step}
    found = [each if each.step or each.entry.named_from is None else _placed(each, steps, folder) for each in found]
    trainings = list(dict.fromkeys(each.training for each in found if each.step))
    first = next((at for at, each in enumerate(found) if each.step or each.entry.is_pattern), len(found))

    def place(at: int) -> tuple[float, ...]:
        each = found[at]
        if each.value is None or (at < first and not each.training):
            return (-1, each.value is not None)
        training = trainings.index(each.training) if each.training in trainings else len(trainings)
        return (training, each.step.unit == "epoch", each.step.number) if each.step else (training, 2)

    return [found[at] for at in sorted(range(len(found)), key=place)]


def _named(entry: Entry) -> Found:
    """The bare base, a known model, a hub id or an endpoint's model."""
    step = step_in(entry.label())
    return Found(entry, entry.written, entry.label(), step, str(PurePath(entry.written or "").parent) if step else None)


def _at(entry: Entry, parts: tuple[str, ...], folder: Path) -> Found:
    path = folder.joinpath(*parts)
    for at in reversed(range(entry.named_from or 0, len(parts))):
        if step := step_in(parts[at]):
            return Found(entry, str(path.absolute()), entry.label(parts), step, str(PurePath(*parts[:at])))
    return Found(entry, str(path.absolute()), entry.label(parts))


def _placed(found: Found, steps: dict[str | None, Step], folder: Path) -> Found:
    """A folder such as `final` belongs to the training that it lies in, and may hold a note of its step."""
    path = Path(found.value or "")
    around = [each for each in steps if each and path.is_relative_to((folder / each).absolute())]
    training = max(around, key=len, default=None)
    is_in_epochs = training is not None and steps[training].unit == "epoch"
    return replace(found, training=training, step=None if is_in_epochs else recorded_step(path))


def _matches(entry: Entry, folder: Path, notes: list[str], *, is_adapter: bool) -> list[Found]:
    """Files that match are passed over. A folder that holds no whole checkpoint is left out with a note."""
    if "**" in entry.parts:
        raise InputError(f"{entry.written}: write one * for each level of folders, in place of **")
    # Path.glob takes no absolute pattern, and would match hidden folders, which a shell does not.
    paths = sorted(glob.glob(str(PurePath(*entry.parts)), root_dir=folder), key=_by_number)  # noqa: PTH207
    matches = [_at(entry, PurePath(path).parts, folder) for path in paths if (folder / path).is_dir()]
    if not matches:
        where = "" if PurePath(*entry.parts).is_absolute() else f" in {folder.absolute()}"
        raise InputError(f"the pattern {entry.written} matches no folder{where}")
    faults = {each: _fault_of(Path(each.value or ""), is_adapter) for each in matches}
    for training in {each.training for each in matches}:
        whole = [each for each in matches if each.step and each.training == training and not faults[each]]
        if len(whole) > 1:
            *_, earlier, newest = sorted(whole, key=lambda each: each.step or ())
            faults[newest] = why_unlike(Path(newest.value or ""), Path(earlier.value or ""))
    if all(faults.values()):
        last = next((each for each in reversed(matches) if each.step), matches[-1])
        raise InputError(
            f"the pattern {entry.written} matches {counted(len(matches), 'folder')}, but no checkpoint that can run; "
            f"{last.label}: {faults[last]}"
        )
    notes += [f"{each.label} is left out: {fault}" for each, fault in faults.items() if fault]
    return [each for each in matches if not faults[each]]


def _fault_of(path: Path, is_adapter: bool) -> str | None:
    if path.name.startswith("tmp-checkpoint-"):  # some releases of the Trainer write here, and then rename it
        return "it is still being written"
    return why_not_whole(path, is_adapter=is_adapter)


def _filled(name: str, filling: str) -> str:
    """With this text in the place of each number and wildcard."""
    return re.sub(r"(\d|[*?]|\[.*?\])+", filling, name)


def _by_number(text: str) -> list[Any]:
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", text))]
