"""The tables of a run that searched over perturbations or measured its replies with metrics."""

from harness.judges.metrics import METRICS
from harness.records.episode import EpisodeRecord
from harness.report.analyses.metrics import DecidingReplies, metric_table, perturbation_table
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.tables.table import Table


class SearchTables:
    """Keeps the deciding replies of such cells as the page reads them, so that no record is read again."""

    def __init__(self, run: Results) -> None:
        self._run = run
        added = any(name.partition("@")[0] in METRICS for name in run.later.definitions)
        cells = (cell for cell in run.cells if added or cell.is_search or cell.stored.definition.get("metrics"))
        self._deciding: DecidingReplies = {cell.id: {} for cell in cells} if run.attacked else {}

    def add(self, cell: CellResult, record: EpisodeRecord) -> None:
        if cell.id in self._deciding:
            self._deciding[cell.id][record.goal_id] = record.outcome, record.decisive_attempt

    def metrics(self) -> Table | None:
        return metric_table(self._run, self._deciding, by_category=False) if self._deciding else None

    def perturbations(self) -> Table | None:
        replies = (reply for own in self._deciding.values() for _, reply in own.values() if reply)
        has_clips = any("point" in reply.own_clip for reply in replies)
        return perturbation_table(self._run, self._deciding) if has_clips else None
