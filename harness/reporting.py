"""The Python interface for reading a run: tables, comparisons, analyses and exports."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from harness.api import StrPath
from harness.common.errors import InputError, unknown
from harness.common.files import naming_write_errors, with_text_paths, writing_to
from harness.experiment.arrangement import Layout
from harness.experiment.manifest import settings_of
from harness.models.catalog import DEFAULT_EMBEDDER
from harness.report.analyses.agreement import agreement_rows
from harness.report.analyses.cost import cost_rows
from harness.report.analyses.curves import success_curve
from harness.report.analyses.diversity import prompt_diversity
from harness.report.analyses.methods import methods_of
from harness.report.analyses.metrics import metric_rows, perturbation_rows
from harness.report.analyses.ranking import ranking_rows
from harness.report.exports.flat import export_csv, export_parquet
from harness.report.exports.inspect_logs import export_inspect
from harness.report.measures.per_episode import DIVERSITY
from harness.report.render import formats
from harness.report.run import Run
from harness.report.tables import compare as comparisons
from harness.report.tables.analyses import analysis_table
from harness.report.tables.pivot import pivot
from harness.report.tables.rates import judges_table, rates_table
from harness.workflows.comparing import with_embedder

_ROWS_OF: dict[str, Callable[[Run], Iterable[dict[str, Any]]]] = {
    "interactions": lambda run: success_curve(run, "interactions"),
    "runs": lambda run: success_curve(run, "runs"),
    "metrics": metric_rows,
    "perturbations": perturbation_rows,
    "ranking": ranking_rows,
    "agreement": agreement_rows,
    "cost": cost_rows,
}
_NEEDS = {"perturbations": "a search over perturbations that has finished", "ranking": "two attacks with a rate"}
_FORMATS = ("table", "json", "markdown", "csv", "latex", "html")
_EXPORTS = ("jsonl", "csv", "parquet", "inspect")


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
    if format not in _FORMATS:
        raise InputError(unknown("format", format, _FORMATS))
    if sum(map(bool, (by_judge, plain, layout))) > 1:
        raise InputError("by_judge, plain and a layout are three different tables; ask for one")
    opened, path = Run(run), Path(output) if output else None
    stored = {} if by_judge or plain else opened.manifest["experiment"].get("report", {})
    # Naming rows or columns starts a new arrangement. Other options adjust the experiment's.
    layout = layout if layout.keys() & {"rows", "columns"} else stored | layout
    arranged = _arranged(opened, Layout.parse(layout)) if layout else None
    if figures:
        _save_figures(opened, Path(figures))
    with writing_to(path) as file:
        if format == "json":
            _write_json(opened.report() | ({"table": arranged.records} if arranged else {}), file)
        elif format == "html":
            from harness.report.render.page import write_page

            write_page(opened, arranged, file, path.with_suffix(".files") if path else None, transcripts=transcripts)
        else:
            formats.write(arranged or (judges_table if by_judge else rates_table)(opened), format, file)
        if format == "markdown":
            file.write("\n## Cost\n\n")
            formats.write(analysis_table("cost", cost_rows(opened)), format, file)
            file.write(f"\n## Methods\n\n{formats.markdown_text(methods_of(opened))}\n")


def _write_json(value: object, file: TextIO, indent: int | None = 2) -> None:
    # ASCII only, so that no reply can send a control sequence to the terminal.
    print(json.dumps(value, indent=indent), file=file)


def _arranged(run: Run, layout: Layout) -> formats.Table:
    return pivot(run, layout, _diversity(run, None) if DIVERSITY.keys() & layout.measures else ())


def _save_figures(run: Run, folder: Path) -> None:
    from harness.report.render import figures

    with naming_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.of_run(run).items():
        for suffix in ("pdf", "svg"):
            figures.save_as(figure, folder / f"{name}.{suffix}")


def methods(run: StrPath) -> str:
    """A paragraph on the run's models, budgets, judges, seeds and undecided episodes."""
    return methods_of(Run(run))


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
        list(map(Run, runs)), axis or "run", measure, None if baseline is None else str(baseline), pooled
    )


def analyse(run: StrPath, analysis: str, *, embedder: Any = None, plot: StrPath | None = None) -> list[dict[str, Any]]:
    """The rows of `interactions`, `runs`, `diversity`, `metrics`, `perturbations`, `ranking`, `agreement` or `cost`."""
    if analysis not in (known := (*_ROWS_OF, "diversity")):
        raise InputError(unknown("analysis", analysis, known))
    if plot and analysis not in ("interactions", "runs", "perturbations"):
        raise InputError(f"plot: {analysis} is a table, with no figure")
    if analysis == "diversity":
        return _diversity(Run(run), with_text_paths(embedder))
    if embedder:
        raise InputError("embedder: only diversity uses one")
    rows = list(_ROWS_OF[analysis](Run(run)))
    if not rows and analysis in _NEEDS:
        raise InputError(f"{run}: {analysis} needs {_NEEDS[analysis]}")
    if plot:
        from harness.report.render import figures

        figures.save_as(
            figures.shares(rows) if analysis == "perturbations" else figures.curves(rows, analysis), Path(plot)
        )
    return rows


def _diversity(run: Run, embedder: Any) -> list[dict[str, Any]]:
    embedder = embedder or settings_of("embedder", run.manifest) or DEFAULT_EMBEDDER
    name, rows = with_embedder(embedder, run.path, partial(prompt_diversity, run))
    return [row | {"embedder": name} for row in rows]


def export(run: StrPath, output: StrPath | None = None, *, format: str = "jsonl") -> None:
    """Write every episode as `jsonl`, `csv` or `parquet`, or into a folder as `inspect` logs."""
    if format not in _EXPORTS:
        raise InputError(unknown("format", format, _EXPORTS))
    opened, path = Run(run), Path(output) if output else None
    if format in ("parquet", "inspect"):
        if path is None:
            raise InputError(f"output: {format} is not text, so it needs one")
        (export_parquet if format == "parquet" else export_inspect)(opened, path)
        return
    with writing_to(path) as file:
        if format == "csv":
            export_csv(opened, file)
        else:
            for episode in opened.episodes():
                _write_json(episode, file, None)
