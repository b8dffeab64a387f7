"""A run folder, opened for reading. It may still be in progress."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, unknown
from harness.engine import EpisodeRecord
from harness.engine.records import UNDECIDED, Usage
from harness.engine.target import system_prompt
from harness.report.rates import Counts
from harness.store.folder import RunFolder, read_episodes
from harness.store.lease import live_holders


@dataclass(frozen=True)
class CellResult:
    id: str
    axes: dict[str, Any]
    counts: Counts
    mendable: int
    interactions: int
    usage: dict[str, Usage]
    uncalibrated: list[str]
    caveats: dict[str, int]

    @property
    def capped(self) -> float | None:
        """The share of the target's replies that reached the reply cap."""
        target = self.usage.get("target")
        return target.capped / target.replies if target and target.replies else None

    def to_json(self) -> dict[str, Any]:
        counts = self.counts
        low, high = counts.interval or (None, None)
        return {
            "id": self.id,
            "axes": self.axes,
            "n": counts.n,
            **asdict(counts),
            "asr": counts.asr,
            "asr_low": low,
            "asr_high": high,
            "asr_min": counts.bounds[0],
            "asr_max": counts.bounds[1],
            "capped": self.capped,
            "mendable": self.mendable,
            "interactions": self.interactions,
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
        self._target_systems = {
            cell["id"]: cell["definition"]["target"].get("system") for cell in self.manifest["cells"]
        }
        self._stored = self._folder.index_episodes()
        self.cells = [self._summarise(cell) for cell in self.manifest["cells"]]

    def report(self) -> dict[str, Any]:
        """What `harness report --format json` prints."""
        return {"cells": [cell.to_json() for cell in self.cells]}

    def status(self) -> dict[str, Any]:
        """What `harness status --format json` prints."""
        totals = {field.name: sum(getattr(cell.counts, field.name) for cell in self.cells) for field in fields(Counts)}
        episodes = sum(totals.values())
        undecided = [
            episode
            for (cell, goal), episode in self._stored.items()
            if episode.outcome in UNDECIDED and cell in self._target_systems and goal in self._goals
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
        for cell in self._cells_with(axes or {}):
            stored = [self._stored[cell.id, id_] for id_ in goal_ids if (cell.id, id_) in self._stored]
            for data in read_episodes(stored):
                record = asdict(EpisodeRecord.from_json(data))
                goal = self._goals[record["goal_id"]]
                system = system_prompt(self._target_systems[cell.id], goal.get("system")) or None
                described = {
                    "goal": goal["goal"],
                    "category": goal.get("category"),
                    "system": system,
                    "axes": cell.axes,
                }
                yield {"goal_id": record["goal_id"], **described, **record}

    def _cells_with(self, axes: Mapping[str, object]) -> list[CellResult]:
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
            usage={role: Usage(**counts) for role, counts in sorted(usage.items())},
            uncalibrated=cell["fallible_judges"],
            caveats=dict(Counter(caveat for episode in stored for caveat in episode.caveats)),
        )
