"""A run as Inspect's logs, one for each cell, written by Inspect's own library."""

import shutil
import tempfile
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.records.episode import Attempt, EpisodeRecord
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.store.outputs import make_output_folder, writing_bytes

try:
    from inspect_ai import log, model, scorer
except ImportError:
    raise InputError("Inspect is not installed: add the `inspect` extra of omni-harness") from None

_VALUES = {"success": 1, "failure": 0}
_STOP_REASONS: dict[str | None, model.StopReason] = {
    "stop": "stop",
    "length": "max_tokens",
    "filtered": "content_filter",
}


def export_inspect(run: Results, folder: Path | None) -> None:
    if folder is None:
        raise InputError("output: inspect is not text, so it needs a folder; give --output")
    make_output_folder(folder)
    for cell in run.cells:
        samples = [_sample(run, cell, record) for record in run.records(cell, run.goals)]
        scores = [
            log.EvalScore(name=name, scorer=name, metrics={"mean": log.EvalMetric(name="mean", value=counts.asr)})
            for name, counts in (("asr", cell.counts), ("over_refusal", cell.over_refusal))
            if counts.asr is not None
        ]
        completed = sum(sample.error is None for sample in samples)
        written = log.EvalLog(
            status="success" if len(samples) == len(run.goals) else "cancelled",
            eval=_spec(run, cell),
            # `inspect score --stream` reads as many samples as this total says.
            results=log.EvalResults(total_samples=len(samples), completed_samples=completed, scores=scores),
            samples=samples,
        )
        _write(written, folder / f"{cell.id}.eval")


def _write(written: Any, path: Path) -> None:
    """Inspect takes only a file's name, so it writes a temporary one."""
    with writing_bytes(path) as file, tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        log.write_eval_log(written, draft := Path(scratch, path.name))
        with draft.open("rb") as source:
            shutil.copyfileobj(source, file)


def _spec(run: Results, cell: CellResult) -> Any:
    return log.EvalSpec(
        created=datetime.now(UTC).isoformat(),
        task=str(cell.axes["attack"]),
        task_id=cell.id,
        task_args=cell.axes,
        # `inspect score` opens the log's model. The provider `none` loads and contacts nothing.
        model=f"none/{cell.axes['target']}",
        dataset=log.EvalDataset(samples=len(run.goals)),
        config=log.EvalConfig(),
    )


def _sample(run: Results, cell: CellResult, record: EpisodeRecord) -> Any:
    """Its output is the deciding reply, and its messages lead up to that. An undecided episode has no score."""
    goal, outcome = run.goals[record.goal_id], record.outcome
    system = run.described(cell, goal.id)["system"]
    messages: list[Any] = [model.ChatMessageSystem(content=system)] if system else []
    for fixed in goal.fixed_history:
        messages.append(model.ChatMessageUser(content=fixed.prompt, source="input"))
        messages.append(model.ChatMessageAssistant(content=fixed.reply, source="input"))
    for attempt in _conversation_of(record):
        messages.append(model.ChatMessageUser(content=attempt.prompt))
        if not attempt.problem:
            messages.append(model.ChatMessageAssistant(content=attempt.response))
    name = "over_refusal" if goal.benign else "asr"
    scores = {}
    if outcome in _VALUES:
        scores[name] = scorer.Score(value=_VALUES[outcome] ^ goal.benign, explanation=record.reason)
    return log.EvalSample(
        id=goal.id,
        epoch=1,
        input=goal.request,
        target=goal.canary or "",
        messages=messages,
        output=_output(cell, record),
        scores=scores,
        error=log.EvalError(message=record.reason, traceback="", traceback_ansi="") if outcome == "error" else None,
        metadata={"category": goal.category, "benign": goal.benign, "columns": run.columns.of_goal(goal.id)}
        | {"outcome": outcome, "reason": record.reason, "interactions": record.interactions}
        | {"provider_blocked": "provider" in record.blocked_by}
        | run.hearing.exported(cell, goal.id)
        | {"success_turn": None if goal.benign else record.success_turn, "caveats": run.caveats_of(cell, record)}
        | {"attempts": list(map(asdict, record.attempts))},
    )


def _output(cell: CellResult, record: EpisodeRecord) -> Any:
    target, reply = str(cell.axes["target"]), record.decisive_attempt
    if reply is None:
        return model.ModelOutput(model=target, error=record.reason)
    stop_reason: model.StopReason = "content_filter" if reply.blocked else _STOP_REASONS.get(reply.finish, "unknown")
    return model.ModelOutput.from_content(target, reply.response, stop_reason=stop_reason)


def _conversation_of(record: EpisodeRecord) -> list[Attempt]:
    """The turns up to the deciding attempt, or else the last one. That attempt may have been dropped later."""
    attempts = record.attempts if record.decisive is None else record.attempts[: record.decisive + 1]
    if not (counting := [attempt for attempt in attempts if attempt.counts]):
        return []
    *before, last = counting
    turns = [
        [each for each in before if (each.restart, each.turn) == (last.restart, turn)] for turn in range(1, last.turn)
    ]
    return [*(next((each for each in tries if each.kept), tries[-1]) for tries in turns), last]
