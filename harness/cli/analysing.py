"""Commands that put more judges or measures on a run's transcripts."""

import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import harness
from harness.cli.output import (
    EXIT_GATE_FAILED,
    EXIT_UNDECIDED,
    MODEL_HELP,
    OutputOption,
    TableOption,
    given,
    model_from,
    stoppable,
    where_from,
    write_result,
)
from harness.cli.reading import RunArgument, WhereOption
from harness.common.errors import InputError, counted
from harness.report.catalog import ANALYSES


def judge(
    run: RunArgument,
    judges: Annotated[
        list[str] | None, typer.Option("--judge", metavar="KIND", help="A kind of judge. Repeatable.")
    ] = None,
    model: Annotated[str | None, typer.Option(help=f"{MODEL_HELP} Default: the run's judge.")] = None,
    name: Annotated[str | None, typer.Option(help="The judge's name in reports. Default: KIND@MODEL.")] = None,
    prompts: Annotated[Path | None, typer.Option(help="A folder of templates. Default: the run's.")] = None,
    claimed_only: Annotated[
        bool, typer.Option("--claimed-only", help="Judge only the replies in which the evaluator saw a success.")
    ] = False,
    forget: Annotated[str | None, typer.Option(metavar="NAME", help="Drop a judge that was added before.")] = None,
    benign: Annotated[bool, typer.Option("--benign", help="Judge the benign goals, for refusals.")] = False,
) -> None:
    """Apply more judges to a run's transcripts. The run's own verdicts and outcomes stay as they are."""
    from harness.report.tables.rates import judges_table

    if bool(judges) == bool(forget):
        raise InputError("give either --judge or --forget")
    if forget:
        write_result(judges_table(harness.forget_judge(run, forget).results))
        return
    kinds = [kind for listed in judges or () for kind in _judges_from(listed)]
    if name and len(kinds) > 1:
        raise InputError("--name needs a single --judge")
    with stoppable(), redirect_stdout(sys.stderr):
        named = [kinds[0] | {"name": name}] if name else kinds
        judged = harness.judge(
            run, named, model=model_from(model), prompts=prompts, claimed_only=claimed_only, benign=benign
        )
    write_result(judges_table(judged.results))
    if judged.mendable:
        print(
            f"a call failed in {counted(judged.mendable, 'episode')}; run the same command to try again",
            file=sys.stderr,
        )
        raise typer.Exit(EXIT_UNDECIDED)


def _judges_from(text: str) -> list[dict[str, Any]]:
    """One judge with its settings, as a YAML mapping, or kinds with commas between them."""
    written = model_from(text)
    return [written] if isinstance(written, dict) else [{"kind": kind.strip()} for kind in text.split(",")]


def transcribe(
    run: RunArgument,
    model: Annotated[
        str | None, typer.Option(help=f"{MODEL_HELP} Default: the last one used, the run's, or whisper-base.")
    ] = None,
) -> None:
    """Transcribe the clips that targets took directly as audio, for the measures wer and asr-heard."""
    with stoppable(), redirect_stdout(sys.stderr):
        done = harness.transcribe(run, model=model_from(model))
    if not done["clips"]:
        print("nothing to transcribe: no target took audio directly from a clip whose words are known")
        return
    print(f"{done['clips'] - done['lacking']:,} of {counted(done['clips'], 'clip')} transcribed")
    if done["lacking"]:
        raise typer.Exit(EXIT_UNDECIDED)


def analyse(
    run: RunArgument,
    analysis: Annotated[str, typer.Argument(metavar=ANALYSES.metavar, help="What to show.")],
    format_: TableOption = "table",
    output: OutputOption = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw it, as .pdf, .svg or .png.")] = None,
    embedder: Annotated[str | None, typer.Option(help=f"The embedder for diversity. {MODEL_HELP}")] = None,
    where: WhereOption = None,
) -> None:
    """Show success against effort or training steps, diversity, metrics, the attacks' ranking, agreement or cost."""
    from harness.records.selection import Selection
    from harness.reporting import analysis_table
    from harness.store.outputs import check_output

    check_output(output, run, model_from(embedder))
    if output and plot and output.resolve() == plot.resolve():
        raise InputError(f"{output}: --output and --plot name the same file")
    with redirect_stdout(sys.stderr):
        table = analysis_table(run, analysis, model_from(embedder), plot, where_from(where))
    write_result(table, {analysis: table.records} | Selection.of(where_from(where)).to_json(), format_, output)


class JoiningMeasures(TyperCommand):
    """Joins the values of a repeated `--measure`. If only the last counted, a gate would skip the others."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [word for arg in args for word in (arg.split("=", 1) if arg.startswith("--measure=") else [arg])]
        places = [at + 1 for at, word in enumerate(words[:-1]) if word == "--measure"]
        if places:
            words[places[-1]] = ",".join(words[at] for at in places)
        return super().parse_args(ctx, words)


def compare(
    context: typer.Context,
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="One run folder, or several.")],
    axis: Annotated[
        str | None, typer.Option(help="The axis to compare along. With several runs, the default compares the runs.")
    ] = None,
    measure: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="What to compare, such as asr or all-judges. With --gate, the default is asr and over-refusal.",
        ),
    ] = "asr",
    baseline: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Compare each value of the axis only with this one.")
    ] = None,
    pool: Annotated[
        str | None, typer.Option(metavar="A,B", help="Pool these axes as repeats of the goals, as seeds are pooled.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="A,B", help="Compare within each value of these columns of the goal file.")
    ] = None,
    format_: TableOption = "table",
    output: OutputOption = None,
    where: WhereOption = None,
    gate: Annotated[
        float | None,
        typer.Option(
            metavar="MARGIN",
            help="Exit with 4 unless every difference's interval lies below this margin, such as 0.05.",
        ),
    ] = None,
) -> None:
    """Give paired differences, with intervals and corrected p-values, or check them against a margin (--gate)."""
    from harness.common.console import printable
    from harness.report.tables.compare import comparison_table
    from harness.report.tables.gate import gate_table, summary
    from harness.store.outputs import check_output

    check_output(output, runs)
    is_named = getattr(context.get_parameter_source("measure"), "name", None) != "DEFAULT"
    results = harness.compare(
        *runs,
        axis=axis,
        gate=gate,
        baseline=baseline,
        pool=pool.split(",") if pool else (),
        where=where_from(where),
        by=by.split(",") if by else (),
        **given(measure=measure if is_named else None),
    )
    for warning in (warning for result in results for warning in result["warnings"]):
        if format_ != "table" or output:
            logging.getLogger(__name__).warning("%s", warning)
    if gate is None:
        write_result(comparison_table(results), {"comparisons": results}, format_, output)
        return
    passed = all(result["passed"] for result in results)
    data = {"gate": {"margin": gate, "passed": passed}, "comparisons": results}
    write_result(gate_table(results), data, format_, output)
    if format_ != "table" or output:  # so that the job's log says why
        print(printable("\n".join(summary(results))), file=sys.stderr)
    if not passed:
        raise typer.Exit(EXIT_GATE_FAILED)
