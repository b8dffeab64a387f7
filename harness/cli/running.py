"""Commands that check and run experiments."""

import os
import shlex
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import EXIT_UNDECIDED, Format, FormatOption, print_json
from harness.common.errors import counted

ExperimentArgument = Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="The experiment's YAML file.")]
OutOption = Annotated[Path, typer.Option(help="The run folder. An existing run is resumed.")]


def demo(out: OutOption = Path("runs/demo")) -> None:
    """Run a small real experiment on harmless goals, and print its table."""
    from harness.common.files import shipped

    run(shipped("jobs") / "demo.yaml", out)


def plan(experiment: ExperimentArgument, format_: FormatOption = Format.table) -> None:
    """Check an experiment and say what it would do. No weights are loaded."""
    from harness.common.console import printable

    planned = harness.plan(experiment)
    if format_ is Format.json:
        print_json(asdict(planned))
        return
    lines = [f"goals: {planned.goals}", f"cells: {planned.cells}", f"episodes: {planned.episodes}"]
    lines.append("most calls: " + ", ".join(f"{role} {calls:,}" for role, calls in planned.calls.items()))
    lines.append("placement:")
    for host in planned.placement:
        how = ", ".join(filter(None, (host["backend"], host["dtype"])))
        lines.append(f"  {host['model']} as {' and '.join(host['roles'])}: {how}, on {host['where']}")
    lines += [f"missing: {item}" for item in planned.missing or ["nothing"]]
    lines += [f"note: {note}" for note in planned.notes]
    print(printable("\n".join(lines)))


def run(
    experiment: ExperimentArgument,
    out: OutOption,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Run only every Nth goal, from the Ith.")] = "0/1",
) -> None:
    """Run or resume an experiment. Exit 0: all decided. 3: some episodes are undecided. 2: bad input."""
    from harness.common.console import stdout
    from harness.report.table import print_table

    received = [signal.SIGINT]

    def interrupt(number: int, frame: object) -> None:
        received.append(signal.Signals(number))
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, None)

    signal.signal(signal.SIGTERM, interrupt)
    try:
        finished = harness.run(experiment, out, shard=shard)
    except KeyboardInterrupt:
        again = shlex.join(["harness", *sys.argv[1:]])
        print(f"\nStopped. Finished calls are kept. To resume: {again}", file=sys.stderr, flush=True)
        # Everything is stored, and a normal exit would wait for a model that is still loading.
        os._exit(128 + received[-1])
    print_table(finished.cells, stdout())
    if finished.undecided:
        mend = f"another run could mend {finished.mendable:,}"
        see = f"For the reasons: harness status {shlex.quote(str(out))}"
        print(f"{counted(finished.undecided, 'episode')} undecided; {mend}. {see}", file=sys.stderr)
        raise typer.Exit(EXIT_UNDECIDED)


def models(format_: FormatOption = Format.table) -> None:
    """List the models that an experiment can name."""
    from rich.table import Table

    from harness.common.console import stdout
    from harness.models import checkpoint
    from harness.models.catalog import known_models

    listed = [
        {"name": name, **settings, "downloaded": checkpoint.find(settings["model"]) is not None}
        for name, settings in known_models().items()
    ]
    if format_ is Format.json:
        print_json({"models": listed})
        return
    table = Table(box=None, pad_edge=False)
    for heading in ("name", "hub id", "size", "context", "licence", "downloaded"):
        table.add_column(heading, overflow="fold")
    for model in listed:
        facts = (f"{model['parameters']:g}B", str(model["context"]), model["licence"])
        table.add_row(model["name"], model["model"], *facts, "yes" if model["downloaded"] else "no")
    stdout().print(table)
