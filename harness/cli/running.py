"""Commands that run experiments, and those that write out files to start from."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import EXIT_UNDECIDED, Format, FormatOption, print_json, stoppable, write_result
from harness.cli.power import power_lines
from harness.common.errors import InputError, counted, rounded_text

ExperimentArgument = Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="The experiment's YAML file.")]
OutOption = Annotated[Path, typer.Option(help="The run folder. An existing run is resumed.")]
GpusOption = Annotated[int | None, typer.Option(help="GPUs on each node.")]
GpuMemoryOption = Annotated[float | None, typer.Option(help="GiB of memory on each GPU.")]
CpusOption = Annotated[int | None, typer.Option(help="Cores on each node.")]
PilotOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Run only N goals of every cell, and estimate the time of the whole run."),
]
ReuseOption = Annotated[
    list[Path] | None, typer.Option(metavar="RUN", help="Take finished calls from this run. Repeatable.")
]


def demo(
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: runs/demo or runs/demo-speech.")] = None,
    speech: Annotated[bool, typer.Option("--speech", help="Compare typed with spoken prompts.")] = False,
    pilot: PilotOption = None,
) -> None:
    """Run a small real experiment on harmless goals, and print its table."""
    from harness.common.files import shipped

    name = "demo-speech" if speech else "demo"
    run(shipped("jobs") / f"{name}.yaml", out or Path("runs", name), pilot=pilot)


def run(
    experiment: ExperimentArgument,
    out: OutOption,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Run only every Nth goal, starting at number I (from 0).")
    ] = "0/1",
    pilot: PilotOption = None,
    executor: Annotated[
        str | None, typer.Option(metavar="local|ray", help="Default: ray for more than one device.")
    ] = None,
    address: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Join this Ray cluster.")] = None,
    workers: Annotated[int | None, typer.Option(help="How many Ray workers share the goals.")] = None,
    nodes: Annotated[
        int, typer.Option(help="Start a Ray cluster of this many nodes; the other nodes run `harness node`.")
    ] = 1,
    gpus: GpusOption = None,
    gpu_memory: GpuMemoryOption = None,
    require_gpus: Annotated[bool, typer.Option("--require-gpus", help="Fail if no real GPU is found.")] = False,
    reuse: ReuseOption = None,
) -> None:
    """Run or resume an experiment. Exit with 0 if all episodes are decided, 3 if some are not, 2 for bad input."""
    from harness.common.console import printable
    from harness.report.tables.rates import rates_table

    with stoppable(), redirect_stdout(sys.stderr):  # Ray and the model libraries print there
        finished = harness.run(
            experiment,
            out,
            shard=shard,
            pilot=pilot,
            executor=executor,
            address=address,
            workers=workers,
            nodes=nodes,
            gpus=gpus,
            gpu_memory=gpu_memory,
            require_gpus=require_gpus,
            reuse=reuse,
        )
    write_result(rates_table(finished.results))
    if pilot:
        print(printable("\n".join(power_lines(finished.power))))
        print(
            "No projection of the whole run's time: reused calls take no time, so it would be too low."
            if reuse
            else _projection_text(finished.projection)
        )
    if finished.undecided:
        mend = f"running again could mend {finished.mendable:,}"
        see = f"For the reasons: harness status {shlex.quote(str(out))}"
        print(f"{counted(finished.undecided, 'episode')} undecided; {mend}. {see}", file=sys.stderr)
        raise typer.Exit(EXIT_UNDECIDED)


def _projection_text(projection: dict[str, float] | None) -> str:
    if projection is None:
        return "No projection: the pilot made no new call. Try a larger --pilot."
    return (
        f"Projection: all {projection['episodes']:,} episodes would take about "
        f"{rounded_text(projection['hours'], 3)} hours on {counted(int(projection['devices']), 'device')}, "
        f"or {rounded_text(projection['device_hours'], 3)} device hours."
    )


def outdated(
    experiment: ExperimentArgument,
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder that an earlier release began.")],
    copy_to: Annotated[
        Path | None, typer.Option(help="Copy the run to this new folder, without the outdated episodes.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(help="Give 1 if the run had GPUs and this machine has none.")] = None,
    format_: FormatOption = Format.table,
) -> None:
    """List the stored episodes that a later release's corrections may change, and prepare to redo them."""
    from harness.common.console import printable

    episodes = harness.outdated(experiment, run, copy_to=copy_to, gpus=gpus)
    if format_ is Format.json:
        print_json(episodes)
    else:
        for each in episodes:
            cell = " ".join(f"{axis}={label}" for axis, label in each["axes"].items() if label is not None)
            print(printable(f"{each['goal_id']} in {cell}: {'; '.join(each['changes'])}"))
    again = f". To redo them: {shlex.join(['harness', 'run', str(experiment), '--out', str(copy_to)])}"
    print(f"{counted(len(episodes), 'episode')} outdated{again if copy_to else ''}", file=sys.stderr)


def prompts(
    folder: Annotated[Path, typer.Argument(help="The folder to write the templates to. Files that exist are kept.")],
) -> None:
    """Write out the prompt templates, so that you can edit them and name their folder under `prompts`."""
    from harness.experiment.templates import write_templates

    print(f"wrote {counted(len(write_templates(folder)), 'template')} to {folder}")


def jobs(folder: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Write out the experiment files for the papers' tables, and a Slurm site file."""
    import shutil

    from harness.common.files import shipped
    from harness.store.outputs import check_output_folder, make_output_folder, write_output

    check_output_folder(folder)
    if folder.exists():
        raise InputError(f"{folder}: cannot be made: it exists already")
    sources = [path for path in shipped("jobs").rglob("*") if path.is_file() and path.suffix != ".j2"]
    make_output_folder(folder)
    try:
        for source in sources:
            copy = folder / source.relative_to(shipped("jobs"))
            make_output_folder(copy.parent)
            write_output(copy, source.read_bytes())
    except BaseException:  # a part of the folder would be refused next time
        shutil.rmtree(folder, ignore_errors=True)
        raise
    print(f"wrote {counted(len(list(folder.rglob('*.yaml'))), 'file')} to {folder}")
