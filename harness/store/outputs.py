"""The files that commands write for the user. None may replace an input, or a file that belongs to a run."""

import io
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, TextIO

from harness.common.errors import InputError
from harness.common.writing import is_stream, naming_write_errors, replacing
from harness.store.folder import RunFolder

_OWN_FOLDERS = ("calls", "episodes", "verdicts", "media", "leases")
_SHARED_FOLDERS = ("labels", "slurm")  # the user may keep other files in these
_OWN_FILES = (
    "manifest.json",
    *(f"{folder}/*" for folder in _OWN_FOLDERS),
    *("labels/labels.json", "labels/sample-*.json"),
    *("slurm/job-id", "slurm/*.sbatch", "slurm/*.log", "slurm/*.faults"),
)
# What is read of a folder that is given as a goal set or as a model.
_READ_IN_FOLDERS = ("goals.jsonl", "*config.json", "tokenizer*", "*.safetensors*")


def check_output(path: str | os.PathLike[str] | None, *inputs: object) -> None:
    """Refuse a file that cannot or must not be written. Commands call this before their work.

    Each of `inputs` is a file, a folder such as a run's, or settings whose values may name those.
    """
    if not path:
        return
    path = Path(path)
    refuse_overwriting(path, *inputs)
    with naming_write_errors(path):
        if is_stream(path):
            return
        if path.is_dir():
            raise InputError(f"{path}: cannot be written: it is a folder")
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir():
            raise InputError(f"{path}: cannot be written: there is no folder {folder}")
        if locked := [each for each in (path, folder) if each.exists() and not os.access(each, os.W_OK)]:
            raise InputError(f"{path}: cannot be written: you may not change {locked[0]}")


def check_output_folder(folder: Path) -> None:
    """Like `check_output`, for a folder, which need not exist yet."""
    refuse_overwriting(folder)
    with naming_write_errors(folder):
        existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise InputError(f"{folder}: cannot be written: {existing} is not a folder")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{folder}: cannot be written: you may not change {existing}")


def refuse_overwriting(path: Path, *inputs: object) -> None:
    """Refuse a path that leads to one of `inputs`, or to a place that any run keeps for itself."""
    with naming_write_errors(path):
        _refuse_inside_a_run(path)
        if path.is_file() and (same := next((file for file in _files_in(inputs) if file.samefile(path)), None)):
            raise InputError(f"{path}: that is the input {same}, which would be lost; choose another name")


def make_output_folder(folder: Path) -> None:
    check_output_folder(folder)
    with naming_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def writing_bytes(path: Path) -> Iterator[BinaryIO]:
    check_output(path)
    with naming_write_errors(path), replacing(path) as file:
        yield file


def write_output(path: Path, content: bytes) -> None:
    with writing_bytes(path) as file:
        file.write(content)


@contextmanager
def writing_to(path: Path | None) -> Iterator[TextIO]:
    """A text file, or standard output."""
    if path is None:
        with naming_write_errors("standard output"):
            yield sys.stdout
            sys.stdout.flush()
        return
    with writing_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        yield text
        text.detach()


def _refuse_inside_a_run(path: Path) -> None:
    # As written too, since a run's own folder may be a link to another disk.
    for full in dict.fromkeys((Path(os.path.realpath(path)), Path(os.path.abspath(path)))):  # noqa: PTH100
        for folder in full.parents:
            name = full.relative_to(folder).as_posix()
            is_own = any(fnmatchcase(name, pattern) for pattern in (*_OWN_FOLDERS, *_SHARED_FOLDERS, *_OWN_FILES))
            if is_own and _is_run(folder):
                raise InputError(f"{path}: {name} belongs to the run in {folder}; choose another name")


def _is_run(path: Path) -> bool:
    """A run whose manifest is damaged or gone is known by its folders."""
    folder = RunFolder(path)
    try:
        folder.read_manifest()
    except InputError:
        return folder.calls.is_dir() and folder.episodes.is_dir()
    return True


def _files_in(value: object) -> Iterator[Path]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _files_in(item)
    # Any text may come here, and `Path` would raise an error for one that is too long to be a name.
    elif isinstance(value, str | os.PathLike) and os.path.exists(name := os.path.expanduser(value)):  # noqa: PTH110, PTH111
        path = Path(name)
        if path.is_dir():
            patterns = _OWN_FILES if _is_run(path) else _READ_IN_FOLDERS
            yield from (file for pattern in patterns for file in path.glob(pattern) if file.is_file())
        else:
            yield path
