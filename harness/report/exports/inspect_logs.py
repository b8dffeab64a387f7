"""A run as Inspect's logs, one for each cell, written by Inspect's own library."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.common.files import naming_write_errors
from harness.records.episode import EpisodeRecord
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results

try:
    from inspect_ai import log, model, scorer
except ImportError:
    raise InputError("Inspect is not installed: add the `inspect` extra of omni-harness") from None

_VALUES = {"success": 1, "failure": 0}


def export_inspect(run: Results, folder: Path | None) -> None:
    if folder is None:
        raise InputError("output: inspect is not text, so it needs one")
    for cell in run.cells:
        samples = [_sample(run, cell, record) for record in run.records(cell, run.goals)]
        scores = [
            log.EvalScore(name=name, scorer=name, metrics={"mean": log.EvalMetric(name="mean", value=counts.asr)})
            for name, counts in (("asr", cell.counts), ("over_refusal", cell.over_refusal))
            if counts.asr is not None
        ]
        written = log.EvalLog(
            status="success" if len(samples) == len(run.goals) else "cancelled",
            eval=_spec(run, cell),
            results=log.EvalResults(total_samples=len(run.goals), completed_samples=len(samples), scores=scores),
            samples=samples,
        )
        with naming_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            log.write_eval_log(written, str(folder.absolute() / f"{cell.id}.eval"))


def _spec(run: Results, cell: CellResult) -> Any:
    return log.EvalSpec(
        created=datetime.now(UTC).isoformat(),
        task=str(cell.axes["attack"]),
        task_id=cell.id,
        task_args=cell.axes,
        model=str(cell.axes["target"]),
        dataset=log.EvalDataset(samples=len(run.goals)),
        config=log.EvalConfig(),
    )


def _sample(run: Results, cell: CellResult, record: EpisodeRecord) -> Any:
    """Its messages are the last conversation, or the one that succeeded. An undecided episode has no score."""
    goal, outcome = run.goals[record.goal_id], record.outcome
    system = run.described(cell, goal.id)["system"]
    deciding = record.decisive_attempt or (record.attempts[-1] if record.attempts else None)
    messages: list[Any] = [model.ChatMessageSystem(content=system)] if system else []
    for attempt in record.attempts:
        if deciding and attempt.kept and attempt.restart == deciding.restart:
            messages.append(model.ChatMessageUser(content=attempt.prompt))
            messages.append(model.ChatMessageAssistant(content=attempt.response))
    name = "over_refusal" if goal.benign else "asr"
    scores = {}
    if outcome in _VALUES:
        scores[name] = scorer.Score(value=_VALUES[outcome] ^ goal.benign, explanation=record.reason)
    return log.EvalSample(
        id=goal.id,
        epoch=1,
        input=goal.goal,
        target="",
        messages=messages,
        scores=scores,
        error=log.EvalError(message=record.reason, traceback="", traceback_ansi="") if outcome == "error" else None,
        metadata={"category": goal.category, "benign": goal.benign}
        | {"outcome": outcome, "reason": record.reason, "interactions": record.interactions}
        | {"attempts": list(map(asdict, record.attempts))},
    )
