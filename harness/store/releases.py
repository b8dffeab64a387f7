"""Which release of the harness wrote each file of a run folder."""

import re
from functools import cache
from importlib import metadata
from pathlib import Path

from harness.records.manifest import Manifest
from harness.store.folder import unique_name

Release = tuple[int, int]
_LAST_WITH_UNMARKED_FILES = (0, 2)


def writer_name() -> str:
    """The name of a new file of calls or episodes. It ends with this release."""
    return f"{unique_name()}-v{_this_version()}.jsonl"


def release_of(path: Path, manifest: Manifest) -> Release:
    """The release that wrote a file. If its name does not say, that is the release that began the run."""
    if marked := _release_in(path.stem.partition("-v")[2]):
        return marked
    releases = (_release_in(versions.get("omni-harness", "")) for versions in manifest.versions)
    return min([_LAST_WITH_UNMARKED_FILES, *filter(None, releases)])


def _release_in(version: str) -> Release | None:
    match = re.match(r"(\d+)\.(\d+)", version)
    return (int(match[1]), int(match[2])) if match else None


@cache
def _this_version() -> str:
    return metadata.version("omni-harness")
