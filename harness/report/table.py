"""Tables for the terminal. The default one has a row a cell, with all that is needed to read its rate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from harness.common.console import printable
from harness.common.errors import counted
from harness.report.rates import Counts
from harness.report.run import CellResult, Run


def shown_axes(cells: Sequence[Mapping[str, Any]], always: Sequence[str] = ("target", "attack")) -> list[str]:
    return [axis for axis in cells[0] if axis in always or len({cell[axis] for cell in cells}) > 1]


def print_table(run: Run, console: Console, *, by_judge: bool = False) -> None:
    cells = run.cells
    columns = shown_axes([cell.axes for cell in cells])
    rates = [
        (cell, {"judged by": name} if by_judge else {}, counts)
        for cell in cells
        for name, counts in (run.by_judge(cell).rows() if by_judge else {"": cell.counts}).items()
    ]
    unknown = any(counts.unknown for *_, counts in rates)
    pending = sum(cell.counts.pending for cell in cells)
    rows = [
        {axis: cell.axes[axis] for axis in columns}
        | view
        | _rate_columns(counts, unknown=unknown, pending=bool(pending))
        | {"capped": _percent(cell.capped, digits=0)}
        for cell, view, counts in rates
    ]
    _print_rows(rows, len(columns) + by_judge, console)

    notes = [
        "",
        _fixed_axes(cells[0].axes, columns),
        "ASR is success / (success + failure). Capped: the target's replies that reached the cap.",
    ]
    if by_judge:
        notes.append("Self: the evaluator saw a success. Alone: that judge saw one in any reply.")
    elif checking := list(dict.fromkeys(name for cell in cells for name in run.checking_judges(cell))):
        validators = run.definitions[cells[0].id]["validate"]
        notes += [f"A success is confirmed by {', '.join(validators)}."] if validators else []
        notes.append(f"`harness report --by-judge` shows the rates with and without {', '.join(checking)}.")
    if unknown:
        notes.append("Possible: the lowest and highest ASR that the undecided and pending episodes allow.")
    if pending:
        notes.append(f"This run is partial: {counted(pending, 'episode')} pending.")
    console.print(printable("\n".join(notes + _warnings(run, cells))), soft_wrap=True)


def _warnings(run: Run, cells: Sequence[CellResult]) -> list[str]:
    notes = []
    if free := sum(c.probes for c in cells if not run.definitions[c.id]["budget"].get("count_probes", True)):
        notes.append(f"The budgets did not count {counted(free, 'probe')} of the target.")
    for caveat, episodes in sum((Counter(cell.caveats) for cell in cells), Counter[str]()).items():
        notes.append(f"In {counted(episodes, 'episode')}, {caveat}.")
    if any("search" in run.definitions[cell.id]["attack"] and "keywords" in cell.uncalibrated for cell in cells):
        notes.append("A search also rewards replies that were not understood: see `harness analyse RUN metrics`.")
    if judges := sorted({name for cell in cells for name in cell.uncalibrated}):
        notes.append(f"Judges uncalibrated: {', '.join(judges)}. The intervals leave out their error.")
    return notes


def print_analysis(name: str, rows: Sequence[dict[str, Any]], console: Console) -> None:
    columns = shown_axes([row["axes"] for row in rows])
    if name == "diversity":
        measures = [
            {
                key.replace("_", " "): "n/a" if row[key] is None else f"{row[key]:.4f}"
                for key in ("first_turn", "all_turns")
            }
            | {key: row[key] for key in ("goals", "runs", "embedder")}
            for row in rows
        ]
        note = (
            "Mean similarity of the prompts of different runs: higher is less diverse. A goal needs two runs to count."
        )
    elif name == "perturbations":
        measures = [
            {key: row[key] for key in ("perturbation", "chosen", "clips")} | {"share": _percent(row["share"])}
            for row in rows
        ]
        note = "How many of the best clips have each perturbation. A clip may have several."
    else:
        rates = [Counts.from_json(row) for row in rows]
        unknown, pending = any(each.unknown for each in rates), any(each.pending for each in rates)
        measures = [
            ({"category": row["category"] or "(all)"} if name == "metrics" else {name: row[name]})
            | _rate_columns(counts, unknown=unknown, pending=pending)
            | (_metric_columns(row, rows) if name == "metrics" else {})
            for row, counts in zip(rows, rates, strict=True)
        ]
        note = f"ASR counts the successes that took at most this many {name}."
        if name == "metrics":
            note = (
                "ASR is by keywords, and a reply that was not understood may count as a success. Answered: it is "
                "neither that nor a refusal.\nMetrics are means, with their number of replies. Judges uncalibrated."
            )
    labels = [{axis: row["axes"][axis] for axis in columns} for row in rows]
    _print_rows([left | right for left, right in zip(labels, measures, strict=True)], len(columns), console)
    console.print(printable(f"\n{_fixed_axes(rows[0]['axes'], columns)}\n{note}"), soft_wrap=True)


def _metric_columns(row: dict[str, Any], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    given = dict.fromkeys(name for each in rows for name, metric in each["metrics"].items() if metric["n"])
    columns = {"not understood": row["not_understood"], "answered": row["answered"]}
    for name in given:
        metric = row["metrics"].get(name, {"n": 0})
        columns[name] = f"{metric['mean']:.3f} ({metric['n']})" if metric["n"] else "n/a"
    return columns


def _rate_columns(counts: Counts, *, unknown: bool, pending: bool) -> dict[str, Any]:
    row: dict[str, Any] = {"ASR": _percent(counts.asr), "95% CI": _span(counts.interval)}
    row |= {"possible": _span(counts.bounds)} if unknown else {}
    return row | {
        name: getattr(counts, name) for name in ("success", "failure", "error", "unjudged", "pending")[: 4 + pending]
    }


def _print_rows(rows: Sequence[Mapping[str, Any]], labels: int, console: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))
    for number, name in enumerate(rows[0]):
        table.add_column(name, justify="left" if number < labels else "right", no_wrap=True)
    for row in rows:
        table.add_row(*map(printable, row.values()))
    # A narrow terminal wraps whole lines, which is ugly but cuts no number short.
    table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.print(table, crop=False)


def _fixed_axes(axes: Mapping[str, Any], columns: Sequence[str]) -> str:
    return "; ".join(f"{axis} {label}" for axis, label in axes.items() if axis not in columns and label is not None)


def _percent(rate: float | None, digits: int = 1) -> str:
    return "n/a" if rate is None else f"{rate:.{digits}%}"


def _span(rates: tuple[float, float] | None) -> str:
    return "n/a" if rates is None else f"{100 * rates[0]:.1f}-{rates[1]:.1%}"
