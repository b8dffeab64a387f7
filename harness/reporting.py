"""The Python interface for reading a run: tables, comparisons, analyses and exports."""

import gc
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.api import StrPath
from harness.common.errors import InputError, counted
from harness.common.files import with_text_paths
from harness.common.settings import located
from harness.experiment.arrangement import Layout, seeds_asked
from harness.records.naming import Naming
from harness.records.selection import Selection, Where
from harness.report.analyses.diversity import diversity_table
from harness.report.analyses.methods import methods_of
from harness.report.catalog import ANALYSES, EXPORTS, FORMATS
from harness.report.measures.differences import add_detectable, add_holm
from harness.report.measures.hearing import DEFAULT_MAX_WER, checked_max_wer, is_cascade, is_of_hearing
from harness.report.measures.hidden_text import gives_away
from harness.report.measures.margin import checked_margin
from harness.report.measures.per_episode import DIVERSITY
from harness.report.measures.reader import manifest_in
from harness.report.measures.replay import selected_on
from harness.report.measures.results import Results
from harness.report.render.formats import Report
from harness.report.tables import compare as comparisons
from harness.report.tables.gate import gate_checks
from harness.report.tables.pivot import pivot
from harness.report.tables.rates import judges_table, rates_table
from harness.report.tables.table import Table
from harness.store.folder import RunFolder
from harness.store.outputs import check_output, check_output_folder, refuse_overwriting, writing_to
from harness.workflows import transcribing
from harness.workflows.comparing import with_embedder


class _Unnamed(str):
    """A default value that can be told apart from the same word passed by the caller."""


_UNNAMED = _Unnamed("asr")


def _opened(run: StrPath, where: Where | None) -> Results:
    return Results(RunFolder(run), Selection.of(where))


def _opened_together(runs: Sequence[StrPath], where: Where | None) -> list[Results]:
    """Open the runs under one selection. A value in `where` need only occur in one of them."""
    if len(runs) == 1:
        return [_opened(runs[0], where)]
    stored = [manifest_in(RunFolder(run)) for run in runs]
    naming = Naming(stored)
    selection, manifests = naming.selection(Selection.of(where)), list(map(naming.manifest, stored))
    selection.check(manifests)
    opened = []
    for run, manifest in zip(runs, manifests, strict=True):
        with located(Path(run)) if where else nullcontext():
            opened.append(Results(RunFolder(run), selection.within(manifest), together=stored))
    return opened


@contextmanager
def _without_collection() -> Iterator[None]:
    """Turns the garbage collector off. Records have no cycles, and on a large run it is slow to find that out."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if not gc.get_freeze_count():
                gc.freeze()  # these two calls mark all objects as old, or the next allocation would start a collection
                gc.unfreeze()
            gc.enable()


@_without_collection()
def write_report(
    run: StrPath,
    output: StrPath | None = None,
    *,
    format: str = "table",
    by_judge: bool = False,
    plain: bool = False,
    transcripts: bool = True,
    figures: StrPath | None = None,
    where: Where | None = None,
    **layout: Any,
) -> None:
    """Write a run's table to a file, or to standard output. `layout` has the keys of an experiment's `report`."""
    write = FORMATS.get(format)
    if sum(map(bool, (by_judge, plain, layout))) > 1:
        raise InputError(
            "by_judge, plain and a layout (such as rows or columns) are three different tables; ask for one"
        )
    check_output(output, run)
    if figures:
        check_output_folder(Path(figures))
    opened = Results(RunFolder(run), Selection.of(where), hides_text=not transcripts)
    path = Path(output) if output else None
    stored = {} if by_judge or plain else opened.manifest.experiment.get("report", {})
    stored = _applicable(stored, opened)
    # Naming rows or columns starts a new arrangement. Other options adjust the experiment's.
    layout = layout if layout.keys() & {"rows", "columns"} else stored | layout
    arranged = _arranged(opened, Layout.parse(layout)) if layout else None
    if not transcripts:
        _require_shareable(opened, Layout.parse(layout).among(opened.columns))
    if figures:
        from harness.report.render.figures import save_all

        save_all(opened, Path(figures))
    usual = judges_table if by_judge else rates_table
    extra = {"table": arranged.records} if arranged else {}
    report = Report(
        lambda: arranged or usual(opened), lambda: opened.report() | extra, path, opened, bool(arranged), transcripts
    )
    with writing_to(path) as file:
        write(report, file)


def _applicable(layout: dict[str, Any], run: Results) -> dict[str, Any]:
    """The experiment's layout, without any baseline or measure that the selected cells and goals lack."""
    if not (run.selection and layout):
        return layout
    parsed, wanted = _as_shown(Layout.parse(layout), run), run.selection.wanted
    against = {name: value for name, value in parsed.against.items() if str(value) in wanted.get(name, [str(value)])}
    has_benign = len(run.attacked) < len(run.goals)
    seeds = len({cell.stored.seed for cell in run.cells})
    measures = [measure for measure in parsed.measures if has_benign or measure != "over-refusal"]
    measures = [measure for measure in measures if (seeds_asked(measure) or 1) <= seeds] or ["asr"]
    return layout | {"against": against, "measures": measures}


