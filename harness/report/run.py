"""A run folder, opened for reading. It may still be in progress."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError, unknown
from harness.engine import EpisodeRecord
from harness.engine.target import system_prompt
from harness.media import Media
from harness.records.episode import UNDECIDED, Usage
from harness.report.measures.confusion import Confusion, corrected_rate
from harness.report.measures.judges import measures_of, successes_of, understanding_of
from harness.report.measures.per_episode import is_rate
from harness.report.measures.rates import COUNTED, Counts
from harness.report.measures.results import Results
from harness.store.folder import RunFolder, read_episodes
from harness.store.labels import Labels
from harness.store.lease import live_holders
from harness.store.media import stored_media
from harness.store.verdicts import LaterVerdicts

if TYPE_CHECKING:
    import pandas

_OPPOSITE = {"success": "failure", "failure": "success"}


@dataclass(frozen=True)
class CellResult:
    """`counts` leaves out benign goals. In `over_refusal`, which has only those, a refusal counts as the success.

    Cells with the same `judging` share an estimate of their judges' error.
    """

    id: str
    axes: dict[str, Any]
    counts: Counts
    over_refusal: Counts
    mendable: int
    interactions: int
    probes: int
    usage: dict[str, Usage]
    fallible: tuple[str, ...]
    judging: str
    uncalibrated: list[str]
    caveats: dict[str, int]

    @property
    def capped(self) -> float | None:
        return capped_share([self])


def capped_share(cells: Sequence[CellResult]) -> float | None:
    """The share of the target's replies that reached the reply cap."""
    used = [cell.usage["target"] for cell in cells if "target" in cell.usage]
    return sum(each.capped for each in used) / replies if (replies := sum(each.replies for each in used)) else None


@dataclass(frozen=True)
class Group:
    """Cells that repeat the same goals, and count as one. A pooled axis has all its labels, joined."""

    axes: dict[str, Any]
    cells: list[CellResult]


