"""How far the work has come: a live bar on a terminal, and plain log lines elsewhere."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn

from harness.common.console import stderr
from harness.common.errors import counted

log = logging.getLogger(__name__)

_LOG_SECONDS = 15.0
_REFRESH_SECONDS = 0.25


@dataclass
class Tally:
    """What this process has done, of the `total` episodes or other items that it set out to do.

    Of the reused calls, the shared ones were made by the same worker, the taken ones came from other runs, and the
    rest were in the journal before.
    """

    total: int = 0
    unit: str = "episodes"
    outcomes: Counter[str] = field(default_factory=Counter)
    calls_made: int = 0
    calls_reused: int = 0
    calls_shared: int = 0
    calls_taken: int = 0
    serving_seconds: float = 0.0

    def add(self, latest: "Tally", since: "Tally") -> None:
        """Count what a worker did between two of its reports."""
        self.outcomes += latest.outcomes - since.outcomes
        self.calls_made += latest.calls_made - since.calls_made
        self.calls_reused += latest.calls_reused - since.calls_reused
        self.calls_shared += latest.calls_shared - since.calls_shared
        self.calls_taken += latest.calls_taken - since.calls_taken

    @property
    def done(self) -> int:
        return sum(list(self.outcomes.values()))

    def describe_calls(self) -> str:
        replayed = self.calls_reused - self.calls_shared - self.calls_taken
        made = f"{counted(self.calls_made, 'call')} made, {self.calls_shared:,} saved by sharing"
        made += f", {self.calls_taken:,} reused from other runs" if self.calls_taken else ""
        return made + (f", {replayed:,} replayed from the journal" if replayed else "")

    def describe(self, seconds: float) -> str:
        done, seconds = self.done, max(seconds, 1e-9)
        parts = [f"{done:,}/{self.total:,} {self.unit}"]
        if undecided := self.outcomes["error"] + self.outcomes["unjudged"]:
            parts.append(f"{undecided:,} undecided")
        parts.append(f"{self.calls_made / seconds:,.1f} calls/s")
        if done == self.total:
            parts.append(f"took {timedelta(seconds=round(seconds))}")
        elif done:
            parts.append(f"{timedelta(seconds=round(seconds * (self.total - done) / done))} left")
        return ", ".join(parts)


@contextmanager
def showing(tally: Tally) -> Iterator[None]:
    started, finished = time.monotonic(), threading.Event()
    live = stderr().is_terminal and log.isEnabledFor(logging.INFO)
    bar = Progress(BarColumn(20), TextColumn("{task.description}"), console=stderr(), transient=True, disable=not live)
    task = bar.add_task("", total=tally.total)

    def report() -> None:
        while not finished.wait(_REFRESH_SECONDS if live else _LOG_SECONDS):
            text = tally.describe(time.monotonic() - started)
            if live:
                bar.update(task, completed=tally.done, description=text)
            else:
                log.info("%s", text)

    reporter = threading.Thread(target=report, name="harness-progress", daemon=True)
    with bar:
        reporter.start()
        try:
            yield
        finally:
            finished.set()
            reporter.join()
    log.info("%s", tally.describe(time.monotonic() - started))
