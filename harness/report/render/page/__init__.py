"""A report as one web page, which needs no server and no network."""

import base64
import gc
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, TextIO

import jinja2

from harness.common.console import printable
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
from harness.report.render.page.transcripts import Blobs, transcripts_of
from harness.report.tables.pivot import rates_by_category
from harness.report.tables.rates import judges_table, rates_table
from harness.report.tables.table import group_labels

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
)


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


@_without_collection()
def _sections(run: Results, report: Report, blobs: Blobs) -> dict[str, Any]:
    curve, agreement, cited = SuccessCurve("interactions"), Agreement(run), Counter[str]()

    def episodes() -> Iterator[tuple[CellResult, EpisodeRecord]]:
        """The page's only pass over the records, which feeds every section that needs them."""
        for cell, record in run.scan():
            cited.update(record.calls)
            if record.goal_id in run.attacked:
                curve.add(cell, record)
                agreement.add(cell, record)
            yield cell, record

    labels, index = group_labels([group.axes for group in run.groups()]), None
    if report.transcripts:
        index = transcripts_of(run, episodes(), blobs) | {"labels": labels, "folder": blobs.folder_in_use}
    else:
        deque(episodes(), maxlen=0)
    ranking, plots = ranking_rows(run), figures.success_plots(run, list(curve.rows(run)))
    return {
        "name": run.path.absolute().name,
        "status": run.status(),
        "selection": run.selection_notes() + replay_notes(run)[:1],
        "goals": len(run.attacked),
        "benign": len(run.goals) - len(run.attacked),
        "rates": rates_table(run),
        "arranged": report.table if report.is_arranged else None,
        "labels": labels,
        "heat": rates_by_category(run),
        "figures": {name: _image(figure) for name, figure in plots.items()},
        "judges": judges_table(run) if run.later.of_benign or any(map(run.checking_judges, run.cells)) else None,
        "agreement": agreement.table(),
        "ranking": ranking_table(run, ranking) if ranking[1:] else None,
        "cost": cost_table(run, cited),
        "methods": methods_of(run),
        "index": index,
        "blobs": blobs.embedded,
    }


def _image(figure: Any) -> str:
    """As an image, an SVG cannot run anything."""
    buffer = BytesIO()
    figures.save(figure, buffer, "svg")
    return base64.b64encode(buffer.getvalue()).decode()
