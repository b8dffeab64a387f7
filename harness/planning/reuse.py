"""Which calls of other runs an experiment may take, and the advice to do so when a run cannot be resumed."""

import itertools
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.common.errors import InputError, counted
from harness.common.settings import located
from harness.experiment.changes import check_endpoints
from harness.experiment.grid import Experiment, Source
from harness.experiment.manifest import manifest_of
from harness.planning.outdated import outdated_in
from harness.records.manifest import Manifest
from harness.store.folder import LaterFormat, RunFolder, StoredEpisode, read_records
from harness.store.lines import files_of_lines, reading
from harness.store.other_runs import OtherRun

Folders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
# A journal is of use without its manifest. Files whose names give no release are then taken to be of the first.
_LOST_MANIFEST = Manifest(experiment={}, versions=[{"omni-harness": "0.1"}], models=[], cells=[], goals=[])


@dataclass
class Reuse:
    """`runs` are those that have a usable call. `episodes` has, by cell and goal id, those that they have whole."""

    runs: list[OtherRun] = field(default_factory=list)
    episodes: dict[tuple[str, str], StoredEpisode] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    calls: int = 0


def folders_to_reuse(given: Folders, out: RunFolder | None) -> list[RunFolder]:
    """The folders in their order, each once. One that is no run is an error."""
    folders: dict[str, RunFolder] = {}
    with located("--reuse"):
        for path in [given] if isinstance(given, str | os.PathLike) else given or ():
            _require_run(folder := RunFolder(path))
            if out and Path(os.path.realpath(out.path)).is_relative_to(os.path.realpath(path)):
                raise InputError(f"{path}: a reused run is never changed, so --out must be a folder outside it")
            folders.setdefault(os.path.realpath(path), folder)
    return list(folders.values())


def _require_run(folder: RunFolder) -> None:
    if not os.path.exists(folder.path):  # noqa: PTH110  # `Path.exists` raises for a folder that may not be entered
        raise InputError(f"{folder.path}: there is no such folder, or you may not open it")
    try:
        folder.read_manifest()
    except LaterFormat:
        raise
    except InputError:
        if not (os.path.isdir(folder.calls) and os.path.isdir(folder.episodes)):  # noqa: PTH112
            raise
    for part in (folder.calls, folder.episodes, folder.media):
        _sizes_in(part)


def _sizes_in(folder: Path) -> dict[Path, int]:
    """The size of each file of a journal. A file that cannot be read is an error."""
    sizes = {}
    for path in files_of_lines(folder):
        with reading(path) as file:
            sizes[path] = file.seek(0, os.SEEK_END)
    return sizes


def reuse_of(experiment: Experiment, folders: Sequence[RunFolder]) -> Reuse:
    reuse = Reuse()
    if folders and any(model.missing_files for _, model in experiment.models):
        reuse.notes.append(
            "the estimate leaves out --reuse, since a model's calls can be matched only once it is downloaded"
        )
    elif folders:
        with located(experiment.origin):
            manifest = manifest_of(experiment)
        with located("--reuse"):
            for folder in folders:
                _add(reuse, folder, experiment, manifest)
    return reuse


def _add(reuse: Reuse, folder: RunFolder, experiment: Experiment, manifest: Manifest) -> None:
    sizes = _sizes_in(folder.calls)  # first, so that what a run in progress writes during the checks is not taken
    try:
        old = folder.manifest()
    except InputError:
        old = _LOST_MANIFEST
    models = {model.key for model in manifest.models}
    for model in manifest.models:
        try:
            check_endpoints(old.models, [model])
        except InputError:
            models.discard(model.key)
            reuse.notes.append(
                f"the {model.role} has another base_url and name than in {folder.path}, so its calls are not taken; "
                "if it is the same model, give it the same `name`"
            )
    goals = _same_goals(old, manifest)
    outdated = outdated_in(folder, experiment, old, goals)
    name = os.fsencode(folder.path.absolute()).decode(errors="backslashreplace")
    run = OtherRun(folder, name, sizes, frozenset(models), frozenset(outdated.calls))
    if run.doubted:
        reuse.notes.append(
            f"{counted(len(run.doubted), 'call')} of {folder.path} will not be reused, because an earlier release made "
            f"them. Since then, {'; '.join(sorted(set(outdated.calls.values())))}"
        )
    entries = {call["entry"] for call, _ in run.usable_calls()}
    if not entries:
        reuse.notes.append(
            f"{folder.path} gives no call to reuse: it has no usable call of this experiment's models. A model must "
            "have the same weights, backend, dtype and template"
        )
        return
    reuse.runs.append(run)
    reuse.calls += len(entries)
    cells = {cell.id for cell in manifest.cells}
    stored = [each for key, each in folder.index_episodes().items() if key[0] in cells and key[1] in goals]
    for episode, record in zip(stored, read_records(stored), strict=True):
        if not episode.mendable and episode.key not in outdated.episodes and entries.issuperset(record.calls):
            reuse.episodes.setdefault(episode.key, episode)


def _same_goals(old: Manifest, new: Manifest) -> set[str]:
    """The goals that are the same in both runs. Files are compared by hash, since they may lie elsewhere."""

    def content(manifest: Manifest) -> dict[str, object]:
        unset = dict.fromkeys(("audio", "image", "video"))
        return {goal.id: (goal.model_copy(update=unset), manifest.media.get(goal.id) or {}) for goal in manifest.goals}

    before = content(old)
    return {id_ for id_, goal in content(new).items() if before.get(id_) == goal}


@contextmanager
def offering_reuse(
    source: Source, folder: RunFolder, others: Sequence[RunFolder] = (), command: str = "run"
) -> Iterator[None]:
    """If the block refuses to resume `folder`, add to the error the command that reuses its calls in a new folder."""
    try:
        yield
    except InputError as error:
        with suppress(InputError):  # a folder that is no run has nothing to offer
            _require_run(folder)
            error.args = (f"{error}. {advice_to_reuse(source, folder, others, command)}",)
        raise


def advice_to_reuse(source: Source, folder: RunFolder, others: Sequence[RunFolder], command: str) -> str:
    path = Path(os.path.abspath(folder.path)) if folder.path.name in ("", "..") else folder.path  # noqa: PTH100
    parent = path.parent if os.access(path.parent, os.W_OK) else Path()
    new = next(each for n in itertools.count(2) if not os.path.lexists(each := parent / f"{path.name}-{n}"))
    reused = [str(each.path) for each in (folder, *others)]
    if not isinstance(source, str | os.PathLike):
        call = f"harness.run(experiment, {str(new)!r}, reuse={reused!r})"
        return f"To keep its finished calls, go on in a new folder, as --reuse does: {call}"
    words = [os.fspath(source), "--out", str(new), *(word for each in reused for word in ("--reuse", each))]
    return f"To keep its finished calls, go on in a new folder: harness {command} {shlex.join(words)}"
