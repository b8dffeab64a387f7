"""A report as one web page, which needs no server and no network."""

import base64
import gc
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import chain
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
from harness.report.render import figures
from harness.report.render.formats import Report
from harness.report.render.page.columns import columns_of, label_text, left_out_of_table
from harness.report.render.page.effects import effects_of
from harness.report.render.page.extremes import extremes_of
from harness.report.render.page.heat import heat_map_of
from harness.report.render.page.links import Links
from harness.report.render.page.search import SearchTables
from harness.report.render.page.transcripts import Blobs, transcripts_of
from harness.report.render.page.undecided import Undecided
from harness.report.render.page.workers import Workers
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
# For each of `figures.success_plots`, its heading and its caption.
_FIGURES = {
    "steps": ("Through training", "The rates at each checkpoint of a training, with their 95% intervals."),
    "interactions": (
        "Success against interactions",
        "The ASR if every attack had been stopped after this many calls to the target.",
    ),
    "over-refusal": (
        "Success against over-refusal",
        "Each cell's ASR against the share of benign requests that it refused. Low on both is best.",
    ),
}


@contextmanager
def _without_collection() -> Iterator[None]:
    """Turns the garbage collector off. Records have no cycles, and on a large run it is slow to find that out."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def write_page(report: Report, file: TextIO) -> None:
    """A result that is not a run's report, such as a comparison, gives a page with only its table."""
    path = report.path if report.run and report.path and not is_stream(report.path) else None
    with closing(Blobs(path.with_suffix(".files") if path else None)) as blobs:
        if report.run:
            with closing(Workers(report.run)) as workers:
                values = _sections(report.run, report, blobs, workers)
        else:
            values = {"name": "Table", "alone": report.table, "index": None}
        file.writelines(_TEMPLATES.get_template("page.html").generate(values))
        file.flush()
        blobs.publish()


def _sections(run: Results, report: Report, blobs: Blobs, workers: Workers) -> dict[str, Any]:
    curve, agreement, cited = SuccessCurve("interactions"), Agreement(run), list[str]()
    undecided, search = Undecided(run), SearchTables(run)
    if workers:
        cells = (cell for group in run.groups() for cell in group.cells)  # in the order of `scan`
        run.awaited_caveats = {cell.id: workers.start(Results.caveats_in, cell.id) for cell in cells}

    def episodes() -> Iterator[tuple[CellResult, EpisodeRecord]]:
        """The page's only pass over the records, which feeds every section that needs them."""
        for cell, record in run.scan():
            cited.append(" ".join(record.calls))
            undecided.add(cell, record)
            if record.goal_id in run.attacked:
                search.add(cell, record)
                curve.add(cell, record)
                agreement.add(cell, record)
            yield cell, record

    labels, index = group_labels([group.axes for group in run.groups()]), None
    if report.transcripts:
        index = transcripts_of(run, episodes(), blobs) | {"labels": labels, "folder": blobs.folder_in_use}
    else:
        deque(episodes(), maxlen=0)
    cost = workers.start(_cost, cited)
    ranking, plots = ranking_rows(run), figures.success_plots(run, list(curve.rows(run)))
    return _overview(run, undecided, Links(run, report.transcripts)) | {
        "name": run.path.absolute().name,
        "status": run.status(),
        "selection": run.selection_notes() + replay_notes(run)[:1],
        "goals": len(run.attacked),
        "benign": len(run.goals) - len(run.attacked),
        "arranged": report.table if report.is_arranged else None,
        "labels": labels,
        "figures": {name: (*_FIGURES[name], _image(figure)) for name, figure in plots.items()},
        "metrics": search.metrics(),
        "perturbations": search.perturbations(),
        "judges": judges_table(run) if run.later.of_benign or any(map(run.checking_judges, run.cells)) else None,
        "agreement": agreement.table(),
        "ranking": ranking_table(run, ranking) if ranking[1:] else None,
        "methods": methods_of(run),
        "cost": cost(),
        "index": index,
        "blobs": blobs.embedded,
    }


def _cost(run: Results, cited: list[str]) -> Table:
    """Each episode's calls are one string, which is much faster to send to a worker than a list."""
    return cost_table(run, Counter(chain.from_iterable(map(str.split, cited))))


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


def _image(figure: Any) -> str:
    """As an image, an SVG cannot run anything."""
    buffer = BytesIO()
    figures.save(figure, buffer, "svg")
    return base64.b64encode(buffer.getvalue()).decode()
