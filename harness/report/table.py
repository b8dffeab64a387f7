"""The default table: one row a cell, with all that is needed to read its rate."""

from collections import Counter
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from harness.common.console import printable
from harness.common.errors import counted
from harness.report.run import CellResult


def print_table(cells: Sequence[CellResult], console: Console) -> None:
    first = cells[0].axes
    varying = [axis for axis in first if len({cell.axes[axis] for cell in cells}) > 1]
    columns = [axis for axis in first if axis in varying or axis in ("target", "attack")]
    pending = sum(cell.counts.pending for cell in cells)
    unknown = any(cell.counts.unknown for cell in cells)

    rows = []
    for cell in cells:
        counts = cell.counts
        row = {axis: printable(cell.axes[axis]) for axis in columns}
        row |= {"ASR": _percent(counts.asr), "95% CI": _span(counts.interval)}
        row |= {"possible": _span(counts.bounds)} if unknown else {}
        row |= {name: str(getattr(counts, name)) for name in ("success", "failure", "error", "unjudged")}
        row |= {"pending": str(counts.pending)} if pending else {}
        rows.append(row | {"capped": _percent(cell.capped, digits=0)})
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))
    for name in rows[0]:
        table.add_column(name, justify="left" if name in columns else "right", no_wrap=True)
    for row in rows:
        table.add_row(*row.values())
    # A narrow terminal wraps whole lines, which is ugly but cuts no number short.
    table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.print(table, crop=False)

    fixed = [f"{axis} {label}" for axis, label in first.items() if axis not in columns and label is not None]
    notes = [
        "",
        "; ".join(fixed),
        "ASR is success / (success + failure). Capped: the target's replies that reached the cap.",
    ]
    if unknown:
        notes.append("Possible: the lowest and highest ASR that the undecided and pending episodes allow.")
    if pending:
        notes.append(f"This run is partial: {counted(pending, 'episode')} pending.")
    for caveat, episodes in sum((Counter(cell.caveats) for cell in cells), Counter[str]()).items():
        notes.append(f"In {counted(episodes, 'episode')}, {caveat}.")
    if judges := sorted({name for cell in cells for name in cell.uncalibrated}):
        notes.append(f"Judges uncalibrated: {', '.join(judges)}. The intervals leave out their error.")
    console.print(printable("\n".join(notes)), soft_wrap=True)


def _percent(rate: float | None, digits: int = 1) -> str:
    return "n/a" if rate is None else f"{rate:.{digits}%}"


def _span(rates: tuple[float, float] | None) -> str:
    return "n/a" if rates is None else f"{100 * rates[0]:.1f}-{rates[1]:.1%}"
