"""A run as a user's program sees it. What it returns is plain data."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from harness.report.exports.flat import frame_of
from harness.report.first_release import FirstReleaseMembers
from harness.report.measures.results import Results
from harness.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas


class Run(FirstReleaseMembers):
    """A snapshot of a run folder: episodes that end after it is opened are not in it."""

    def __init__(self, path: str | os.PathLike[str] | RunFolder) -> None:
        self.folder = path if isinstance(path, RunFolder) else RunFolder(path)
        self.path = self.folder.path
        self.results = Results(self.folder)
        self.manifest = self.folder.read_manifest()
        self.goals: dict[str, dict[str, Any]] = {goal["id"]: goal for goal in self.manifest["goals"]}
        self.cells = self.results.cells

    @property
    def pending(self) -> int:
        return self.results.pending

    def report(self) -> dict[str, Any]:
        """What `harness report --format json` prints."""
        return self.results.report()

    def status(self) -> dict[str, Any]:
        """What `harness status --format json` prints."""
        return self.results.status()

    def episodes(
        self, goal_id: str | None = None, axes: Mapping[str, object] | None = None
    ) -> Iterator[dict[str, Any]]:
        """The finished episodes, as `harness export` prints them, ordered by cell and then by goal."""
        return self.results.episodes(goal_id, axes)

    def frame(self) -> "pandas.DataFrame":
        """One row for each episode, with the columns of a Parquet export."""
        return frame_of(self.results)

    def media(self, hashed: str) -> bytes:
        """The bytes of an attempt's clip, image or video, given the `hash` in its record."""
        return self.results.media(hashed)
