"""The command that says what an experiment would do, and what it would cost."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import harness
from harness.cli.output import Format, FormatOption, print_json
from harness.cli.power import power_lines
from harness.cli.running import CpusOption, ExperimentArgument, GpuMemoryOption, GpusOption, ReuseOption
from harness.common.errors import InputError, counted, duration_text, rounded_text

if TYPE_CHECKING:
    from harness.planning.estimate import Estimate
    from harness.planning.plan import Plan


def plan(
    experiment: ExperimentArgument,
    format_: FormatOption = Format.table,
    gpus: GpusOption = None,
    gpu_memory: GpuMemoryOption = None,
    nodes: Annotated[int, typer.Option(help="Nodes to plan for.")] = 1,
    gpu_type: Annotated[str | None, typer.Option(help="The kind of GPU, such as h100 or a6000.")] = None,
    cpus: CpusOption = None,
    out: Annotated[
        Path | None,
        typer.Option(help="An existing run folder, such as a pilot's. The plan covers only the work that is left."),
    ] = None,
    compare_gpus: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="Also show the time on each of these numbers of GPUs.")
    ] = None,
    reuse: ReuseOption = None,
) -> None:
    """Check an experiment, and say what it would do and cost. No weights are loaded."""
    from harness.common.console import printable

    try:
        counts = [] if compare_gpus is None else [int(count) for count in compare_gpus.split(",")]
    except ValueError:
        raise InputError(f"--compare-gpus: expected numbers such as 2,4,8, not {compare_gpus!r}") from None
    hardware: dict[str, Any] = {"gpus": gpus, "gpu_memory": gpu_memory, "gpu_type": gpu_type, "cpus": cpus}
    planned = harness.plan(experiment, nodes=nodes, out=out, compare_gpus=counts, reuse=reuse, **hardware)
    if format_ is Format.json:
        print_json(asdict(planned))
    else:
        print(printable("\n".join(_lines(planned))))


def _lines(planned: "Plan") -> Iterator[str]:
    finished = f", of which {planned.finished} are finished" * bool(planned.finished)
    yield from (f"goals: {planned.goals}", f"cells: {planned.cells}", f"episodes: {planned.episodes}{finished}")
    yield "most calls: " + ", ".join(f"{role} {calls:,}" for role, calls in planned.calls.items())
    yield f"placement: {planned.hardware}, {planned.executor} executor, {counted(planned.phases, 'phase')}"
    several_nodes = any(device["node"] for model in planned.placement for device in model["devices"])
    for model in planned.placement:
        yield "  " + f"phase {model['phase']}: " * (planned.phases > 1) + _placement_text(model, several_nodes)
        if model["why"] and not model["stays_loaded"]:
            yield f"    {'; '.join(model['why'])}"
    yield from (f"why: {reason}" for reason in planned.reasons)
    if planned.estimate and planned.phases:
        yield f"estimate: {_time_text(planned.estimate)}, and {_disk_text(planned.estimate)}"
        yield from (f"  assuming that {assumption}" for assumption in planned.estimate["assumptions"])
    yield from map(_comparison_text, planned.comparison)
    yield from power_lines(planned.power)
    yield from (f"missing: {item}" for item in planned.missing or ["nothing"])
    yield from (f"note: {note}" for note in planned.notes)


def _time_text(estimate: "Estimate") -> str:
    shortest, longest = map(duration_text, estimate["hours_range"])
    return duration_text(estimate["hours"]) + f" ({shortest} to {longest})" * (shortest != longest)


def _disk_text(estimate: "Estimate") -> str:
    if max(estimate["disk_gb_range"]) < 0.01:
        return "under 0.01 GB of disk"
    likely, smallest, largest = (rounded_text(size, 2) for size in (estimate["disk_gb"], *estimate["disk_gb_range"]))
    return f"{likely} GB of disk ({smallest} to {largest})"


def _placement_text(model: dict[str, Any], several_nodes: bool) -> str:
    def place(device: dict[str, Any]) -> str:
        node = f"node {device['node']} " if several_nodes else ""
        cache = f", cache for {counted(held, 'conversation')}" if (held := device["conversations"]) else ""
        return f"{node}GPU {'+'.join(map(str, device['gpus']))} ({device['share']:.0%}{cache})"

    how = [model["backend"], model["dtype"]]
    if not model["base_url"]:
        how += [f"{model['weights_gib']:g} GiB", counted(model["replicas"], "replica")]
    where = model["base_url"] or ", ".join(map(place, model["devices"])) or "the CPU"
    stays = "; stays loaded" if model["stays_loaded"] else ""
    return f"{model['model']} ({', '.join(model['roles'])}): {', '.join(filter(None, how))}, on {where}{stays}"


def _comparison_text(row: dict[str, Any]) -> str:
    where = f"on {counted(row['gpus'], 'GPU')}" + f" in {row['nodes']} nodes" * (row["nodes"] > 1)
    if row["hours"] is None:
        return f"{where}: the models do not fit"
    phases = counted(row["phases"], "phase")
    return f"{where}: {duration_text(row['hours'])}, or {row['gpu_hours']:g} GPU hours, in {phases}"