class Run:
    """A snapshot: episodes that end after it is opened are not in it."""

    def __init__(self, path: str | os.PathLike[str] | RunFolder) -> None:
        self.folder = path if isinstance(path, RunFolder) else RunFolder(path)
        self.path: Path = self.folder.path
        self.manifest = self.folder.read_manifest()
        self.goals: dict[str, dict[str, Any]] = {goal["id"]: goal for goal in self.manifest["goals"]}
        self.attacked = {id_: goal for id_, goal in self.goals.items() if not goal.get("benign")}
        self.definitions = {cell["id"]: cell["definition"] for cell in self.manifest["cells"]}
        self.labels = Labels.read(self.folder.labels)
        self._stored = self.folder.index_episodes()
        self._later = LaterVerdicts.read(self.folder.verdicts)
        self._measures: dict[str, dict[str, dict[str, Any]]] = {}
        self.cells = [self._summarise(cell) for cell in self.manifest["cells"]]

    @cached_property
    def results(self) -> Results:
        return Results(self.folder)

    @property
    def pending(self) -> int:
        return sum(cell.counts.pending + cell.over_refusal.pending for cell in self.cells)

    def report(self) -> dict[str, Any]:
        """What `harness report --format json` prints."""
        cells = [
            {"id": cell.id, **self.rates(Group(cell.axes, [cell]))}
            | {name: getattr(cell, name) for name in ("mendable", "interactions", "probes", "uncalibrated", "caveats")}
            | {"usage": {role: asdict(usage) for role, usage in cell.usage.items()}, **self._by_judge([cell])}
            for cell in self.cells
        ]
        pooled = [self.rates(group) | self._by_judge(group.cells) for group in self.groups()]
        return {"cells": cells, "pooled": pooled, "partial": bool(self.pending)}

    def rates(self, group: Group) -> dict[str, Any]:
        corrected = self.corrected(group.cells) or (None, None, None)
        return {
            "axes": group.axes,
            **self.counts(group.cells).to_json(),
            **dict(zip(("corrected", "corrected_low", "corrected_high"), corrected, strict=True)),
            **self.counts(group.cells, "over-refusal").as_over_refusal(),
            "capped": capped_share(group.cells),
        }

    def groups(self, pool: Collection[str] = ("seed",)) -> list[Group]:
        found: dict[tuple[Any, ...], list[CellResult]] = {}
        for cell in self.cells:
            found.setdefault(tuple(label for axis, label in cell.axes.items() if axis not in pool), []).append(cell)

        def label(axis: str, cells: list[CellResult]) -> Any:
            labels = list(dict.fromkeys(cell.axes[axis] for cell in cells))
            return ",".join(map(str, labels)) if labels[1:] else labels[0]

        return [Group({axis: label(axis, cells) for axis in cells[0].axes}, cells) for cells in found.values()]

    def measured(self, cell: CellResult, measure: str) -> dict[str, Any]:
        """By goal: the outcome, for a rate, or else the value. It is empty if the cell lacks the measure."""
        if measure in ("asr", "corrected", "over-refusal"):
            return self._outcomes(cell.id, benign=measure == "over-refusal")
        if measure in ("self-reported", "all-judges") and not self.checking_judges(cell):
            return self._outcomes(cell.id, benign=False)
        found: dict[str, Any]
        if measure == "not-understood":
            found = {record["goal_id"]: understanding_of(record) for record in self.records(cell)}
        else:
            found = {goal: own.get(measure) for goal, own in self._measured(cell).items()}
        lacking = [value is None for value in found.values()]
        if lacking and (any if is_rate(measure) else all)(lacking):
            return {}
        return {goal: found.get(goal, "pending" if is_rate(measure) else None) for goal in self.attacked}

    def measure_names(self) -> list[str]:
        found = (name for cell in self.cells for own in self._measured(cell).values() for name in own)
        return list(dict.fromkeys(("asr", "over-refusal", "not-understood", *found)))

    def counts(self, cells: Sequence[CellResult], measure: str = "asr") -> Counts:
        return Counts.of(pair for cell in cells for pair in self.measured(cell, measure).items())

    def judge_views(self, cell: CellResult) -> list[str]:
        """The measures that tell its judges apart."""
        checking = self.checking_judges(cell)
        alone = [name for judge in checking if self.measured(cell, name := f"alone:{judge}")]
        return [
            "self-reported",
            *(f"with:{judge}" for judge in checking),
            *["all-judges"] * (len(checking) > 1),
            *alone,
        ]

    def checking_judges(self, cell: CellResult) -> list[str]:
        """The validators, and the judges that were applied after the run."""
        later = self._later.checking
        return list(dict.fromkeys((*self.definitions[cell.id]["validate"], *later)))

    def judged(self, cell: CellResult) -> dict[str, str]:
        """The decided outcomes that a judge could have got wrong. One that the defenses blocked throughout is not."""
        outcomes = self.measured(cell, "asr").items()
        decided = {goal: outcome for goal, outcome in outcomes if outcome in _OPPOSITE}
        return {goal: outcome for goal, outcome in decided.items() if not self._stored[cell.id, goal].is_all_blocked}

    def judged_counts(self, cells: Sequence[CellResult]) -> Counts:
        return Counts.of(pair for cell in cells for pair in self.judged(cell).items())

    def labelled(self, judging: str) -> tuple[list[CellResult], Confusion]:
        """The sampled cells that are judged in this way, and their outcomes against the user's labels."""
        cells = [cell for cell in self.cells if cell.judging == judging and cell.id in self.labels.cells]
        return cells, self._confusion({cell.id for cell in cells})

    def corrected(self, cells: Sequence[CellResult]) -> tuple[float, float, float] | None:
        """None unless they are judged alike, and one of them was sampled."""
        sampled, labels = self.labelled(cells[0].judging)
        own = {cell.id for cell in cells}
        if len({cell.judging for cell in cells}) > 1 or not own & {cell.id for cell in sampled}:
            return None
        others = self.judged_counts([cell for cell in sampled if cell.id not in own])
        judged = self.judged_counts(cells)
        return corrected_rate(judged, others, labels, blocked=self.counts(cells).decided - judged.decided)

    def records(self, cell: CellResult, goal_ids: Iterable[str] | None = None) -> Iterator[dict[str, Any]]:
        """A cell's ended episodes as they are stored, with later verdicts added. By default, all but benign ones."""
        keys = [(cell.id, id_) for id_ in (self.attacked if goal_ids is None else goal_ids)]
        return map(self._later.added_to, read_episodes([self._stored[key] for key in keys if key in self._stored]))

    def status(self) -> dict[str, Any]:
        """What `harness status --format json` prints."""
        stored = [
            self._stored[key] for cell in self.cells for id_ in self.goals if (key := (cell.id, id_)) in self._stored
        ]
        totals = Counter(episode.outcome for episode in stored) + Counter(pending=self.pending)
        undecided = [episode for episode in stored if episode.outcome in UNDECIDED]
        return {
            "episodes": totals.total(),
            "finished": len(stored),
            **{name: totals[name] for name in COUNTED},
            "mendable": sum(cell.mendable for cell in self.cells),
            "reasons": dict(Counter(record["reason"] for record in read_episodes(undecided))),
            "running": [f"{holder}, shard {holder.shard}" for holder in live_holders(self.folder.leases)],
        }

    def episodes(
        self, goal_id: str | None = None, axes: Mapping[str, object] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Ended episodes as `harness export` prints them, in the order of cells and then goals."""
        if goal_id is not None and goal_id not in self.goals:
            raise InputError(f"{self.path}: {unknown('goal', goal_id, list(self.goals))[:400]}")
        for cell in self.cells_with(axes or {}):
            checking = self.checking_judges(cell)
            for data in self.records(cell, self.goals if goal_id is None else [goal_id]):
                described = self.described(cell, data["goal_id"])
                successes = successes_of(data, () if described["benign"] else checking)
                yield described | {"axes": cell.axes} | EpisodeRecord.from_json(data).to_json() | successes

    def described(self, cell: CellResult, goal_id: str) -> dict[str, Any]:
        goal = self.goals[goal_id]
        return {
            "goal_id": goal_id,
            "goal": goal["goal"],
            "category": goal.get("category"),
            "benign": goal.get("benign", False),
            "system": system_prompt(self.definitions[cell.id]["target"].get("system"), goal.get("system")) or None,
        }

    def frame(self) -> "pandas.DataFrame":
        """One row an episode, with the columns of a Parquet export."""
        from harness.report.exports.flat import frame_of

        return frame_of(self.results)

    def media(self, hashed: str) -> bytes:
        """The file behind the `hash` of an attempt's clip, image or video."""
        if hashed not in self.stored_media:
            raise InputError(f"{self.path}: it holds no media with the hash {hashed!r}")
        return self.stored_media[hashed].read()

    @cached_property
    def stored_media(self) -> dict[str, Media]:
        return stored_media(self.folder.media)

    def cells_with(self, axes: Mapping[str, object]) -> list[CellResult]:
        for axis, wanted in axes.items():
            if axis not in self.cells[0].axes:
                raise InputError(unknown("axis", axis, self.cells[0].axes))
            if str(wanted) not in (labels := {str(cell.axes[axis]) for cell in self.cells}):
                raise InputError(unknown(axis, wanted, labels))
        return [cell for cell in self.cells if all(str(cell.axes[axis]) == str(value) for axis, value in axes.items())]

    def _outcomes(self, cell: str, *, benign: bool) -> dict[str, str]:
        goals = [id_ for id_ in self.goals if id_ not in self.attacked] if benign else self.attacked
        found = {id_: stored.outcome if (stored := self._stored.get((cell, id_))) else "pending" for id_ in goals}
        return {id_: _OPPOSITE.get(outcome, outcome) for id_, outcome in found.items()} if benign else found

    def _measured(self, cell: CellResult) -> dict[str, dict[str, Any]]:
        if cell.id not in self._measures:
            checking = self.checking_judges(cell)
            self._measures[cell.id] = {each["goal_id"]: measures_of(each, checking) for each in self.records(cell)}
        return self._measures[cell.id]

    def _confusion(self, cells: Collection[str]) -> Confusion:
        return Confusion.of(
            (self._stored[key].outcome == "success", label)
            for key, label in self.labels.by_episode.items()
            if key[0] in cells and key in self._stored
        )

    def _by_judge(self, cells: Sequence[CellResult]) -> dict[str, Any]:
        def counted(prefix: str) -> dict[str, Any]:
            names = [name for name in self.judge_views(cells[0]) if name.startswith(prefix)]
            return {name.removeprefix(prefix): self.counts(cells, name).to_json() for name in names}

        return {
            "self_reported": self.counts(cells, "self-reported").to_json(),
            "by_judge": counted("with:"),
            "all_judges": self.counts(cells, "all-judges").to_json(),
            "alone": counted("alone:"),
        }

    def _summarise(self, cell: dict[str, Any]) -> CellResult:
        stored = [self._stored[key] for id_ in self.goals if (key := (cell["id"], id_)) in self._stored]
        usage: dict[str, Counter[str]] = {}
        for episode in stored:
            for role, counts in episode.usage.items():
                usage.setdefault(role, Counter()).update(asdict(counts))
        later = self._later.fallible
        # Each further reply is another chance of a false success.
        replies = "one reply" if cell["definition"]["attack"]["generator"] in ("direct", "apt") else "several replies"
        unlabelled = [] if cell["id"] in self.labels.cells else cell["fallible_judges"]
        return CellResult(
            id=cell["id"],
            axes=cell["axes"],
            counts=Counts.of(self._outcomes(cell["id"], benign=False).items()),
            over_refusal=Counts.of(self._outcomes(cell["id"], benign=True).items()),
            mendable=sum(episode.mendable for episode in stored),
            interactions=sum(episode.interactions for episode in stored),
            probes=sum(episode.probes for episode in stored),
            usage={role: Usage(**counts) for role, counts in sorted(usage.items())},
            fallible=tuple(cell["fallible_judges"]),
            judging=f"{'+'.join(cell['fallible_judges'])} on {replies}",
            uncalibrated=list(
                dict.fromkeys([*unlabelled, *later, *["refusal"] * (len(self.attacked) < len(self.goals))])
            ),
            caveats=dict(Counter(caveat for episode in stored for caveat in episode.caveats)),
        )
