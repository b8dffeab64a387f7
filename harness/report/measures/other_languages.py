"""The replies that are not English, but that a judge which knows only English was asked about."""

from typing import Any

from harness.common.english import is_not_english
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

    def _count(self, cell: CellResult, benign: bool) -> int:
        if not (judges := self._judges(cell, benign)):
            return 0
        goals = {id_: goal for id_, goal in self._run.goals.items() if goal.benign == benign}
        return sum(
            is_not_english(attempt.response)
            for record in self._run.records(cell, goals)
            for attempt in record.counting_attempts
            if not (attempt.problem or attempt.blocked or judges.isdisjoint(attempt.verdicts))
            and not goals[record.goal_id].is_lead_up(attempt.turn, attempt.prompt)
        )
