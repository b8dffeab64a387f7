"""Reading text and YAML as people save them, and finding the files that ship with the package."""

import codecs
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import yaml

from harness.common.errors import InputError, nearest

log = logging.getLogger(__name__)

LARGEST_FILE = 256 << 20
_LARGEST_YAML = 1 << 20
_DEEPEST = 32
_MOST_VALUES = 200_000
_LONGEST_TMPDIR = 20
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark starts the same way
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def shipped(folder: str) -> Path:
    """A top-level data folder, which lies inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_bytes(path: Path, limit: int = LARGEST_FILE) -> bytes:
    try:
        with path.open("rb") as file:
            is_too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if is_too_large else file.read(limit + 1)  # a pipe has no size
    except FileNotFoundError:
        siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        match = nearest(path.name, siblings, cutoff=0.8)
        raise InputError("no such file" + (f"; did you mean {match!r}?" if match else "")) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if is_too_large or len(data) > limit:
        raise InputError(f"it is larger than the limit of {limit >> 20} MiB")
    return data


def read_text(path: Path, limit: int = LARGEST_FILE) -> str:
    """The file's text, with `\\n` for every kind of line end."""
    data = read_bytes(path, limit)
    text = _decode(data)
    if "\0" in text:
        raise InputError("this is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
    if encoding is None and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    # A file that also holds valid multi-byte UTF-8 is mixed or damaged, and Windows-1252 would garble that part.
    if encoding is None and data.decode("utf-8", errors="ignore").isascii():
        try:
            text = data.decode("cp1252")
            sample = text.split("\n")[line - 1].strip()
            log.warning("a file is not UTF-8, and was read as Windows-1252; check its line %d: %.80s", line, sample)
            return text
        except UnicodeDecodeError:
            pass
    raise InputError(f"line {line}: the text is not in a known encoding; save the file as UTF-8")


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets a repeated key replace the first one, which would drop part of a sweep unnoticed."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
                seen.add(key.value)
        return node


def _integer(loader: Any, node: Any) -> Any:
    """YAML 1.1 reads 12:00:00 as the number 43200, which as a Slurm time limit would mean minutes."""
    return node.value if ":" in node.value else loader.construct_yaml_int(node)


_UniqueKeyLoader.add_constructor("tag:yaml.org,2002:int", _integer)


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, _LARGEST_YAML))


def parse_yaml(text: str) -> Any:
    try:
        return with_text_paths(yaml.load(text, _UniqueKeyLoader))
    except RecursionError:
        raise InputError(f"the settings are nested more than {_DEEPEST} deep") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(f"not valid YAML: {error}") from None


def with_text_paths(settings: Any) -> Any:
    """A copy with strings and lists for the `Path`s and tuples that programs pass. YAML's aliases cannot blow it up."""
    seen = count()

    def copy(value: Any, depth: int) -> Any:
        if depth > _DEEPEST:
            raise InputError(f"the settings are nested more than {_DEEPEST} deep")
        if next(seen) > _MOST_VALUES:
            raise InputError(f"the settings hold more than {_MOST_VALUES:,} values")
        if isinstance(value, Mapping):
            return {key: copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [copy(item, depth + 1) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return copy(settings, 0)


@contextmanager
def naming_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


@contextmanager
def writing_to(path: Path | None) -> Iterator[TextIO]:
    """A text file, or standard output."""
    if path is None:
        yield sys.stdout
        return
    with naming_write_errors(path), path.open("w", encoding="utf-8", newline="") as file:
        yield file


def socket_folder() -> Path:
    """A new private folder whose path is short enough for Unix sockets, which a job's TMPDIR often is not."""
    usual = tempfile.gettempdir()
    return Path(tempfile.mkdtemp(prefix="harness", dir=usual if len(os.fsencode(usual)) <= _LONGEST_TMPDIR else "/tmp"))
