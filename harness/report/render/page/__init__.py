"""A report as one web page, which needs no server and no network."""

import base64
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, TextIO

import jinja2

from harness.common.console import printable
from harness.experiment.arrangement import Layout
from harness.report.analyses.agreement import AGREEMENT, agreement_rows
from harness.report.analyses.cost import COST, cost_rows
from harness.report.analyses.methods import methods_of
from harness.report.analyses.ranking import RANKING, ranking_rows
from harness.report.render import figures
from harness.report.render.formats import Report
from harness.report.render.page.transcripts import Blobs, transcripts_of
from harness.report.run import Run
from harness.report.tables.axes import group_labels
from harness.report.tables.pivot import ALL_CATEGORIES, pivot
from harness.report.tables.rates import judges_table, rates_table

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
    """Records have no cycles, and looking for some takes a quarter of the time on a large run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def write_page(report: Report, file: TextIO) -> None:
    """A result that is not a run's report, such as a comparison, gives a page with only its table."""
    values = _sections(report.run, report) if report.run else {"name": "Table", "alone": report.table, "index": None}
    file.writelines(_TEMPLATES.get_template("page.html").generate(values))


@_without_collection()
def _sections(run: Run, report: Report) -> dict[str, Any]:
    ranking, labels = ranking_rows(run), group_labels([group.axes for group in run.groups()])
    blobs = Blobs(report.path.with_suffix(".files") if report.path else None)
    index = (
        transcripts_of(run, blobs) | {"labels": labels, "folder": blobs.folder_in_use} if report.transcripts else None
    )
    if blobs.folder_in_use is None:
        blobs.clear_folder()
    return {
        "name": run.path.absolute().name,
        "status": run.status(),
        "goals": len(run.attacked),
        "benign": len(run.goals) - len(run.attacked),
        "rates": rates_table(run),
        "arranged": report.table if report.is_arranged else None,
        "labels": labels,
        "heat": _heat(run),
        "figures": {
            name: _image(figure) for name, figure in figures.of_run(run, ("interactions", "over-refusal")).items()
        },
        "judges": judges_table(run) if any(map(run.checking_judges, run.cells)) else None,
        "agreement": AGREEMENT.table(agreement_rows(run)),
        "ranking": RANKING.table(ranking) if any(ranking[1:]) else None,
        "cost": COST.table(cost_rows(run)),
        "methods": methods_of(run),
        "index": index,
        "blobs": blobs.embedded,
    }


def _heat(run: Run) -> list[list[dict[str, Any]]]:
    """For each group of cells, its rate in each category."""
    if not any(goal.get("category") for goal in run.attacked.values()):
        return []
    rows: dict[int, list[dict[str, Any]]] = {}
    for record in pivot(run, Layout(columns=("category",))).records:
        if record["category"] != ALL_CATEGORIES:
            rows.setdefault(id(record["axes"]), []).append(record)
    return list(rows.values())


def _image(figure: Any) -> str:
    """As an image, an SVG cannot run anything."""
    buffer = BytesIO()
    figures.save(figure, buffer, "svg")
    return base64.b64encode(buffer.getvalue()).decode()
