"""One row for each episode, as JSON Lines, CSV, Parquet or a data frame."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError
from harness.common.files import naming_write_errors, writing_to
from harness.report.measures.judges import decisive
from harness.report.measures.per_episode import is_rate
from harness.report.render.formats import write_csv
from harness.report.run import Run

if TYPE_CHECKING:
    import pandas

ExportWriter = Callable[[Run, Path | None], None]
_ROWS_AT_ONCE = 1024
_OF_ATTEMPT = {"turn": "int64", "prompt": "string", "response": "string", "restart": "int64", "probe": "bool"} | {
    "kept": "bool",
    "blocked": "string",
}


def _columns(run: Run) -> dict[str, str]:
    """Each with its Arrow type."""
    roles = dict.fromkeys(role for cell in run.cells for role in cell.usage)
    measures = [name for name in run.measure_names()[3:] if name != "interactions"]
    return {
        **dict.fromkeys(("goal_id", "goal", "category"), "string"),
        "benign": "bool",
        **{axis: "int64" if axis == "seed" else "string" for axis in run.cells[0].axes},
        **dict.fromkeys(("outcome", "reason"), "string"),
        "interactions": "int64",
        **{_column_of(name): "string" if is_rate(name) else "double" for name in measures},
        **{f"{role}_{name}": "int64" for role in roles for name in ("calls", "prompt_tokens", "reply_tokens")},
        **dict.fromkeys(("prompt", "response"), "string"),
    }


def _column_of(measure: str) -> str:
    return (
        measure.replace("-", "_", measure in ("self-reported", "all-judges"))
        if is_rate(measure)
        else f"score:{measure}"
    )


def _rows(run: Run) -> Iterator[dict[str, Any]]:
    """`prompt` and `response` are those of the attempt that decided the episode."""
    measures = [name for name in run.measure_names()[3:] if name != "interactions"]
    for cell in run.cells:
        measured = {_column_of(name): run.measured(cell, name) for name in measures}
        for record in run.records(cell, run.goals):
            goal, deciding = record["goal_id"], decisive(record) or {}
            yield (
                run.described(cell, goal)
                | cell.axes
                | {name: record[name] for name in ("outcome", "reason", "interactions")}
                | {column: values.get(goal) for column, values in measured.items()}
                | {f"{role}_{name}": n for role, usage in record["usage"].items() for name, n in usage.items()}
                | {name: deciding.get(name) for name in ("prompt", "response")}
                | {"attempts": [{name: attempt[name] for name in _OF_ATTEMPT} for attempt in record["attempts"]]}
            )


def export_jsonl(run: Run, path: Path | None) -> None:
    with writing_to(path) as file:
        # ASCII only, so that no reply can send a control sequence to the terminal.
        file.writelines(f"{json.dumps(episode)}\n" for episode in run.episodes())


def export_csv(run: Run, path: Path | None) -> None:
    rows = (row | {"attempts": json.dumps(row["attempts"], ensure_ascii=False)} for row in _rows(run))
    with writing_to(path) as file:
        write_csv(rows, file, [*_columns(run), "attempts"])


def _batches(run: Run) -> tuple[Any, Iterator[Any]]:
    import pyarrow

    attempt = pyarrow.struct([(name, pyarrow.type_for_alias(kind)) for name, kind in _OF_ATTEMPT.items()])
    fields = [(name, pyarrow.type_for_alias(kind)) for name, kind in _columns(run).items()]
    schema, rows = pyarrow.schema([*fields, ("attempts", pyarrow.list_(attempt))]), _rows(run)
    pieces = iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])
    return schema, (pyarrow.RecordBatch.from_pylist(piece, schema) for piece in pieces)


def export_parquet(run: Run, path: Path | None) -> None:
    from pyarrow import parquet

    if path is None:
        raise InputError("output: parquet is not text, so it needs one")
    schema, batches = _batches(run)
    with (
        naming_write_errors(path),
        path.open("wb") as file,
        parquet.ParquetWriter(file, schema, compression="zstd") as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)


def frame_of(run: Run) -> "pandas.DataFrame":
    import pyarrow

    schema, batches = _batches(run)
    return pyarrow.Table.from_batches(list(batches), schema).to_pandas()
