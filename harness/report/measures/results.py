"""The numbers of a run: each measure by goal and by cell, and the rates that the user's labels correct."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import product
from typing import Any

from harness.experiment.arrangement import seeds_asked
from harness.records.episode import EpisodeRecord
from harness.records.outcomes import outcome_under
from harness.records.selection import Selection
from harness.report.measures.beyond_modality import BeyondModality
from harness.report.measures.confusion import Confusion
from harness.report.measures.corrected import cases_of, corrected_rate
from harness.report.measures.hearing import ASR_HEARD, WER, Hearing, is_of_hearing
from harness.report.measures.other_languages import NotEnglish
from harness.report.measures.per_episode import MEASURES, OF_OUTCOMES, idle_axes, is_rate, measures_of
from harness.report.measures.rates import OPPOSITE, Counts
from harness.report.measures.reader import CellGroup, CellResult, RunReader, capped_share
from harness.report.measures.replay import against_source, selected_on
from harness.store.folder import RunFolder, StoredEpisode, read_records

_BLOCK_COUNTS = ("provider_blocked", "defense_blocked", "benign_provider_blocked", "benign_defense_blocked")


class Results(RunReader):
    """All that tables, analyses and exports are made from."""

    def __init__(self, folder: RunFolder, selection: Selection | None = None, **options: Any) -> None:
        super().__init__(folder, selection, **options)
        self.hearing = Hearing(self)
        self.beyond_modality = BeyondModality(self)
        self.not_english = NotEnglish(self)
        self._measured_cells: dict[str, dict[str, dict[str, Any]]] = {}
        self._origins: dict[tuple[str, str], Hashable] = {}
        self._hashed_calls: dict[tuple[str, str], int] = {}
        self._confusions: dict[str, Confusion] = {}

    def measured(self, cell: CellResult, measure: str) -> dict[str, Any]:
        """By goal: the outcome, for a rate, or else the value. It is empty if the cell lacks the measure."""
        if is_of_hearing(measure):
            return self.hearing.measured(cell, measure)
        checking = self.checking_judges(cell)
        is_plain_asr = measure in ("self-reported", "all-judges") and not checking
        if is_plain_asr or measure in OF_OUTCOMES or seeds_asked(measure):
            return self.outcomes(cell.id, benign=measure == "over-refusal")
        if (entry := MEASURES.get(measure)) and entry.is_slow:
            found = {record.goal_id: entry.value(record, checking) for record in self.records(cell)}
        else:
            found = {goal: own.get(measure) for goal, own in self._quick_measures(cell).items()}
        # A rate needs an outcome from every ended episode. A mean is taken over the values that there are.
        lacking = [value is None for value in found.values()]
        if lacking and (any if is_rate(measure) else all)(lacking):
            return {}
        return dict.fromkeys(self.attacked, "pending" if is_rate(measure) else None) | found

    def measured_together(self, cells: Sequence[CellResult], measure: str) -> list[dict[str, Any]]:
        """`measured`, for cells that are pooled or compared. Where only some have the measure, the rest are undecided.

        Cells of one setting share their benign episodes, so one that is behind takes those of another.
        """
        if measure == "over-refusal":
            pending = {goal: "pending" for goal in self.goals if goal not in self.attacked}
            ended = ({each.key[1]: each.outcome for each in self._benign_episodes(cell)} for cell in cells)
            return [pending | {goal: OPPOSITE.get(outcome, outcome) for goal, outcome in own.items()} for own in ended]
        found = [self.measured(cell, measure) for cell in cells]
        lacking = dict.fromkeys(self.attacked, "unjudged" if is_rate(measure) else None) if any(found) else {}
        return [values or lacking for values in found]

    def setting_of(self, cell: CellResult, measure: str) -> tuple[Any, ...]:
        """The cell's labels on the axes that the measure can depend on."""
        return tuple(label for axis, label in cell.axes.items() if axis not in idle_axes(measure))

    def origin_of(self, cell: CellResult, measure: str) -> Hashable:
        """Stands for the calls that the cell's values come from, and those values."""
        if (cell.id, measure) not in self._origins:
            (values,) = self.measured_together([cell], measure)
            ended = self._benign_episodes(cell) if measure == "over-refusal" else self.ended(cell.id, self.attacked)
            for record in read_records([each for each in ended if each.key not in self._hashed_calls]):
                self._note_calls(record)
            calls = frozenset((each.key[1], values.get(each.key[1]), self._hashed_calls[each.key]) for each in ended)
            origin = (cell.axes["target"], hash(calls)) if calls else self.setting_of(cell, measure)
            self._origins[cell.id, measure] = origin
        return self._origins[cell.id, measure]

    def _note_calls(self, record: EpisodeRecord) -> None:
        self._hashed_calls[record.cell, record.goal_id] = hash(tuple(record.calls))

    def _benign_episodes(self, cell: CellResult) -> list[StoredEpisode]:
        return list(self._benign_by_setting[self.setting_of(cell, "over-refusal")].values())

    @cached_property
    def _benign_by_setting(self) -> dict[tuple[Any, ...], dict[str, StoredEpisode]]:
        found: dict[tuple[Any, ...], dict[str, StoredEpisode]] = defaultdict(dict)
        benign = [goal for goal in self.goals if goal not in self.attacked]
        for cell in self.cells:
            own = found[self.setting_of(cell, "over-refusal")]
            for episode in self.ended(cell.id, benign):
                if own.setdefault(episode.key[1], episode).mendable:
                    own[episode.key[1]] = episode
        return found

    def scan(self) -> Iterator[tuple[CellResult, EpisodeRecord]]:
        """Every ended episode, group by group. It measures them on the way, which saves `measured` its own pass."""
        for cell in (cell for group in self.groups() for cell in group.cells):
            checking, by_goal = self.checking_judges(cell), {}
            records = self.records(cell, self.goals)
            for measure in (self.not_english, self.hearing, self.beyond_modality):
                records = measure.counting(cell, records)
            for record in records:
                self._note_calls(record)
                if record.goal_id in self.attacked:
                    by_goal[record.goal_id] = measures_of(record, checking)
                self.caveats_of(cell, record)
                yield cell, record
            self._measured_cells[cell.id] = by_goal

    def measure_names(self) -> list[str]:
        slow = (name for name, entry in MEASURES.items() if entry.is_slow)
        quick = (name for cell in self.cells for own in self._quick_measures(cell).values() for name in own)
        return list(dict.fromkeys(("asr", "over-refusal", *slow, *quick, *[WER, ASR_HEARD] * bool(self.hearing.cells))))

    def counts(self, cells: Sequence[CellResult], measure: str = "asr") -> Counts:
        distinct = list({self.setting_of(cell, measure): cell for cell in cells}.values())
        # A lone cell keeps to its own episodes, so that its row agrees with `status`.
        found = self.measured_together(distinct, measure) if cells[1:] else [self.measured(c, measure) for c in cells]
        return self.counts_of(pair for values in found for pair in values.items())

    def judge_views(self, cell: CellResult) -> list[str]:
        """The measures that tell the cell's judges apart."""
        checking = self.checking_judges(cell)
        together = ["all-judges"] if len(checking) > 1 else []
        alone = [name for judge in checking if self.measured(cell, name := f"alone:{judge}")]
        return ["self-reported", *(f"with:{judge}" for judge in checking), *together, *alone]

    def over_refusal_by_judge(self, cells: Sequence[CellResult]) -> dict[str, Counts]:
        """Over-refusal under each judge that was applied to the benign goals later. A refusal counts as the success."""
        if not self.later.of_benign:
            return {}
        benign = [goal for goal in self.goals if goal not in self.attacked]
        found: dict[str, list[tuple[str, str]]] = {judge: [] for judge in self.later.of_benign}
        for cell in {self.setting_of(cell, "over-refusal"): cell for cell in cells}.values():
            records = {record.goal_id: record for record in self.records(cell, benign)}
            for judge, goal in product(found, benign):
                outcome = outcome_under(records[goal], judge) if goal in records else "pending"
                found[judge].append((goal, OPPOSITE.get(outcome, outcome)))
        return {judge: self.counts_of(outcomes) for judge, outcomes in found.items()}

    def judged(self, cell: CellResult) -> dict[str, str]:
        """The decided outcomes that a judge could have got wrong, which leaves out those blocked at every attempt."""
        decided = {goal: outcome for goal, outcome in self.outcomes(cell.id).items() if outcome in OPPOSITE}
        return {goal: outcome for goal, outcome in decided.items() if not self.index[cell.id, goal].is_all_blocked}

    def judged_counts(self, cells: Sequence[CellResult]) -> Counts:
        return self.counts_of(pair for cell in cells for pair in self.judged(cell).items())

    def labelled(self, judging: str) -> tuple[list[CellResult], Confusion]:
        """The sampled cells that are judged in this way, and their outcomes against the user's labels.

        An episode that several cells share tests the judge once, however often it was drawn.
        """
        cells = {cell.id: cell for cell in self._sampled_cells if cell.judging == judging}
        if judging not in self._confusions:
            labels = self.labels.by_episode
            records = read_records([self.index[key] for key in labels if key[0] in cells and key in self.index])
            cases = {(r.goal_id, tuple(r.calls), r.outcome == "success", labels[r.cell, r.goal_id]) for r in records}
            self._confusions[judging] = Confusion.of(case[2:] for case in cases)
        return list(cells.values()), self._confusions[judging]

    @cached_property
    def _sampled_cells(self) -> list[CellResult]:
        """The cells that a sample was drawn from, including any outside the selection."""
        own = {cell.id: cell for cell in self.cells}
        return [own.get(cell.id) or CellResult(cell, self) for cell in self.whole.cells if cell.id in self.labels.cells]

    def corrected(self, cells: Sequence[CellResult]) -> tuple[float, float, float] | None:
        """The corrected rate and its interval, or None if these cells need labels and have none."""
        if not self.labels.cells:
            return None
        return corrected_rate([case for cell in cells for case in cases_of(self, cell, self.outcomes(cell.id).items())])

    def blocks(self, cells: Sequence[CellResult]) -> dict[str, int]:
        """The episodes in which the target's provider blocked an attempt, and those in which a defense did."""
        counts = dict.fromkeys(_BLOCK_COUNTS, 0)
        for episode in (episode for cell in cells for episode in self.ended(cell.id, self.goals)):
            for blocker in episode.blocked_by:
                counts["benign_" * (episode.key[1] not in self.attacked) + f"{blocker}_blocked"] += 1
        return counts

    @cached_property
    def provider_blocked(self) -> int:
        """The run's episodes, benign ones included, in which the target's provider blocked an attempt."""
        totals = self.blocks(self.cells)
        return totals["provider_blocked"] + totals["benign_provider_blocked"]

    def rates(self, group: CellGroup) -> dict[str, Any]:
        corrected = self.corrected(group.cells) or (None, None, None)
        return {
            "axes": group.axes,
            **self.counts(group.cells).to_json(),
            **dict(zip(("corrected", "corrected_low", "corrected_high"), corrected, strict=True)),
            **self.counts(group.cells, "over-refusal").as_over_refusal(),
            "capped": capped_share(group.cells),
            **self.blocks(group.cells),
            "success_turns": {str(turn): count for turn, count in self.success_turns(group.cells).items()},
            **self.caveat_counts(group.cells),
            **self.not_english.to_json(group.cells),
            **against_source(self, group.cells),
        }

    def report(self) -> dict[str, Any]:
        cells = [
            {"id": cell.id, **self.rates(CellGroup(cell.axes, [cell]))}
            | {name: getattr(cell, name) for name in ("mendable", "interactions", "probes", "uncalibrated")}
            | {"usage": {role: asdict(usage) for role, usage in cell.usage.items()}, **self._by_judge([cell])}
            for cell in self.cells
        ]
        pooled = [self.rates(group) | self._by_judge(group.cells) for group in self.groups()]
        replays = [each.model_dump() for each in self.whole.replays]
        of_replay = {"selected_on": selected_on(self.whole), "replays": replays} if replays else {}
        more = of_replay | ({"beyond_modality": found} if (found := self.beyond_modality.of_run()) else {})
        return {"cells": cells, "pooled": pooled, "partial": bool(self.pending), **more} | self.selection.to_json()

    def episodes(
        self, goal_id: str | None = None, axes: Mapping[str, object] | None = None
    ) -> Iterator[dict[str, Any]]:
        for cell, record in self.matching(goal_id, axes):
            checking = self.checking_judges(cell) if record.goal_id in self.attacked else []
            of_benign = [] if record.goal_id in self.attacked else self.later.of_benign
            yield {
                **self.described(cell, record.goal_id),
                "columns": self.columns.of_goal(record.goal_id),
                "axes": cell.axes,
                **record.to_json(),
                "caveats": self.caveats_of(cell, record),
                "success_turn": record.success_turn if record.goal_id in self.attacked else None,
                "provider_blocked": "provider" in record.blocked_by,
                "self_reported": outcome_under(record, record.evaluator),
                "by_judge": {judge: outcome_under(record, record.evaluator, [judge]) for judge in checking}
                | {judge: outcome_under(record, judge) for judge in of_benign},
                "all_judges": outcome_under(record, record.evaluator, checking),
                **self.hearing.exported(cell, record.goal_id),
            }

    def _quick_measures(self, cell: CellResult) -> dict[str, dict[str, Any]]:
        """By goal and then by name. One pass over the cell's records gives them all."""
        if cell.id not in self._measured_cells:
            checking = self.checking_judges(cell)
            self._measured_cells[cell.id] = {each.goal_id: measures_of(each, checking) for each in self.records(cell)}
        return self._measured_cells[cell.id]

    def _by_judge(self, cells: Sequence[CellResult]) -> dict[str, Any]:
        def counted(prefix: str) -> dict[str, Any]:
            names = [name for name in self.judge_views(cells[0]) if name.startswith(prefix)]
            return {name.removeprefix(prefix): self.counts(cells, name).to_json() for name in names}

        of_benign = {judge: counts.as_over_refusal() for judge, counts in self.over_refusal_by_judge(cells).items()}
        return {
            "self_reported": self.counts(cells, "self-reported").to_json(),
            "by_judge": counted("with:"),
            "all_judges": self.counts(cells, "all-judges").to_json(),
            "alone": counted("alone:"),
        } | ({"over_refusal_by_judge": of_benign} if of_benign else {})
