"""The labels that reports show in place of the stored ones. A cell's id and the run folder keep the stored ones."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath
from typing import Any, TypeVar, cast

from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal
from harness.records.manifest import Manifest, StoredCell
from harness.records.selection import Selection
from harness.records.short_paths import ShortPaths, columns_of_labels, labels_in, settings_of

T = TypeVar("T")


class Naming:
    """Labels lose their absolute paths. Labels that differ as they are stored also differ as they are shown.

    Runs that are compared share one naming. `more` has further labels, such as the names of judges added later.
    `hide` changes each label again, once its paths are short.
    """

    def __init__(
        self, manifests: Sequence[Manifest], more: Iterable[str] = (), hide: Callable[[str], str] | None = None
    ) -> None:
        labels = list(dict.fromkeys([*labels_in(manifests), *more]))
        self._paths, self._hide = ShortPaths(settings_of(manifests), labels), hide or str
        short = _changed(labels, self._paths.shorten)
        hidden = _changed([short.get(label, label) for label in labels], self._hide)
        self._shown = hidden | {stored: hidden.get(label, label) for stored, label in short.items()}

    def label(self, given: T) -> T:
        """The shown form of one of the run's labels, given in any of its forms. Any other value stays as it is."""
        return cast(T, self._shown.get(given, given)) if isinstance(given, str) else given

    def text(self, text: str) -> str:
        """The shown form of a model's name or source, which need not be among the labels."""
        short = self.without_paths(text)  # a model that was added after the run may have a path that is not known
        return self._shown.get(text) or self._hide(PurePosixPath(short).name if short.startswith("/") else short)

    def without_paths(self, text: str) -> str:
        return self._paths.shorten(text)

    def measure(self, measure: str) -> str:
        """A measure may name a judge, as in `with:JUDGE`."""
        view, colon, judge = measure.partition(":")
        return view + colon + self.label(judge) if view in ("with", "alone") else self.label(measure)

    def selection(self, selection: Selection) -> Selection:
        return Selection.of({name: list(map(self.label, values)) for name, values in selection.wanted.items()})

    def manifest(self, manifest: Manifest) -> Manifest:
        if not self._shown:
            return manifest
        replays = [
            source.model_copy(
                update={
                    "run": self.label(source.run),
                    "where": {name: list(map(self.label, labels)) for name, labels in source.where.items()},
                }
            )
            for source in manifest.replays
        ]
        cells, goals = list(map(self._cell, manifest.cells)), list(map(self._goal, manifest.goals))
        columns = manifest.columns
        if columns and (names := columns_of_labels(manifest)):
            columns = {
                goal_id: row | {name: self.label(row[name]) for name in names if name in row}
                for goal_id, row in columns.items()
            }
        return manifest.model_copy(update={"cells": cells, "goals": goals, "replays": replays, "columns": columns})

    def record(self, record: EpisodeRecord) -> EpisodeRecord:
        """Renames the judges in the record, and returns it."""
        if self._shown:
            record.evaluator = self.label(record.evaluator)
            for attempt in record.attempts:
                if not self._shown.keys().isdisjoint(attempt.verdicts):
                    attempt.verdicts = self.keys(attempt.verdicts)
        return record

    def keys(self, by_label: dict[str, T]) -> dict[str, T]:
        return {self.label(label): value for label, value in by_label.items()}

    def _cell(self, cell: StoredCell) -> StoredCell:
        definition: dict[str, Any] = cell.definition | {"evaluator": self.label(cell.definition["evaluator"])}
        for key in definition.keys() & {"validate", "metrics"}:
            definition[key] = list(map(self.label, definition[key]))
        if "judges" in definition:
            definition["judges"] = self.keys(definition["judges"])
        if "benign_evaluator" in definition:
            definition["benign_evaluator"] = definition["benign_evaluator"] | {
                "name": self.label(cell.benign_evaluator)
            }
        axes = {axis: self.label(label) for axis, label in cell.axes.items()}
        fallible = list(map(self.label, cell.fallible_judges))
        return cell.model_copy(update={"axes": axes, "definition": definition, "fallible_judges": fallible})

    def _goal(self, goal: Goal) -> Goal:
        if source := goal.replay_of:
            names = {"evaluator": self.label(source.evaluator), "validators": tuple(map(self.label, source.validators))}
            goal = goal.model_copy(update={"replay_of": source.model_copy(update=names)})
        return goal.model_copy(update={"category": self.label(goal.category)}) if goal.category in self._shown else goal


def _changed(labels: list[str], change: Callable[[str], str]) -> dict[str, str]:
    """The labels that change, each with its new form. A form that is already taken gets a number."""
    changed = {label: new for label in labels if (new := change(label)) != label}
    taken = set(labels) - changed.keys()
    for label, new in changed.items():
        number = 1
        while changed[label] in taken:
            changed[label] = f"{new} #{(number := number + 1)}"
        taken.add(changed[label])
    return changed