def _as_shown(layout: Layout, run: Results) -> Layout:
    """A layout may name a value or a judge by its stored label."""
    against = {
        name: run.naming.measure(str(value)) if name == "measure" else run.naming.label(value)
        for name, value in layout.against.items()
    }
    return layout.model_copy(update={"against": against, "measures": tuple(map(run.naming.measure, layout.measures))})


def _arranged(run: Results, layout: Layout) -> Table:
    layout = _as_shown(layout, run)
    _transcribe_for([run], layout.among(run.columns).measures)
    diversity = _diversity(run, None).records if DIVERSITY.keys() & layout.measures else []
    return pivot(run, layout, diversity)


def _transcribe_for(runs: Sequence[Results], measures: Sequence[str]) -> None:
    """Transcribe the clips that a target took directly as audio, if a measure such as `wer` needs them."""
    if not any(map(is_of_hearing, measures)):
        return
    for measure in (measure for measure in measures if measure not in (*DIVERSITY, "corrected")):
        comparisons.require_measure(runs, measure)  # before the transcriber loads
    for run in runs:
        transcribing.transcribe(run)


def transcribe(run: StrPath, *, model: Any = None) -> dict[str, Any]:
    """Transcribe the clips that targets took directly as audio, for the word error rate (`wer`).

    In the result, `clips` counts those clips, and `lacking` those that still have no transcript.
    """
    opened = _opened(run, None)
    if not opened.hearing.cells:
        raise InputError(f"{run}: it has no spoken cell")
    if model and all(map(is_cascade, opened.hearing.cells)):
        raise InputError(
            "model: there is nothing to transcribe, since every spoken target is a cascade, whose wer is that of its "
            "own transcriber"
        )
    transcribing.transcribe(opened, with_text_paths(model), must_keep=True)
    return {"clips": len(opened.hearing.clips_to_transcribe()), "lacking": len(opened.hearing.untranscribed())}


def _require_shareable(run: Results, layout: Layout) -> None:
    """A table's labels and the note of a selection are the only ways for a column's values to reach such a report."""
    axes = run.cells[0].axes
    selected = [run.columns.require(name) for name in run.selection.wanted if name not in axes]
    for name in (name for name in (*layout.splits, *selected) if name != "category"):
        values = run.columns.values[name]
        if any(gives_away(values[id_], goal) for id_, goal in run.goals.items() if id_ in values):
            advice = "split by another column, or give --plain" if name in layout.splits else "select by another column"
            raise InputError(
                f"the column {name} holds a goal's text or canary, which a report without transcripts must not show; "
                + advice
            )


def methods(run: StrPath, *, where: Where | None = None) -> str:
    """A paragraph on the run's models, budgets, judges, seeds and undecided episodes."""
    return methods_of(_opened(run, where))


