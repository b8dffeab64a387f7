"""A report as one web page, which needs no server and no network."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import jinja2

from harness.common.console import printable
from harness.common.errors import counted
from harness.common.writing import is_stream
from harness.records.episode import EpisodeRecord
from harness.report.analyses.agreement import Agreement
from harness.report.analyses.cost import cost_table
from harness.report.analyses.curves import SuccessCurve
from harness.report.analyses.methods import methods_of
from harness.report.analyses.ranking import ranking_rows, ranking_table
from harness.report.measures.reader import CellResult
from harness.report.measures.replay import replay_notes
from harness.report.measures.results import Results
from harness.report.render.formats import Report
from harness.report.render.page.columns import columns_of, label_text, left_out_of_table
from harness.report.render.page.effects import effects_of
from harness.report.render.page.extremes import extremes_of
from harness.report.render.page.heat import heat_map_of
from harness.report.render.page.links import Links
from harness.report.render.page.plots import plots_of
from harness.report.render.page.search import SearchTables
from harness.report.render.page.transcripts import Blobs, transcripts_of
from harness.report.render.page.undecided import Undecided
from harness.report.render.page.workers import Task, started
from harness.report.tables.rates import cautions, judges_table
from harness.report.tables.table import Table, fixed_axes, group_labels, percent, span

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
)
_TEMPLATES.filters |= {
    "counted": counted,
    "label": label_text,
    "number": "{:,}".format,
    "percent": percent,
    "points": lambda change: f"{100 * change:+.1f}".replace("-", "\N{MINUS SIGN}"),
    "span": span,
}


def write_page(report: Report, file: TextIO) -> None:
    """A result that is not a run's report, such as a comparison, gives a page with only its table."""
    path = report.path if report.run and report.path and not is_stream(report.path) else None
    with closing(Blobs(path.with_suffix(".files") if path else None)) as blobs:
        if report.run:
            values = _sections(report.run, report, blobs)
        else:
            values = {"name": "Table", "alone": report.table, "index": None}
        file.writelines(_TEMPLATES.get_template("page.html").generate(values))
        file.flush()
        blobs.publish()


def _sections(run: Results, report: Report, blobs: Blobs) -> dict[str, Any]:
    curve, agreement = SuccessCurve("interactions"), Agreement(run)
    undecided, search = Undecided(run), SearchTables(run)

    def episodes() -> Iterator[tuple[CellResult, EpisodeRecord]]:
        """One pass over the records feeds every section that needs them."""
        for cell, record in run.scan():
            undecided.add(cell, record)
            if record.goal_id in run.attacked:
                search.add(cell, record)
                curve.add(cell, record)
                agreement.add(cell, record)
            yield cell, record

    labels, index = group_labels([group.axes for group in run.groups()]), None
    with _awaiting_caveats_and_cost(run) as awaited_cost:
        if report.transcripts:
            index = transcripts_of(run, episodes(), blobs) | {"labels": labels, "folder": blobs.folder_in_use}
        else:
            deque(episodes(), maxlen=0)
        cost = awaited_cost()
    tasks: dict[str, Task] = {
        "figures": partial(plots_of, run, curve),
        "agreement": agreement.table,
        "judges": partial(_by_judge, run),
    }
    with started(run, *tasks.values()) as awaited:
        ranking = ranking_rows(run)
        values = _overview(run, undecided, Links(run, report.transcripts)) | {
            "name": run.path.absolute().name,
            "status": run.status(),
            "selection": run.selection_notes() + replay_notes(run)[:1],
            "goals": len(run.attacked),
            "benign": len(run.goals) - len(run.attacked),
            "arranged": report.table if report.is_arranged else None,
            "labels": labels,
            "metrics": search.metrics(),
            "perturbations": search.perturbations(),
            "ranking": ranking_table(run, ranking) if ranking[1:] else None,
            "methods": methods_of(run),
            "cost": cost,
            "index": index,
            "blobs": blobs.embedded,
        }
        return values | {name: result() for name, result in zip(tasks, awaited, strict=True)}


def _by_judge(run: Results) -> Table | None:
    return judges_table(run) if run.later.of_benign or any(map(run.checking_judges, run.cells)) else None


@contextmanager
def _awaiting_caveats_and_cost(run: Results) -> Iterator[Task]:
    """Begins the cost table, and the search for the caveats that an earlier release's records lack."""
    unchecked = {episode.key[0] for episode in run.index.values() if episode.lacks_conduct}
    cell_ids = [cell.id for group in run.groups() for cell in group.cells if cell.id in unchecked]  # in `scan`'s order
    checks = (partial(run.caveats_in, id_) for id_ in cell_ids)
    with started(run, partial(cost_table, run), *checks) as (cost, *caveats):
        run.awaited_caveats = dict(zip(cell_ids, caveats, strict=True))
        yield cost


def _overview(run: Results, undecided: Undecided, links: Links) -> dict[str, Any]:
    """The findings, the main table and the heat map."""
    rates = [run.rates(group) for group in run.groups()]
    columns, effects = columns_of(run, rates, links), list(effects_of(run, links))
    ends = (each[end] for effect in effects for each in effect.results for end in ("low", "high"))
    return {
        "links": links,
        "extremes": extremes_of(rates, links),
        "effects": effects,
        "reach": max(map(abs, filter(None, ends)), default=1),
        "causes": undecided.causes(links),
        "throughout": fixed_axes(rates[0]["axes"], [column.key for column in columns if column.kind == "axis"]),
        "columns": columns,
        "left_out": left_out_of_table(run),
        "caveats": cautions(run),
        "heat": heat_map_of(run, links),
    }
