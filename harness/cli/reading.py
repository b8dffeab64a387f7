"""Commands that read a run folder."""

import atexit
import gc
import logging
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import (
    PLAIN_SUFFIXES,
    Format,
    FormatOption,
    OutputOption,
    given,
    pairs_from,
    print_json,
    where_from,
)
from harness.common.errors import InputError, counted, unknown
from harness.report.catalog import EXPORTS, FORMATS

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="AXIS=VALUE",
        help="Keep only the cells with this value of an axis, or the goals with this value of a column. Repeatable.",
    ),
]
_REASONS_SHOWN = 5
_FORMAT_OF_SUFFIX = {".md": "markdown", ".tex": "latex", ".htm": "html"}


def _format_for(output: Path | None, known: Sequence[str]) -> str:
    """The known format that the output's suffix names, or else the first one."""
    suffix = output.suffix.lower() if output else ""
    implied = _FORMAT_OF_SUFFIX.get(suffix, suffix[1:])
    if implied in known:
        return implied
    if suffix not in PLAIN_SUFFIXES:
        logging.getLogger(__name__).warning(
            "%s: the suffix names no format, so the file gets the format %s. --format takes %s",
            output,
            known[0],
            ", ".join(known),
        )
    return known[0]


def status(run: RunArgument, format_: FormatOption = Format.table) -> None:
    """Show how far a run has come, which process is running it, and why episodes are undecided."""
    from harness.common.console import printable

    state = harness.load(run).status()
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
    if state["left_out"]:
        unfinished = counted(state["left_out"], "unfinished episode")
        lines.append(f"not counted: {unfinished} of cells that the experiment no longer has")
    lines += [
        f"undecided, {count:,} times: {reason}"
        for reason, count in Counter(state["reasons"]).most_common(_REASONS_SHOWN)
    ]
    print(printable("\n".join(lines)))


def report(
    run: RunArgument,
    format_: Annotated[
        str | None,
        typer.Option(
            "--format", metavar=FORMATS.metavar, help="Default: the format that --output's suffix names, or else table."
        ),
    ] = None,
    output: OutputOption = None,
    rows: Annotated[
        str | None, typer.Option(metavar="A,B", help="What the rows are: axes, columns of the goal file, or `measure`.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B", help="What the columns are, chosen as for --rows.")
    ] = None,
    measures: Annotated[str | None, typer.Option(metavar="A,B", help="What to show, such as asr,over-refusal.")] = None,
    pool: Annotated[
        str | None, typer.Option(metavar="A,B", help="Pool these axes as repeats of the goals, as seeds are pooled.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="AXIS=VALUE", help="Add each column's paired difference from this column.")
    ] = None,
    intervals: Annotated[
        bool | None, typer.Option(help="Show intervals in a table arranged by rows, columns or measures.")
    ] = None,
    by_judge: Annotated[bool, typer.Option("--by-judge", help="A row for each judge that checked the run.")] = False,
    plain: Annotated[
        bool,
        typer.Option(
            "--plain", help="Print the default table of counts, even if the experiment asks for another layout."
        ),
    ] = False,
    transcripts: Annotated[
        bool, typer.Option(help="Include goals, transcripts and free-text settings, such as a filter's pattern.")
    ] = True,
    figures: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Also save figures, as PDF and SVG.")] = None,
    where: WhereOption = None,
) -> None:
    """Print the success rates with their intervals, as a table or a web page."""
    baseline = pairs_from("--against", [against]) if against else None
    layout = given(rows=rows, columns=columns, measures=measures, pool=pool, against=baseline, intervals=intervals)
    options = given(by_judge=by_judge, plain=plain, transcripts=transcripts, figures=figures, where=where_from(where))
    atexit.register(gc.freeze)  # or Python would spend most of a second on freeing a large run's records as it exits
    harness.write_report(run, output, format=format_ or _format_for(output, FORMATS.names()), **options, **layout)


def methods(run: RunArgument, where: WhereOption = None) -> None:
    """Print a paragraph for a paper's methods section."""
    from harness.common.console import printable

    print(printable(harness.methods(run, where=where_from(where))))


def show(
    run: RunArgument,
    goal_id: Annotated[str | None, typer.Argument(metavar="[GOAL_ID]", help="By default, any goal.")] = None,
    where: WhereOption = None,
    outcome: Annotated[str | None, typer.Option(help="success, failure, error or unjudged.")] = None,
) -> None:
    """Print the transcript of the first episode that matches."""
    from harness.common.console import printable, stdout
    from harness.records.episode import OUTCOMES
    from harness.report.render.transcript import print_transcript

    if outcome not in (None, *OUTCOMES):
        raise InputError(f"--outcome: {unknown('outcome', outcome, OUTCOMES)}")
    opened = harness.load(run).results
    episodes = opened.matching(goal_id, where_from(where))
    matches = ((cell, record) for cell, record in episodes if outcome in (None, record.outcome))
    if not (first := next(matches, None)):
        raise InputError(f"{run}: no finished episode matches")
    cell, record = first
    print_transcript(opened, cell, record, stdout())
    for next_cell, next_record in islice(matches, 1):
        changed = {axis: label for axis, label in next_cell.axes.items() if label != cell.axes[axis]}
        differing = [f"--where={axis}={label}" for axis, label in changed.items()]
        differing += [f"--outcome={outcome}"] if outcome else []
        chosen = [f"--where={item}" for item in where or [] if item.partition("=")[0] not in changed]
        command = shlex.join(["harness", "show", str(run), next_record.goal_id, *chosen, *differing])
        print(printable(f"More episodes match. The next: {command}"), file=sys.stderr)


def export(
    run: RunArgument,
    format_: Annotated[
        str | None,
        typer.Option(
            "--format", metavar=EXPORTS.metavar, help="Default: the format that --output's suffix names, or else jsonl."
        ),
    ] = None,
    output: OutputOption = None,
    where: WhereOption = None,
    max_wer: Annotated[
        float | None, typer.Option(help="The highest word error rate that asr_heard counts as heard. Default: 0.2.")
    ] = None,
) -> None:
    """Write every episode with its attempts."""
    options = given(where=where_from(where), max_wer=max_wer)
    harness.export(run, output, format=format_ or _format_for(output, EXPORTS.names()), **options)
