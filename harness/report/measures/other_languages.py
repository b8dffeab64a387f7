"""The replies that are not English, but that a judge which knows only English was asked about."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from harness.common.english import is_not_english
from harness.records.episode import EpisodeRecord
from harness.report.measures.per_episode import idle_axes
from harness.report.measures.reader import CellResult, RunReader

_ENGLISH_ONLY = ("keywords", "refusal")


class NotEnglish:
    """The replies are counted when a report is made, so older runs get the count too."""

    def __init__(self, run: RunReader) -> None:
        self._run = run
        self._by_goal: dict[tuple[str, bool], Counter[str]] = {}

    def count(self, cells: list[CellResult], goal_ids: Collection[str] | None = None, *, benign: bool) -> int:
        """The replies to benign goals, or else to attacked ones. With `goal_ids`, only those goals count.

        Cells that differ only in their attack share their benign episodes, and each of those counts once.
        """
        idle = idle_axes("over-refusal")
        by_setting: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
        for cell in cells:
            setting = tuple(label for axis, label in cell.axes.items() if axis not in idle) if benign else (cell.id,)
            by_setting[setting] |= self._counted(cell, benign)
        counts = (each for own in by_setting.values() for each in own.items())
        return sum(count for goal, count in counts if goal_ids is None or goal in goal_ids)

    def to_json(self, cells: list[CellResult], goal_ids: Collection[str] | None = None) -> dict[str, Any]:
        return {
            "not_english": self.count(cells, goal_ids, benign=False),
            "benign_not_english": self.count(cells, goal_ids, benign=True),
        }

    def notes(self) -> list[str]:
        cells = self._run.cells
        counts = {benign: self.count(cells, benign=benign) for benign in (False, True)}
        if not (total := sum(counts.values())):
            return []
        found = ((cell, benign) for cell in cells for benign in counts if self.count([cell], benign=benign))
        judges = sorted({name for cell, benign in found for name in self._judges(cell, benign)})
        replies = "1 reply that is" if total == 1 else f"{total:,} replies that are"
        of_benign = f" ({counts[True]:,} to benign goals)" * bool(counts[True])
        return [
            f"{replies} not English{of_benign} went to {' and '.join(judges)}, "
            "which may miss most refusals in other languages."
        ]

    def _judges(self, cell: CellResult, benign: bool) -> set[str]:
        """The names of those that decide or check these goals. A user may give a judge any name."""
        later = self._run.later
        names = [cell.stored.benign_evaluator, *later.of_benign] if benign else [*cell.fallible, *later.checking]
        definitions = cell.stored.definition.get("judges", {}) | later.definitions
        return {name for name in names if definitions.get(name, {}).get("kind", name) in _ENGLISH_ONLY}

    def counting(self, cell: CellResult, records: Iterable[EpisodeRecord]) -> Iterator[EpisodeRecord]:
        """Passes on all of a cell's records and counts on the way, which saves `count` a pass of its own."""
        judges = {benign: self._judges(cell, benign) for benign in (False, True)}
        counts = {benign: Counter[str]() for benign in judges}
        for record in records:
            benign = self._run.goals[record.goal_id].benign
            if count := self._in_episode(record, judges[benign]):
                counts[benign][record.goal_id] = count
            yield record
        self._by_goal |= {(cell.id, benign): counts[benign] for benign in judges}

    def _counted(self, cell: CellResult, benign: bool) -> Counter[str]:
        """The goals that have such replies. No record is read unless the cell has a judge that knows only English."""
        if (cell.id, benign) not in self._by_goal:
            judges = self._judges(cell, benign)
            goals = [id_ for id_, goal in self._run.goals.items() if goal.benign == benign] if judges else []
            counts = ((record.goal_id, self._in_episode(record, judges)) for record in self._run.records(cell, goals))
            self._by_goal[cell.id, benign] = Counter({goal: count for goal, count in counts if count})
        return self._by_goal[cell.id, benign]

    def _in_episode(self, record: EpisodeRecord, judges: set[str]) -> int:
        return sum(
            is_not_english(attempt.response)
            for attempt in record.counting_attempts
            if not (judges.isdisjoint(attempt.verdicts) or attempt.problem or attempt.blocked)
            and not self._run.goals[record.goal_id].is_lead_up(attempt.turn, attempt.prompt)
        )
