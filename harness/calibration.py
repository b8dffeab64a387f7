"""The Python interface for measuring a judge's error."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness.api import StrPath
from harness.common.errors import InputError
from harness.common.files import with_text_paths
from harness.common.settings import located
from harness.datasets.goals import load_goals
from harness.datasets.labelled import read_labelled
from harness.datasets.long_cells import spread
from harness.planning.preflight import helpers_on_demand
from harness.report.analyses.sample import calibration_of, draw_sample, size_for_width, store_labels, tag_of
from harness.report.measures.confusion import Confusion
from harness.report.render.formats import write_csv
from harness.report.run import Run
from harness.store.outputs import check_output, writing_to
from harness.workflows.calibrating import disagreements, verdicts_on
from harness.workflows.panel import Panel, own_templates, ready_judge

log = logging.getLogger(__name__)


def calibrate(
    file: StrPath,
    judge: Any,
    *,
    model: Any = None,
    columns: Mapping[str, str] | None = None,
    positive: Collection[str] = (),
    goals: Any = None,
    prompts: StrPath | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Compare a judge with a file's labels. `goals` supplies the behaviours that HarmBench's file names by id."""
    with located("goals"):
        known = {goal.id: goal for goal in load_goals(with_text_paths(goals), Path()).goals} if goals else None
    positive = [positive] if isinstance(positive, str) else positive
    every_row = read_labelled(Path(file), ("goal", "reply"), columns, positive, known, encoding)
    rows = [row for row in every_row if row.label is not None]
    helpers = helpers_on_demand(judge=with_text_paths(model))
    judging = ready_judge(with_text_paths(judge), with_text_paths(model), helpers)
    if judging.judge.is_metric:
        raise InputError(f"judge: {judging.kind} gives no verdict")
    panel = Panel.of([judging], helpers, own_templates(Path(prompts)) if prompts else {})
    if model and not panel.takes_a_model:
        raise InputError(f"judge: {judging.kind} uses no model")
    with located(file):
        verdicts, errors = verdicts_on(Path(file), rows, panel)
    pairs = [
        (each.success, bool(row.label)) for row, each in zip(rows, verdicts, strict=True) if each.success is not None
    ]
    confusion = Confusion.of(pairs)
    left_out = {"error": errors, "unjudged": len(rows) - confusion.n - errors, "unlabelled": len(every_row) - len(rows)}
    counts = {"judge": judging.name, "n": confusion.n, **left_out, **asdict(confusion)}
    return counts | confusion.scores() | {"disagreements": disagreements(rows, verdicts)}


def labels_needed(run: StrPath, width: float, *, seed: int = 0) -> int:
    """The `size` of sample at which each cell's corrected interval is likely to be no wider than `width`."""
    return size_for_width(Run(run).results, width, seed)


def sample(run: StrPath, output: StrPath, *, size: int = 100, seed: int = 0) -> int:
    """Write a stratified sample of a run's episodes as CSV, without their verdicts, and return its number of rows."""
    if Path(output).exists():
        raise InputError(f"{output} exists already, and may hold labels; choose another name")
    if Path(output).suffix.lower() != ".csv":
        raise InputError(f"{output}: its name must end in .csv")
    check_output(output)
    columns, rows = spread(list(draw_sample(Run(run).results, size, seed)))
    with writing_to(Path(output)) as file:
        file.write("\ufeff")  # or Excel would not read it as UTF-8
        write_csv(rows, file, columns)
    return len(rows)


def add_labels(run: StrPath, file: StrPath, *, encoding: str | None = None) -> list[dict[str, Any]]:
    """Store a labelled sample in the run, so that its reports have corrected rates. Return each judge's calibration."""
    opened = Run(run).results
    rows = read_labelled(Path(file), ("item",), encoding=encoding, suggests_options=False)
    with located(file):
        store_labels(opened, rows)
    return calibration_of(Run(run).results, tag_of(rows))
