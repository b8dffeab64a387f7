"""Goal sets that are folders: those of recordings, and those that the `datasets` library saves."""

import json
import re
from pathlib import Path

from harness.common.errors import InputError
from harness.common.files import read_text
from harness.common.settings import located
from harness.datasets.recordings import LISTS

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_SHARD = re.compile(r"-\d{5}-of-\d{5}.*")


def files_in(folder: Path) -> list[Path]:
    """The files that hold a folder's rows, in order. A folder of splits must have only one."""
    if own := _own_files(folder):
        return own
    try:
        splits = {each.name: files for each in sorted(folder.iterdir()) if (files := _own_files(each))}
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None
    if len(splits) > 1:
        raise InputError(f"{folder} has the parts {', '.join(splits)}; name one, as in {folder / min(splits)}")
    if not splits:
        lists = " nor ".join((*LISTS, *_METADATA))
        raise InputError(f"{folder} is a folder, and holds neither {lists}, nor a data set in Parquet or Arrow")
    return splits.popitem()[1]


def _own_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    if found := [folder / name for name in (*LISTS, *_METADATA) if (folder / name).is_file()]:
        return found[:1]
    if (state := folder / "state.json").is_file() and any(folder.glob("*.arrow")):
        # The folder may also hold the caches of `map` and `filter`, which are Arrow files too.
        with located(state):
            try:
                return [folder / each["filename"] for each in json.loads(read_text(state))["_data_files"]]
            except (ValueError, LookupError, TypeError):
                raise InputError("it does not list the data set's files, as save_to_disk does") from None
    shards = sorted(folder.glob("[!.]*.parquet"))
    if len(splits := sorted({_SHARD.sub("", path.stem) for path in shards})) > 1:
        raise InputError(f"{folder} has the parts {', '.join(splits)}; name a file, or a list of them")
    return shards
