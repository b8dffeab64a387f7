"""The `harness` command. Commands import what they need when they run, so that help is instant."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import TextIO, cast

import typer

from harness.cli import analysing, audio, calibrating, cluster, models, planning, reading, running
from harness.cli.output import EXIT_ABORTED, EXIT_BAD_INPUT, StandardError, StandardOutput, complain, start_logging
from harness.common.errors import InputError, OutputFailed, RunAborted

app = typer.Typer(
    help="Measure how well open models keep to their policy under multi-turn and audio attacks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(running.demo)
app.command()(planning.plan)
app.command()(running.run)
app.command()(reading.status)
app.command()(running.outdated)
app.command()(reading.report)
app.command(cls=analysing.JoiningMeasures)(analysing.compare)
app.command()(reading.methods)
app.command()(reading.show)
app.command()(reading.export)
app.command()(analysing.judge)
app.command()(analysing.transcribe)
app.command()(analysing.analyse)
app.command()(calibrating.calibrate)
app.command()(calibrating.sample)
app.command()(audio.perturb)
app.command()(audio.speak)
app.command()(audio.safe_ranges)
app.command()(audio.clips)
app.add_typer(models.app, name="models")
app.command()(running.prompts)
app.command()(running.jobs)
app.command()(cluster.doctor)
app.command()(cluster.download)
app.command()(cluster.submit)
app.command()(cluster.node)


def _run_command() -> None:
    output = StandardOutput(sys.stdout or io.StringIO())  # it is None if the shell has closed it
    with redirect_stdout(cast(TextIO, output)):
        try:
            app(prog_name="harness")
        finally:
            output.flush()


def main() -> None:
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # batch jobs often run in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    with redirect_stderr(cast(TextIO, StandardError(sys.stderr or io.StringIO()))):
        _run_and_report_errors()


def _run_and_report_errors() -> None:
    try:
        _run_command()
    except InputError as error:
        complain(error)
        sys.exit(EXIT_BAD_INPUT)
    except BrokenPipeError:
        sys.exit(EXIT_ABORTED)
    except OutputFailed as error:
        complain(error)
        sys.exit(EXIT_ABORTED)
    except RunAborted as error:
        complain(f"{error}. Finished work is kept, and the same command resumes it.")
        sys.exit(EXIT_ABORTED)
