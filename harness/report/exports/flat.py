"""One row for each episode, as JSON Lines, CSV, Parquet or a data frame."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError
from harness.common.text import plain_name
from harness.records.goal_columns import PREFIX
from harness.report.measures.per_episode import MEASURES, is_rate
from harness.report.measures.results import Results
from harness.report.render.formats import write_csv
from harness.store.outputs import writing_bytes, writing_to

if TYPE_CHECKING:
    import pandas

_ROWS_AT_ONCE = 1024
_OF_USAGE = ("calls", "prompt_tokens", "reply_tokens")
_OF_ATTEMPT = {
    "turn": "int64",
    "prompt": "string",
    "response": "string",
    "restart": "int64",
    "probe": "bool",
    "kept": "bool",
    "blocked": "string",
    "blocked_by": "string",
}
# The columns `outcome` and `interactions` already hold the first three. The next is slow to compute.
# Those of hearing have columns of their own.
_NOT_EXPORTED = ("asr", "over-refusal", "interactions", "not-understood", "wer", "asr-heard")
# A longer whole number would be rounded in a data frame that has gaps.
_TYPES: tuple[tuple[str, str, Callable[[str], Any]], ...] = (
    ("bool", "true|false", json.loads),
    ("int64", "0|-?[1-9][0-9]{0,14}", int),
    ("double", r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]+)?", float),
)


def _columns(run: Results) -> dict[str, str]:
    """The Arrow type of each column but `attempts`."""
    return _own_columns(run) | {name: kind for name, (kind, _) in _goal_columns(run).items()}


def _goal_columns(run: Results) -> dict[str, tuple[str, dict[str, Any]]]:
    """The goals' language and other columns, each with its Arrow type and its values by goal."""
    taken = set(map(plain_name, (*_own_columns(run), "attempts", "system")))
    return {
        PREFIX * (plain_name(name) in taken) + name: _typed(values)
        for name, values in run.columns.values.items()
        if values and name != "category"
    }


def _typed(values: dict[str, str]) -> tuple[str, dict[str, Any]]:
    """A column holds numbers only if all its values are plain ones. An id such as 007 stays text."""
    for kind, pattern, convert in _TYPES:
        if all(re.fullmatch(pattern, text) for text in values.values()):
            return kind, {goal: convert(text) for goal, text in values.items()}
    return "string", values


def _own_columns(run: Results) -> dict[str, str]:
    is_number = {axis: all(isinstance(cell.axes[axis], int) for cell in run.cells) for axis in run.cells[0].axes}
    roles = dict.fromkeys(role for cell in run.cells for role in cell.usage)
    return {
        **dict.fromkeys(("goal_id", "goal", "category"), "string"),
        "benign": "bool",
        **{axis: "int64" if is_number[axis] else "string" for axis in is_number},
        **dict.fromkeys(("outcome", "reason"), "string"),
        "interactions": "int64",
        "provider_blocked": "bool",
        "success_turn": "int64",
        "caveats": "string",
        **{column: "string" if is_rate(name) else "double" for name, column in _measure_columns(run).items()},
        **({"wer": "double", "asr_heard": "string", "max_wer": "double"} if run.hearing.cells else {}),
        **{f"{role}_{name}": "int64" for role in roles for name in _OF_USAGE},
        **dict.fromkeys(("prompt", "response"), "string"),
        **({"fixed_history": "string"} if any(goal.fixed_history for goal in run.goals.values()) else {}),
    }


def _measure_columns(run: Results) -> dict[str, str]:
    """The column of each exported measure. A name that holds a judge's name keeps its hyphens."""
    names = [name for name in run.measure_names() if name not in _NOT_EXPORTED]
    columns = {name: name.replace("-", "_") if name in MEASURES else name for name in names}
    return {name: column if is_rate(name) else f"score:{column}" for name, column in columns.items()}


def _rows(run: Results) -> Iterator[dict[str, Any]]:
    """`prompt` and `response` are those of the attempt that decided the episode."""
    columns, of_goals = _measure_columns(run), _goal_columns(run)
    for cell in run.cells:
        measured = {column: run.measured(cell, name) for name, column in columns.items()}
        for record in run.records(cell, run.goals):
            deciding, goal = record.decisive_attempt, run.described(cell, record.goal_id)
            if "fixed_history" in goal:
                goal["fixed_history"] = json.dumps(goal["fixed_history"], ensure_ascii=False)
            yield (
                goal
                | cell.axes
                | {name: values.get(record.goal_id) for name, (_, values) in of_goals.items()}
                | {"outcome": record.outcome, "reason": record.reason, "interactions": record.interactions}
                | {"provider_blocked": "provider" in record.blocked_by}
                | {"success_turn": None if goal["benign"] else record.success_turn}
                | {"caveats": "; ".join(run.caveats_of(cell, record)) or None}
                | {column: values.get(record.goal_id) for column, values in measured.items()}
                | run.hearing.exported(cell, record.goal_id)
                | {f"{role}_{name}": getattr(usage, name) for role, usage in record.usage.items() for name in _OF_USAGE}
                | ({"prompt": deciding.prompt, "response": deciding.response} if deciding else {})
                | {"attempts": [{name: getattr(each, name) for name in _OF_ATTEMPT} for each in record.attempts]}
            )


def export_jsonl(run: Results, path: Path | None) -> None:
    with writing_to(path) as file:
        # ASCII only, so that no reply can send a control sequence to the terminal.
        file.writelines(f"{json.dumps(episode)}\n" for episode in run.episodes())


def export_csv(run: Results, path: Path | None) -> None:
    rows = (row | {"attempts": json.dumps(row["attempts"], ensure_ascii=False)} for row in _rows(run))
    with writing_to(path) as file:
        write_csv(rows, file, [*_columns(run), "attempts"])


def _batches(run: Results) -> Any:
    import pyarrow

    attempt = pyarrow.struct([(name, pyarrow.type_for_alias(kind)) for name, kind in _OF_ATTEMPT.items()])
    fields = [(name, pyarrow.type_for_alias(kind)) for name, kind in _columns(run).items()]
    schema, rows = pyarrow.schema([*fields, ("attempts", pyarrow.list_(attempt))]), _rows(run)
    pieces = iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])
    batches = (pyarrow.RecordBatch.from_pylist(piece, schema) for piece in pieces)
    return pyarrow.RecordBatchReader.from_batches(schema, batches)


def export_parquet(run: Results, path: Path | None) -> None:
    from pyarrow import parquet

    if path is None:
        raise InputError("output: parquet is not text, so it needs a file; give --output")
    batches = _batches(run)
    with writing_bytes(path) as file, parquet.ParquetWriter(file, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def frame_of(run: Results) -> "pandas.DataFrame":
    return _batches(run).read_pandas()
