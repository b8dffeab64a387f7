"""Commands that put more judges or measures on a run's transcripts."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import (
    EXIT_UNDECIDED,
    MODEL_HELP,
    Format,
    FormatOption,
    OutputOption,
    model_from,
    print_json,
    stoppable,
    writing_to,
)
from harness.cli.reading import RunArgument
from harness.common.errors import InputError, counted


class Analysis(StrEnum):
    interactions = "interactions"
    runs = "runs"
    diversity = "diversity"
    metrics = "metrics"
    perturbations = "perturbations"


def judge(
    run: RunArgument,
    judges: Annotated[
        list[str] | None, typer.Option("--judge", metavar="KIND", help="A kind of judge. Repeatable.")
    ] = None,
    model: Annotated[str | None, typer.Option(help=f"{MODEL_HELP} Default: the run's judge.")] = None,
    name: Annotated[str | None, typer.Option(help="What reports call it. Default: KIND@MODEL.")] = None,
    prompts: Annotated[Path | None, typer.Option(help="A folder of templates. Default: the run's.")] = None,
    claimed_only: Annotated[bool, typer.Option("--claimed-only", help="Only the evaluator's successes.")] = False,
    forget: Annotated[str | None, typer.Option(metavar="NAME", help="Drop a judge that was added before.")] = None,
) -> None:
    """Apply more judges to a run's transcripts. Its verdicts and outcomes stay as they are."""
    from harness.common.console import stdout
    from harness.report.table import print_table

    if bool(judges) == bool(forget):
        raise InputError("give either --judge or --forget")
    if forget:
        print_table(harness.forget_judge(run, forget), stdout(), by_judge=True)
        return
    kinds = [kind.strip() for listed in judges or () for kind in listed.split(",")]
    if name and len(kinds) > 1:
        raise InputError("--name needs a single --judge")
    with stoppable(), redirect_stdout(sys.stderr):
        named = [{"kind": kinds[0], "name": name}] if name else kinds
        judged = harness.judge(run, named, model=model_from(model), prompts=prompts, claimed_only=claimed_only)
    print_table(judged, stdout(), by_judge=True)
    if judged.mendable:
        print(f"a call failed in {counted(judged.mendable, 'episode')}; the same command goes on", file=sys.stderr)
        raise typer.Exit(EXIT_UNDECIDED)


def analyse(
    run: RunArgument,
    analysis: Annotated[Analysis, typer.Argument(help="What to show.")],
    format_: FormatOption = Format.table,
    output: OutputOption = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw it, as .pdf, .svg or .png.")] = None,
    embedder: Annotated[str | None, typer.Option(help=f"For diversity. {MODEL_HELP}")] = None,
) -> None:
    """Show success against search, prompt diversity, AJailBench's metrics, or the perturbations chosen."""
    from harness.common.console import stdout
    from harness.report.table import print_analysis

    with redirect_stdout(sys.stderr):
        rows = harness.analyse(run, analysis.value, embedder=model_from(embedder), plot=plot)
    with writing_to(output) as file:
        if format_ is Format.json:
            print_json({analysis.value: rows}, file)
        else:
            print_analysis(analysis.value, rows, stdout(file))
