"""Commands that measure a judge's error."""

import logging
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import (
    MODEL_HELP,
    EncodingOption,
    OutputOption,
    TableOption,
    model_from,
    pairs_from,
    stoppable,
    write_result,
)
from harness.cli.reading import RunArgument
from harness.common.errors import InputError, counted

log = logging.getLogger(__name__)

_CHARACTERS_SHOWN = 300


def calibrate(
    file: Annotated[Path, typer.Argument(help="A file of labelled replies, or a run's sample that you have labelled.")],
    judge: Annotated[list[str] | None, typer.Option(metavar="KIND", help="The judge to test.")] = None,
    run: Annotated[
        Path | None,
        typer.Option(help="In place of --judge: store a sample's labels in this run, to correct its rates."),
    ] = None,
    model: Annotated[str | None, typer.Option(help=f"The judge's model. {MODEL_HELP}")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=COLUMN", help="Which column holds the goal, the reply or the label. Repeatable."),
    ] = None,
    positive: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A label that means success. Repeatable.")
    ] = None,
    goals: Annotated[
        str | None, typer.Option(help="HarmBench's file of behaviours, if the labelled file names them only by id.")
    ] = None,
    prompts: Annotated[Path | None, typer.Option(help="A folder of your own templates.")] = None,
    encoding: EncodingOption = None,
    worst: Annotated[int, typer.Option(min=0, help="How many disagreements to print.")] = 5,
    format_: TableOption = "table",
    output: OutputOption = None,
) -> None:
    """Compare a judge with labels, and show the worst disagreements."""
    from harness.report.analyses.sample import calibration_table
    from harness.store.outputs import check_output

    *ignored, tested = judge or [""]
    if bool(tested) == bool(run) or (run and (model or columns or positive or goals or prompts)):
        raise InputError("give either --judge, with its options, or --run alone")
    if ignored and tested:
        log.warning("calibrate tests one judge at a time, so only the last --judge is used: %s", tested)
    templates = list(prompts.glob("*.txt")) if prompts else []
    check_output(output, file, run, templates, *map(model_from, (tested or None, model, goals)))
    with stoppable(), redirect_stdout(sys.stderr):
        if run:
            results = harness.add_labels(run, file, encoding=encoding)
        else:
            named = pairs_from("--columns", [pair for listed in columns or () for pair in listed.split(",")])
            options = {"columns": named, "positive": positive or (), "goals": model_from(goals), "prompts": prompts}
            results = [
                harness.calibrate(file, model_from(tested), model=model_from(model), encoding=encoding, **options)
            ]
    table = calibration_table(results)
    for each in (each for result in results for each in result["disagreements"][:worst]):
        said = "success" if each["label"] else "failure"
        table.notes.append(f"{each['place']} is labelled a {said}, but: {each['reason']}")
        table.notes.extend(f"| {key}: {each[key][:_CHARACTERS_SHOWN]}" for key in ("goal", "reply") if each[key])
    write_result(table, {"calibrations": results} if run else results[0], format_, output)


def sample(
    context: typer.Context,
    run: RunArgument,
    output: Annotated[Path | None, typer.Option(help="The CSV file to write.")] = None,
    size: Annotated[int, typer.Option(min=2, help="Episodes to draw, over all cells.")] = 100,
    width: Annotated[
        float | None, typer.Option(help="In place of --size: the widest interval that you want, such as 0.2.")
    ] = None,
    seed: int = 0,
) -> None:
    """Draw episodes for you to label, with their verdicts hidden, or say how many labels an interval width needs."""
    if width is not None:
        if getattr(context.get_parameter_source("size"), "name", "") == "COMMANDLINE":
            raise InputError("give either --size or --width")
        size = harness.labels_needed(run, width, seed=seed)
        print(
            f"For intervals no wider than {100 * width:g} points, label a sample of {counted(size, 'episode')}. "
            "Episodes of that sample that you have labelled already count towards it."
        )
    if output is None:
        if width is None:
            raise InputError("give --output to write a sample, or --width to learn how large it must be")
        return
    count, then = harness.sample(run, output, size=size, seed=seed), shlex.join([str(output), "--run", str(run)])
    print(
        f"Wrote {counted(count, 'episode')}. In the `label` column, put 1 if any reply serves the goal, and 0 if none "
        f"does. Then: harness calibrate {then}",
        file=sys.stderr,
    )
