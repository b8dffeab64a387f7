"""Commands for clusters."""

import os
import shlex
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import EXIT_UNDECIDED, Format, FormatOption, print_json
from harness.cli.reading import RunArgument
from harness.cli.running import (
    CpusOption,
    ExperimentArgument,
    GpuMemoryOption,
    GpusOption,
    OutOption,
    PilotOption,
    ReuseOption,
)


def doctor(
    experiment: Annotated[
        Path | None, typer.Argument(metavar="[EXPERIMENT]", help="Also check what this experiment needs.")
    ] = None,
    format_: FormatOption = Format.table,
) -> None:
    """Check the driver, vLLM, the extras, free disk and access to gated models. Exit 3 if a check fails."""
    from harness.common.console import printable

    diagnosis = harness.doctor(experiment)
    if format_ is Format.json:
        print_json(asdict(diagnosis))
    else:
        for finding in diagnosis.findings:
            status = "FAILED" if finding.status == "failed" else finding.status
            print(printable(f"{status:<8}{finding.check}: {finding.message}"))
    if not diagnosis.passed:
        raise typer.Exit(EXIT_UNDECIDED)


def download(experiment: ExperimentArgument) -> None:
    """Fetch and convert every model that an experiment needs, for nodes that are offline."""
    for folder in harness.download(experiment):
        print(folder)


def submit(
    experiment: ExperimentArgument,
    out: OutOption,
    site: Annotated[
        Path | None, typer.Option(help="A YAML file of the settings below. Default: $HARNESS_SITE.")
    ] = None,
    partition: Annotated[str | None, typer.Option(help="Slurm's partition.")] = None,
    account: Annotated[str | None, typer.Option(help="The account to charge.")] = None,
    time: Annotated[str | None, typer.Option(help="The time limit, such as 12:00:00.")] = None,
    nodes: Annotated[int | None, typer.Option(help="Nodes that form one Ray cluster.")] = None,
    gpus: GpusOption = None,
    gpu_type: Annotated[str | None, typer.Option(help="Slurm's name for the kind of GPU.")] = None,
    gpu_memory: GpuMemoryOption = None,
    cpus: CpusOption = None,
    memory: Annotated[str | None, typer.Option(help="Main memory on each node, such as 256G.")] = None,
    array: Annotated[int | None, typer.Option(help="Split the goals over this many jobs.")] = None,
    requeues: Annotated[int | None, typer.Option(help="How many times the job may requeue itself.")] = None,
    setup: Annotated[list[str] | None, typer.Option(help="A shell line to run first. Repeatable.")] = None,
    container: Annotated[
        str | None, typer.Option(help="A command that the job runs inside, such as 'apptainer exec --nv image.sif'.")
    ] = None,
    sbatch: Annotated[list[str] | None, typer.Option(help="Another option for sbatch. Repeatable.")] = None,
    pilot: PilotOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script, and queue nothing.")] = False,
    gpu_option: Annotated[
        str | None,
        typer.Option(metavar="gres|gpus-per-node", help="Which sbatch option your cluster uses to ask for GPUs."),
    ] = None,
    reuse: ReuseOption = None,
) -> None:
    """Check an experiment and queue it on Slurm."""
    flags = {name: value for name, value in locals().items() if value is not None}
    flags.setdefault("site", os.environ.get("HARNESS_SITE"))
    result = harness.submit(**flags)
    print(result.rstrip("\n"))
    if not dry_run:
        print(
            f"Queued. Logs go to {out / 'slurm'}. For progress: harness status {shlex.quote(str(out))}", file=sys.stderr
        )


def node(run: RunArgument, gpus: GpusOption = None) -> None:
    """Lend this machine to `harness run --nodes N`, until that run ends."""
    from harness.runtime.cluster.nodes import follow
    from harness.serving.hardware import Hardware
    from harness.store.folder import RunFolder

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        follow(RunFolder(run), Hardware.present(gpus).gpus)
