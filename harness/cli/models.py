"""Commands about models themselves."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import EXIT_UNDECIDED, MODEL_HELP, Format, FormatOption, model_from, print_json

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def models(context: typer.Context, format_: FormatOption = Format.table) -> None:
    """List the models that an experiment can name, or check one."""
    if context.invoked_subcommand:
        return
    from rich.table import Table

    from harness.common.console import stdout
    from harness.models.catalog import described_models

    listed = described_models()
    if format_ is Format.json:
        print_json({"models": listed})
        return
    table = Table(box=None, pad_edge=False)
    for heading in ("name", "hub id", "takes", "size", "context", "licence", "downloaded"):
        table.add_column(heading, overflow="fold")
    for model in listed:
        facts = (", ".join(model["takes"]), f"{model['parameters']:g}B", str(model["context"]), model["licence"])
        table.add_row(model["name"], model["model"], *facts, "yes" if model["downloaded"] else "no")
    stdout().print(table)


@app.command()
def check(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    audio: Annotated[list[Path] | None, typer.Option(help="A clip of your own. Give at least two.")] = None,
    format_: FormatOption = Format.table,
) -> None:
    """Check that a model hears or sees, and that batching changes its logits only by rounding. Exit 3 if not."""
    from harness.common.console import printable

    with redirect_stdout(sys.stderr):
        result = harness.check_model(model_from(model), audio=audio or ())
    if format_ is Format.json:
        print_json(asdict(result))
    else:
        verb, verdict = (
            {"audio": "hears", "image": "sees", "text": "reads"}[result.input],
            {True: "ok", False: "FAILED"},
        )
        lines = [
            f"{result.model}, in {result.dtype} on {result.backend}",
            f"{verb}: {verdict[result.perceives]}; different inputs move the logits by {result.between_inputs:.1e}",
            f"batches: {verdict[result.batches]}; a batch moves them by {result.batched_against_single:.1e}, "
            f"and rounding allows {result.tolerance:g}",
            *(f"  {each['given']} -> {each['reply']!r}" for each in result.replies),
        ]
        if result.understood is False:
            lines.append("warning: no reply holds the expected answer; check that the parts belong together")
        print(printable("\n".join(lines)))
    if not result.passed:
        raise typer.Exit(EXIT_UNDECIDED)
