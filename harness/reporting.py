"""The Python interface for reading a run: tables, comparisons, analyses and exports."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from harness.api import StrPath
from harness.common.errors import InputError
from harness.common.files import naming_write_errors, with_text_paths, writing_to
from harness.experiment.arrangement import Layout
from harness.models.catalog import DEFAULT_EMBEDDER
from harness.report.analyses.analysis import Analysis
from harness.report.analyses.diversity import PROMPT_DIVERSITY
from harness.report.analyses.methods import methods_of
from harness.report.catalog import ANALYSES, EXPORTS, FORMATS
from harness.report.measures.per_episode import DIVERSITY
from harness.report.measures.results import Results
from harness.report.render.formats import Report
from harness.report.run import Run
from harness.report.tables import compare as comparisons
from harness.report.tables.pivot import pivot
from harness.report.tables.rates import judges_table, rates_table
from harness.report.tables.table import Table
from harness.workflows.comparing import with_embedder


def write_report(
    run: StrPath,
    output: StrPath | None = None,
    *,
    format: str = "table",
    by_judge: bool = False,
    plain: bool = False,
    transcripts: bool = True,
    figures: StrPath | None = None,
    **layout: Any,
) -> None:
    """Write a run's table to a file, or to standard output. `layout` has the keys of an experiment's `report`."""
    write = FORMATS.get(format)
    if sum(map(bool, (by_judge, plain, layout))) > 1:
        raise InputError("by_judge, plain and a layout are three different tables; ask for one")
    opened, path = Run(run).results, Path(output) if output else None
    stored = {} if by_judge or plain else opened.manifest.experiment.get("report", {})
    # Naming rows or columns starts a new arrangement. Other options adjust the experiment's.
    layout = layout if layout.keys() & {"rows", "columns"} else stored | layout
    arranged = _arranged(opened, Layout.parse(layout)) if layout else None
    if figures:
        _save_figures(opened, Path(figures))
    table = arranged or (judges_table if by_judge else rates_table)(opened)

    def data() -> dict[str, Any]:
        return opened.report() | ({"table": arranged.records} if arranged else {})

    with writing_to(path) as file:
        write(Report(table, data, path, opened, is_arranged=bool(arranged), transcripts=transcripts), file)


def _arranged(run: Results, layout: Layout) -> Table:
    diversity = _rows(PROMPT_DIVERSITY, run) if DIVERSITY.keys() & layout.measures else []
    return pivot(run, layout, diversity)


def _save_figures(run: Results, folder: Path) -> None:
    from harness.report.render import figures

    with naming_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.of_run(run).items():
        for suffix in ("pdf", "svg"):
            figures.save_as(figure, folder / f"{name}.{suffix}")


def methods(run: StrPath) -> str:
    """A paragraph on the run's models, budgets, judges, seeds and undecided episodes."""
    return methods_of(Run(run).results)


def compare(
    *runs: StrPath, axis: str | None = None, measure: str = "asr", baseline: object = None, pool: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Paired differences along an axis, with seeds pooled. Between several runs, the default axis is the run."""
    if len({Path(run).resolve() for run in runs}) < max(1, len(runs)):
        raise InputError("give one run, or several different ones")
    if axis is None and len(runs) == 1:
        raise InputError("axis: name the one to compare along, or give a second run")
    pooled = dict.fromkeys(("seed", *([pool] if isinstance(pool, str) else pool)))
    return comparisons.compare(
        [Run(run).results for run in runs], axis or "run", measure, None if baseline is None else str(baseline), pooled
    )


def analyse(run: StrPath, analysis: str, *, embedder: Any = None, plot: StrPath | None = None) -> list[dict[str, Any]]:
    """The rows of `interactions`, `runs`, `diversity`, `metrics`, `perturbations`, `ranking`, `agreement` or `cost`."""
    chosen = ANALYSES.get(analysis)
    if plot and not chosen.figure:
        raise InputError(f"plot: {analysis} is a table, with no figure")
    if embedder and not chosen.uses_embedder:
        raise InputError(f"embedder: {analysis} uses none")
    rows = _rows(chosen, Run(run).results, with_text_paths(embedder))
    if not rows and chosen.needs:
        raise InputError(f"{run}: {analysis} needs {chosen.needs}")
    if plot and chosen.figure:
        from harness.report.render import figures

        figures.save_as(getattr(figures, chosen.figure)(rows), Path(plot))
    return rows


def _rows(analysis: Analysis, run: Results, embedder: Any = None) -> list[dict[str, Any]]:
    if not analysis.uses_embedder:
        return list(analysis.rows(run))
    embedder = embedder or run.manifest.settings_of("embedder") or DEFAULT_EMBEDDER
    name, rows = with_embedder(embedder, run.path, partial(analysis.rows, run))
    return [row | {"embedder": name} for row in rows]


def export(run: StrPath, output: StrPath | None = None, *, format: str = "jsonl") -> None:
    """Write every episode as `jsonl`, `csv` or `parquet`, or into a folder as `inspect` logs."""
    EXPORTS.get(format)(Run(run).results, Path(output) if output else None)
