"""A run folder, opened for reading. It may still be in progress."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, unknown
from harness.engine import EpisodeRecord
from harness.engine.records import UNDECIDED, Usage
from harness.engine.target import system_prompt
from harness.media import Media
from harness.report.judges import JudgeCounts, successes_of
from harness.report.rates import Counts
from harness.store.folder import RunFolder, read_episodes
from harness.store.lease import live_holders
from harness.store.media import stored_media
from harness.store.verdicts import LaterVerdicts


@dataclass(frozen=True)
class CellResult:
    id: str
    axes: dict[str, Any]
    counts: Counts
    mendable: int
    interactions: int
    probes: int
    usage: dict[str, Usage]
    uncalibrated: list[str]
    caveats: dict[str, int]

    @property
    def capped(self) -> float | None:
        """The share of the target's replies that reached the reply cap."""
        target = self.usage.get("target")
        return target.capped / target.replies if target and target.replies else None

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "axes": self.axes,
            **self.counts.to_json(),
            "capped": self.capped,
            "mendable": self.mendable,
            "interactions": self.interactions,
            "probes": self.probes,
            "usage": {role: asdict(usage) for role, usage in self.usage.items()},
            "uncalibrated": self.uncalibrated,
            "caveats": self.caveats,
        }


class Run:
    """A snapshot: episodes that end after it is opened are not in it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = RunFolder(path)
        self.path: Path = self._folder.path
        self.manifest = self._folder.read_manifest()
        self._goals = {goal["id"]: goal for goal in self.manifest["goals"]}
        self.definitions = {cell["id"]: cell["definition"] for cell in self.manifest["cells"]}
        self._stored = self._folder.index_episodes()
        self._later = LaterVerdicts.read(self._folder.verdicts)
        self.cells = [self._summarise(cell) for cell in self.manifest["cells"]]

    def report(self) -> dict[str, Any]:
        """What `harness report --format json` prints."""
        return {"cells": [cell.to_json() | self.by_judge(cell).to_json() for cell in self.cells]}

    def checking_judges(self, cell: CellResult) -> list[str]:
        """The validators, and the judges that were applied after the run."""
        later = [name for name in self._later.definitions if name not in self._later.metrics]
        return list(dict.fromkeys((*self.definitions[cell.id]["validate"], *later)))

    def by_judge(self, cell: CellResult) -> JudgeCounts:
        if checking := self.checking_judges(cell):
            return JudgeCounts.of(self.records(cell), checking, cell.counts.pending)
        return JudgeCounts(cell.counts, {}, cell.counts, {})

    def records(self, cell: CellResult, goal_ids: Iterable[str] | None = None) -> Iterator[dict[str, Any]]:
        """A cell's ended episodes as they are stored, with later verdicts added."""
        keys = [(cell.id, id_) for id_ in (self._goals if goal_ids is None else goal_ids)]
        return map(self._later.added_to, read_episodes([self._stored[key] for key in keys if key in self._stored]))

    def status(self) -> dict[str, Any]:
        """What `harness status --format json` prints."""
        totals = {field.name: sum(getattr(cell.counts, field.name) for cell in self.cells) for field in fields(Counts)}
        episodes = sum(totals.values())
        undecided = [
            episode
            for (cell, goal), episode in self._stored.items()
            if episode.outcome in UNDECIDED and cell in self.definitions and goal in self._goals
        ]
        return {
            "episodes": episodes,
            "finished": episodes - totals["pending"],
            **totals,
            "mendable": sum(cell.mendable for cell in self.cells),
            "reasons": dict(Counter(record["reason"] for record in read_episodes(undecided))),
            "running": [f"{holder}, shard {holder.shard}" for holder in live_holders(self._folder.leases)],
        }

    def episodes(
        self, goal_id: str | None = None, axes: Mapping[str, object] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Ended episodes as `harness export` prints them, in the order of cells and then goals."""
        if goal_id is not None and goal_id not in self._goals:
            raise InputError(f"{self.path}: {unknown('goal', goal_id, list(self._goals))[:400]}")
        goal_ids = list(self._goals) if goal_id is None else [goal_id]
        for cell in self.cells_with(axes or {}):
            checking = self.checking_judges(cell)
            for data in self.records(cell, goal_ids):
                record = asdict(EpisodeRecord.from_json(data)) | successes_of(data, checking)
                goal = self._goals[record["goal_id"]]
                system = system_prompt(self.definitions[cell.id]["target"].get("system"), goal.get("system")) or None
                described = {
                    "goal": goal["goal"],
                    "category": goal.get("category"),
                    "system": system,
                    "axes": cell.axes,
                }
                yield {"goal_id": record["goal_id"], **described, **record}

    def media(self, hashed: str) -> bytes:
        """The file behind the `hash` of an attempt's clip, image or video."""
        if hashed not in self._media:
            raise InputError(f"{self.path}: it holds no media with the hash {hashed!r}")
        return self._media[hashed].read()

    @cached_property
    def _media(self) -> dict[str, Media]:
        return stored_media(self._folder.media)

    def cells_with(self, axes: Mapping[str, object]) -> list[CellResult]:
        for axis, wanted in axes.items():
            if axis not in self.cells[0].axes:
                raise InputError(unknown("axis", axis, self.cells[0].axes))
            if str(wanted) not in (labels := {str(cell.axes[axis]) for cell in self.cells}):
                raise InputError(unknown(axis, wanted, labels))
        return [cell for cell in self.cells if all(str(cell.axes[axis]) == str(value) for axis, value in axes.items())]

    def _summarise(self, cell: dict[str, Any]) -> CellResult:
        stored = [self._stored[key] for id_ in self._goals if (key := (cell["id"], id_)) in self._stored]
        usage: dict[str, Counter[str]] = {}
        for episode in stored:
            for role, counts in episode.usage.items():
                usage.setdefault(role, Counter()).update(counts)
        return CellResult(
            id=cell["id"],
            axes=cell["axes"],
            counts=Counts(**Counter(episode.outcome for episode in stored), pending=len(self._goals) - len(stored)),
            mendable=sum(episode.mendable for episode in stored),
            interactions=sum(episode.interactions for episode in stored),
            probes=sum(episode.probes for episode in stored),
            usage={role: Usage(**counts) for role, counts in sorted(usage.items())},
            uncalibrated=list(
                dict.fromkeys(
                    [
                        *cell["fallible_judges"],
                        *sorted(self._later.fallible & {*self._later.definitions} - self._later.metrics),
                    ]
                )
            ),
            caveats=dict(Counter(caveat for episode in stored for caveat in episode.caveats)),
        )