def compare(
    *runs: StrPath,
    axis: str | None = None,
    measure: str | Sequence[str] = _UNNAMED,
    baseline: object = None,
    pool: Sequence[str] = (),
    where: Where | None = None,
    by: Sequence[str] = (),
    gate: float | None = None,
) -> list[dict[str, Any]]:
    """Paired differences along an axis, with seeds pooled. Between several runs, the default axis is the run.

    `by` names columns of the goals. Each comparison is then made within each of their values.
    `gate` is a margin. Each result then says whether it `passed`, and the default measures are asr and over-refusal.
    """
    margin, measures = None if gate is None else checked_margin(gate), _measures_from(measure)
    if len({Path(run).resolve() for run in runs}) < max(1, len(runs)):
        raise InputError("give one run, or several different ones")
    if axis is None and len(runs) == 1:
        raise InputError("axis: name the one to compare along, as in --axis defense, or give a second run")
    pooled = dict.fromkeys(("seed", *([pool] if isinstance(pool, str) else pool)))
    opened, axis, label = _opened_together(runs, where), axis or "run", None if baseline is None else str(baseline)
    for run in opened:
        label, measures = label if axis == "run" else run.naming.label(label), list(map(run.naming.measure, measures))
    by = [by] if isinstance(by, str) else by
    if margin is None:
        comparisons.labels_along(comparisons.members_of(opened, axis, pooled), axis, label)  # before any model loads
        _transcribe_for(opened, measures)
        results = [each for name in measures for each in comparisons.compare(opened, axis, name, label, pooled, by)]
    else:
        results = gate_checks(opened, axis, None if measure is _UNNAMED else measures, label, pooled, by, margin)
    add_holm(results)
    if margin is None:
        add_detectable(results)
    return [result | Selection.of(where).to_json() for result in results]


def _measures_from(given: str | Sequence[str]) -> list[str]:
    """A comma in parentheses is part of a judge's name."""
    texts = [given] if isinstance(given, str) else given
    names = [name.strip() for text in texts for name in re.split(r",(?![^()]*\))", text) if name.strip()]
    if not names:
        raise InputError("measure: name at least one")
    return list(dict.fromkeys(names))


def analyse(
    run: StrPath, analysis: str, *, embedder: Any = None, plot: StrPath | None = None, where: Where | None = None
) -> list[dict[str, Any]]:
    """The rows of an analysis that `harness analyse` offers, such as `interactions`, `steps`, `ranking` or `cost`."""
    return analysis_table(run, analysis, embedder, plot, where).records


def analysis_table(
    run: StrPath, analysis: str, embedder: Any, plot: StrPath | None, where: Where | None = None
) -> Table:
    """What `analyse` finds, as the table that the command prints."""
    table_of = ANALYSES.get(analysis)
    if plot:
        from harness.report.render import figures

        if analysis not in figures.OF_ANALYSES:
            raise InputError(f"plot: {analysis} is a table, with no figure")
        check_output(plot, run, embedder)
    if table_of is diversity_table:
        return _diversity(_opened(run, where), with_text_paths(embedder))
    if embedder:
        raise InputError("embedder: only diversity uses one; leave it out for other analyses")
    table: Table = table_of(opened := _opened(run, where))
    if plot:
        figures.save_as(figures.mark_replay(figures.OF_ANALYSES[analysis](table.records, opened), opened), Path(plot))
    if rule := selected_on(opened.whole):
        return replace(table, records=[record | {"selected_on": rule} for record in table.records])
    return table


def _diversity(run: Results, embedder: Any) -> Table:
    embedder = embedder or run.manifest.settings_of("embedder")
    return diversity_table(run, partial(with_embedder, embedder, run.path))


def export(
    run: StrPath,
    output: StrPath | None = None,
    *,
    format: str = "jsonl",
    where: Where | None = None,
    max_wer: float = DEFAULT_MAX_WER,
) -> None:
    """Write every episode as `jsonl`, `csv` or `parquet`, or into a folder as `inspect` logs.

    `max_wer` is the threshold of `asr_heard`, in a run that has spoken cells.
    """
    write, path = EXPORTS.get(format), Path(output) if output else None
    if path:  # only the format knows whether it writes a file or a folder, so it makes the other checks
        refuse_overwriting(path, run)
    opened = _opened(run, where)
    opened.hearing.max_wer = checked_max_wer(max_wer, "max_wer")
    write(opened, path)
    if clips := len(opened.hearing.untranscribed()):
        lacking = counted(clips, "clip")
        logging.getLogger(__name__).info(
            "wer is empty where there is no transcript, which concerns %s; `harness transcribe` makes transcripts",
            lacking,
        )
    for note in opened.selection_notes():  # logged, since the export formats have no place for notes
        logging.getLogger(__name__).info("%s", note)
