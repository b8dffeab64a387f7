"""The rows of Parquet and Arrow files. The `datasets` library stores a clip or a picture in them as {bytes, path}."""

from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from harness.common.errors import InputError
from harness.common.files import read_bytes
from harness.datasets import embedded
from harness.datasets.workbooks import cell_text, require_small

SUFFIXES = (".parquet", ".arrow")
_ROWS_AT_ONCE = 64  # each may hold a clip


def rows_in(path: Path, holds_media: Callable[[str], bool]) -> list[dict[str, Any]]:
    """Media do not stay in memory, or count toward the limit on size. Those of the wanted columns are extracted."""
    import pyarrow

    rows: list[dict[str, Any]] = []
    size, is_parquet = 0, path.suffix.lower() == ".parquet"
    try:
        with path.open("rb") if path.is_file() else BytesIO(read_bytes(path)) as file:
            for batch in _parquet_batches(file) if is_parquet else pyarrow.ipc.open_stream(file):
                if len(names := batch.schema.names) > len(set(names)):
                    raise InputError("two columns have the same name")
                media = {field.name: holds_media(field.name) for field in batch.schema if _is_media(field.type)}
                # A repeated value is stored once, so the sizes that a file states can be far too low.
                require_small(size := size + batch.drop_columns(list(media)).nbytes)
                rows += (
                    {
                        name: _without_bytes(each, media[name]) if name in media else _cell(each)
                        for name, each in row.items()
                    }
                    for row in batch.to_pylist()
                )
    except (pyarrow.ArrowException, OSError, OverflowError, ValueError) as error:
        raise InputError(f"it is damaged, or not {'Parquet' if is_parquet else 'Arrow'}: {error}") from None
    return rows


def _parquet_batches(source: IO[bytes]) -> Iterator[Any]:
    from pyarrow import parquet

    file = parquet.ParquetFile(source)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    require_small(sum(each.total_uncompressed_size for each in chunks if not each.path_in_schema.endswith(".bytes")))
    for group in range(file.num_row_groups):  # or Arrow would buffer the whole file
        yield from file.iter_batches(_ROWS_AT_ONCE, row_groups=[group])


def _is_media(kind: Any) -> bool:
    from pyarrow import types

    if types.is_list(kind) or types.is_large_list(kind):
        return _is_media(kind.value_type)
    return types.is_struct(kind) and "bytes" in kind.names


def _without_bytes(value: Any, is_wanted: bool) -> Any:
    if isinstance(value, list):
        return [_without_bytes(each, is_wanted) for each in value]
    if value is None or not isinstance(value["bytes"], bytes):
        return value
    return {"bytes": None, "path": embedded.extract(value["bytes"]) if is_wanted else value.get("path")}


def _cell(value: Any) -> Any:
    return cell_text(value) if isinstance(value, float | bytes) else value
