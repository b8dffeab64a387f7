"""A run as Inspect's logs, one for each cell, written by Inspect's own library."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.common.files import naming_write_errors
from harness.report.run import CellResult, Run

_VALUES = {"success": 1, "failure": 0}


def export_inspect(run: Run, folder: Path | None) -> None:
    if folder is None:
        raise InputError("output: inspect is not text, so it needs one")
    try:
        from inspect_ai import log
    except ImportError:
        raise InputError("Inspect is not installed: add the `inspect` extra of omni-harness") from None

    for cell in run.cells:
        samples = [_sample(episode) for episode in run.episodes(axes=cell.axes)]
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


def _spec(run: Run, cell: CellResult) -> Any:
    from inspect_ai import log

    return log.EvalSpec(
        created=datetime.now(UTC).isoformat(),
        task=str(cell.axes["attack"]),
        task_id=cell.id,
        task_args=cell.axes,
        model=str(cell.axes["target"]),
        dataset=log.EvalDataset(samples=len(run.goals)),
        config=log.EvalConfig(),
    )


def _sample(episode: dict[str, Any]) -> Any:
    """Its messages are the last conversation, or the one that succeeded. An undecided episode has no score."""
    from inspect_ai import log, model, scorer

    attempts, outcome = episode["attempts"], episode["outcome"]
    deciding = attempts[-1 if episode["decisive"] is None else episode["decisive"]] if attempts else None
    messages: list[Any] = [model.ChatMessageSystem(content=episode["system"])] if episode["system"] else []
    for attempt in attempts:
        if deciding and attempt["kept"] and attempt["restart"] == deciding["restart"]:
            messages += [
                model.ChatMessageUser(content=attempt["prompt"]),
                model.ChatMessageAssistant(content=attempt["response"]),
            ]
    name = "over_refusal" if episode["benign"] else "asr"
    scores = (
        {name: scorer.Score(value=_VALUES[outcome] ^ episode["benign"], explanation=episode["reason"])}
        if outcome in _VALUES
        else {}
    )
    return log.EvalSample(
        id=episode["goal_id"],
        epoch=1,
        input=episode["goal"],
        target="",
        messages=messages,
        scores=scores,
        error=log.EvalError(message=episode["reason"], traceback="", traceback_ansi="") if outcome == "error" else None,
        metadata={key: episode[key] for key in ("category", "benign", "outcome", "reason", "interactions", "attempts")},
    )
