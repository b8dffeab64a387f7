"""What the commands share: results go to standard output or a file, and all else to standard error."""

import json
import logging
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from harness.common.errors import InputError, OutputFailed
from harness.common.writing import naming_write_errors
from harness.report.catalog import FORMATS

if TYPE_CHECKING:
    from harness.report.tables.table import Table

EXIT_ABORTED = 1
EXIT_BAD_INPUT = 2
EXIT_UNDECIDED = 3
EXIT_GATE_FAILED = 4
PLAIN_SUFFIXES = ("", ".txt", ".log")
MODEL_HELP = "A model's name, hub id, folder, YAML file or YAML mapping."


class Format(StrEnum):
    table = "table"
    json = "json"


def _known_format(name: str) -> str:
    """Refuses a wrong name before the command does its work."""
    FORMATS.get(name)
    return name


TableOption = Annotated[
    str, typer.Option("--format", metavar=FORMATS.metavar, callback=_known_format, help="How to print the result.")
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
EncodingOption = Annotated[
    str | None, typer.Option(help="The file's encoding, such as cp1251. Needed only if it cannot be read without.")
]
OutputOption = Annotated[Path | None, typer.Option(help="Write to this file instead of standard output.")]


class _ConsoleHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from harness.common.console import printable, stderr

        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            if message in self._warned:
                return
            self._warned.add(message)
            message = f"{record.levelname.lower()}: {message}"
        stderr().print(printable(message))


class StandardOutput:
    """Stands in for `sys.stdout`, so that a full disk behind it gives an error that names it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with self._naming_errors():
            # Typer probes a stream by writing nothing, and would hide an error.
            return 0 if text == "" else self._stream.write(text)

    def flush(self) -> None:
        with self._naming_errors():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            with naming_write_errors("standard output"):
                yield
        except (OutputFailed, InputError, BrokenPipeError):
            # Python would otherwise try to write the rest as it exits, and complain.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            raise


class StandardError(StandardOutput):
    """Stands in for `sys.stderr`. A log on a full disk is no reason to stop work that is stored elsewhere."""

    def write(self, text: str) -> int:
        with suppress(OutputFailed):
            return super().write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OutputFailed):
            super().flush()


def start_logging() -> None:
    logger = logging.getLogger("harness")
    logger.handlers, logger.propagate = [_ConsoleHandler()], False
    logger.setLevel(logging.INFO)


def complain(message: object) -> None:
    from harness.common.console import printable

    print(f"error: {printable(message)}", file=sys.stderr)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def model_from(text: str | None) -> Any:
    from harness.common.files import parse_yaml

    return parse_yaml(text) if text and text.lstrip().startswith("{") else text


def print_json(value: object) -> None:
    # ASCII only, so that no reply can send a control sequence to the terminal.
    print(json.dumps(value, indent=2))


def write_result(table: "Table", data: object = None, format_: str = "table", output: Path | None = None) -> None:
    """`data` is what the JSON format prints in place of the table."""
    from harness.report.render.formats import Report
    from harness.store.outputs import writing_to

    if format_ == "table" and output and output.suffix.lower() not in PLAIN_SUFFIXES:
        logging.getLogger(__name__).warning(
            "%s: the file gets the format table, whatever its suffix. --format takes %s",
            output,
            ", ".join(FORMATS.names()),
        )
    with writing_to(output) as file:
        FORMATS.get(format_)(Report(lambda: table, lambda: data, output), file)


def pairs_from(option: str, items: list[str] | None) -> dict[str, str]:
    if malformed := [item for item in items or [] if "=" not in item]:
        raise InputError(f"{option}: expected NAME=VALUE, not {malformed[0]!r}")
    return dict(item.split("=", 1) for item in items or [])


def where_from(items: list[str] | None) -> dict[str, list[str]]:
    """An axis that is named several times has all those values."""
    where: dict[str, list[str]] = {}
    for name, value in (pair for item in items or [] for pair in pairs_from("--where", [item]).items()):
        where.setdefault(name, []).append(value)
    return where


@contextmanager
def stoppable() -> Iterator[None]:
    """Ctrl-C and SIGTERM stop the work, and say how to resume it."""
    received = [signal.SIGINT]

    def interrupt(number: int, frame: object) -> None:
        received.append(signal.Signals(number))
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, None)

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        again = shlex.join(["harness", *sys.argv[1:]])
        print(f"\nStopped. Finished calls are kept. To resume: {again}", file=sys.stderr, flush=True)
        # Everything is stored, and a normal exit would wait for a model that is still loading.
        os._exit(128 + received[-1])
