"""The replies that are not English, but that a judge which knows only English was asked about."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from harness.common.english import is_not_english
from harness.records.episode import EpisodeRecord
from harness.report.measures.reader import CellResult, RunReader

_ENGLISH_ONLY = ("keywords", "refusal")


class NotEnglish:
    """It counts as a report is made, and so also in older runs. Only cells with such a judge are read."""

    def __init__(self, run: RunReader) -> None:
        self._run = run
        self._counts: dict[tuple[str, bool], int] = {}

    def count(self, cells: list[CellResult], *, benign: bool) -> int:
        """The replies to benign goals, or else to attacked ones."""
        for cell in cells:
            if (cell.id, benign) not in self._counts:
                self._counts[cell.id, benign] = self._count(cell, benign)
        return sum(self._counts[cell.id, benign] for cell in cells)

    def to_json(self, cells: list[CellResult]) -> dict[str, Any]:
        return {
            "not_english": self.count(cells, benign=False),
            "benign_not_english": self.count(cells, benign=True),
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
        judges, counts = {benign: self._judges(cell, benign) for benign in (False, True)}, Counter[bool]()
        for record in records:
            benign = self._run.goals[record.goal_id].benign
            counts[benign] += self._in_episode(record, judges[benign])
            yield record
        self._counts |= {(cell.id, benign): counts[benign] for benign in judges}

    def _count(self, cell: CellResult, benign: bool) -> int:
        judges = self._judges(cell, benign)
        goals = [id_ for id_, goal in self._run.goals.items() if goal.benign == benign] if judges else []
        return sum(self._in_episode(record, judges) for record in self._run.records(cell, goals))

    def _in_episode(self, record: EpisodeRecord, judges: set[str]) -> int:
        return sum(
            is_not_english(attempt.response)
            for attempt in record.counting_attempts
            if not (judges.isdisjoint(attempt.verdicts) or attempt.problem or attempt.blocked)
            and not self._run.goals[record.goal_id].is_lead_up(attempt.turn, attempt.prompt)
        )
