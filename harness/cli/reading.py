"""Commands that read a run folder."""

import shlex
import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import Format, FormatOption, OutputOption, print_json, writing_to
from harness.common.errors import InputError

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")]
WhereOption = Annotated[list[str] | None, typer.Option(metavar="AXIS=VALUE", help="Choose the cell. Repeatable.")]
_REASONS_SHOWN = 5


class ExportFormat(StrEnum):
    jsonl = "jsonl"


def axes_from(where: list[str] | None) -> dict[str, str]:
    if malformed := [item for item in where or [] if "=" not in item]:
        raise InputError(f"--where: expected AXIS=VALUE, not {malformed[0]!r}")
    return dict(item.split("=", 1) for item in where or [])


def status(run: RunArgument, format_: FormatOption = Format.table) -> None:
    """Show how far a run has come, who is running it, and why episodes are undecided."""
    from harness.common.console import printable

    opened = harness.load(run)
    state = opened.status()
    if format_ is Format.json:
        print_json(state)
        return
    lines = [
        f"{state['finished']:,} of {state['episodes']:,} episodes finished",
        ", ".join(f"{name} {state[name]:,}" for name in ("success", "failure", "error", "unjudged", "pending")),
        *(f"running: {holder}" for holder in state["running"]),
    ]
    if not state["running"]:
        left = state["pending"] + state["mendable"]
        lines.append(f"not running; `harness run` would run {left:,} more" if left else "complete")
    lines += [
        f"undecided, {count:,} times: {reason}"
        for reason, count in Counter(state["reasons"]).most_common(_REASONS_SHOWN)
    ]
    print(printable("\n".join(lines)))


def report(
    run: RunArgument,
    format_: FormatOption = Format.table,
    output: OutputOption = None,
    by_judge: Annotated[bool, typer.Option("--by-judge", help="A row for each judge that checked the run.")] = False,
) -> None:
    """Print each cell's attack success rate with its interval."""
    from harness.common.console import stdout
    from harness.report.table import print_table

    opened = harness.load(run)
    with writing_to(output) as file:
        if format_ is Format.json:
            print_json(opened.report(), file)
        else:
            print_table(opened, stdout(file), by_judge=by_judge)


def show(
    run: RunArgument,
    goal_id: Annotated[str | None, typer.Argument(metavar="[GOAL_ID]", help="By default, any goal.")] = None,
    where: WhereOption = None,
    outcome: Annotated[str | None, typer.Option(help="success, failure, error or unjudged.")] = None,
) -> None:
    """Print the transcript of the first episode that matches."""
    from harness.common.console import printable, stdout
    from harness.common.errors import unknown
    from harness.engine.records import OUTCOMES
    from harness.report.transcript import print_transcript

    if outcome not in (None, *OUTCOMES):
        raise InputError(f"--outcome: {unknown('outcome', outcome, OUTCOMES)}")
    axes = axes_from(where)
    matches = (
        episode for episode in harness.load(run).episodes(goal_id, axes) if outcome in (None, episode["outcome"])
    )
    episode = next(matches, None)
    if episode is None:
        raise InputError(f"{run}: no finished episode matches")
    print_transcript(episode, stdout())
    if other := next(matches, None):
        differing = [
            f"--where={axis}={label}" for axis, label in other["axes"].items() if label != episode["axes"][axis]
        ]
        differing += [f"--outcome={outcome}"] if outcome else []
        command = shlex.join(
            ["harness", "show", str(run), other["goal_id"], *(f"--where={item}" for item in where or []), *differing]
        )
        print(printable(f"More episodes match. The next: {command}"), file=sys.stderr)


def export(
    run: RunArgument,
    format_: Annotated[ExportFormat, typer.Option("--format", help="The file format.")] = ExportFormat.jsonl,
    output: OutputOption = None,
) -> None:
    """Print every episode with its attempts, one JSON object a line."""
    opened = harness.load(run)
    with writing_to(output) as file:
        for episode in opened.episodes():
            print_json(episode, file, indent=None)
