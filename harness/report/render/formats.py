"""The text formats of a report. Each escapes text from a model or a file, so that it is shown and never run."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from rich import box
from rich.table import Table as RichTable

from harness.common.console import printable, stdout
from harness.report.analyses.cost import cost_table
from harness.report.analyses.methods import methods_of
from harness.report.measures.replay import selected_on
from harness.report.measures.results import Results
from harness.report.tables.table import Table

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\u0394": r"$\Delta$",
    # At the start of a row, these would be arguments of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


@dataclass(frozen=True)
class Report:
    """What a format is given to write. `data` gives the same result as JSON values, and `path` is the output file.

    Only `harness report` sets `run`. `is_arranged` says that the table follows a layout that the user asked for.
    """

    make_table: Callable[[], Table]
    data: Callable[[], object]
    path: Path | None = None
    run: Results | None = None
    is_arranged: bool = False
    transcripts: bool = True

    @cached_property
    def table(self) -> Table:
        """Made on first use, so that a format which reads every record anyway can spare the table its own pass."""
        return self.make_table()


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def write_terminal(report: Report, file: TextIO) -> None:
    table, console = report.table, stdout(file)
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))
    levels = [[each for text, count in level for each in (text, *[""] * (count - 1))] for level in table.spans()]
    for number, heading in enumerate(zip(*levels, strict=True)):
        text = "\n".join(map(_one_line, heading))
        shown.add_column(text, justify="left" if number < table.labels else "right", no_wrap=True)
    for row in table.rows:
        shown.add_row(*map(_one_line, row))
    if table.rows:
        # A narrow terminal wraps whole lines, which is ugly but cuts no number short.
        shown.width = console.measure(shown, options=console.options.update_width(10_000)).maximum
        console.print(shown, crop=False)
    console.print("\n".join([""] * bool(table.rows) + list(map(_one_line, table.notes))), soft_wrap=True)


def write_json(report: Report, file: TextIO) -> None:
    # ASCII only, so that no reply can send a control sequence to the terminal.
    print(json.dumps(report.data(), indent=2), file=file)


def _markdown_text(text: str) -> str:
    entities = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # Brackets make a link only before a parenthesis or a colon, and intervals read better without backslashes.
    return re.sub(r"[\\`*_|#$~!]|(?<=\])[(:\[]|:(?=//)|(?<=www)\.|@", r"\\\g<0>", entities)


def write_markdown(report: Report, file: TextIO) -> None:
    _write_markdown_table(report.table, file)
    if report.run:
        file.write("\n## Cost\n\n")
        _write_markdown_table(cost_table(report.run), file)
        file.write(f"\n## Methods\n\n{_markdown_text(methods_of(report.run))}\n")


def _write_markdown_table(table: Table, file: TextIO) -> None:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    if table.rows:
        file.write(line(_markdown_text(" / ".join(heading)) for heading in table.headings))
        file.write(line("---" if number < table.labels else "---:" for number in range(len(table.headings))))
        file.writelines(line(map(_markdown_text, row)) for row in table.rows)
    file.writelines(f"\n{_markdown_text(note)}\n" for note in table.notes)


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))


def write_latex(report: Report, file: TextIO) -> None:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    table = report.table
    *upper, lowest = table.spans()
    columns = "l" * table.labels + "r" * (len(table.headings) - table.labels)
    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering"]
    lines.append(rf"\caption{{{_latex_text(' '.join(table.notes))}}}")
    lines += [rf"\begin{{tabular}}{{{columns or 'l'}}}", r"\toprule"]
    for level in upper:
        lines.append(line(rf"\multicolumn{{{count}}}{{c}}{{{_latex_text(text)}}}" for text, count in level))
        ends = [sum(count for _, count in level[: at + 1]) for at in range(len(level))]
        rules = (rf"\cmidrule(lr){{{end - n + 1}-{end}}}" for (text, n), end in zip(level, ends, strict=True) if text)
        lines.append(" ".join(rules))
    lines += [line(_latex_text(text) for text, _ in lowest), r"\midrule"]
    lines += [line(re.sub(r"(?<![\w%])-(?=\d)", "$-$", _latex_text(cell)) for cell in row) for row in table.rows]
    file.writelines(f"{each}\n" for each in (*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"))


def _flat(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys are joined by underscores, but axes keep their own names."""
    found: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            found |= _flat(value, prefix if key == "axes" else f"{prefix}{key}_")
        else:
            found[prefix + key] = json.dumps(value) if isinstance(value, list) else value
    return found


def write_csv(records: Iterable[Mapping[str, Any]], file: TextIO, names: Sequence[str] = ()) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def safe(value: Any) -> Any:
        return "'" * bool(_FORMULA.match(value)) + printable(value) if isinstance(value, str) else value

    records = records if names else list(records)
    names = names or list(dict.fromkeys(name for record in records for name in record))
    # Quoted, since a spreadsheet that expects semicolons would otherwise split a value there.
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(file, lineterminator="\n").writerow(map(safe, names))
    writer.writerows([safe(record.get(name)) for name in names] for record in records)


def write_records(report: Report, file: TextIO) -> None:
    selection = report.run.selection.to_json() if report.run else {}
    if report.run and (rule := selected_on(report.run.whole)):
        selection["selected_on"] = rule
    write_csv((_flat(record | selection) for record in report.table.records), file)
