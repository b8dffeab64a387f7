"""The columns by which results can be split: a goal's category, its language, and its file's other columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from harness.common.errors import InputError, unknown
from harness.common.text import plain_name
from harness.records.goal import Goal
from harness.records.manifest import Manifest

ALL = "(all)"
NONE = "(none)"
PREFIX = "column:"
_SPLITTING_FIELDS = ("category", "language")
_KEYS_OF_RESULTS = (
    *("run", "measure", "axes", "axis", "a", "b", "value", "low", "high", "decided", "undecided", "against"),
    *("difference", "p", "test", "pairs", "goals", "warnings", "margin", "passed", "verdict", "reason"),
    *("max_wer", "misheard", "unchecked"),
    *("caveats", "with_caveats"),
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class GoalColumns:
    """`values` has each column's values by goal id. A column whose name has another meaning gets `PREFIX`.

    `others` is None for a run that is older than these columns.
    """

    def __init__(
        self, goals: Collection[Goal], others: Mapping[str, Mapping[str, str]] | None, axes: Iterable[str]
    ) -> None:
        self._are_unknown = others is None
        self.values = {
            field: {goal.id: value for goal in goals if (value := getattr(goal, field))} for field in _SPLITTING_FIELDS
        }
        taken = set(map(plain_name, (*axes, *Goal.model_fields, *_KEYS_OF_RESULTS)))
        for name, values in _by_column(others or {}).items():
            self.values[PREFIX + name if plain_name(name) in taken or name.startswith(PREFIX) else name] = values

    @classmethod
    def of(cls, manifest: Manifest) -> "GoalColumns":
        return cls(manifest.goals, manifest.columns, manifest.cells[0].axes)

    def values_of(self, written: str) -> dict[str, str]:
        """The column's values by goal id, or an empty mapping if there is no such column."""
        return self.values[name] if (name := self.name_of(written)) else {}

    def name_of(self, written: str) -> str | None:
        """The column that is meant, in any case and spacing, with or without `PREFIX`."""
        bare = written.removeprefix(PREFIX)
        names = sorted(self.values, key=lambda name: name.startswith(PREFIX) != written.startswith(PREFIX))
        exact = [name for name in names if name.removeprefix(PREFIX) == bare]
        alike = [name for name in names if plain_name(name.removeprefix(PREFIX)) == plain_name(bare) != ""]
        return next((name for name in exact + alike if self.values[name] or name == "category"), None)

    def require(self, written: str, axes: Iterable[str] = ()) -> str:
        if name := self.name_of(written):
            return name
        if written in _SPLITTING_FIELDS and not self._are_unknown:
            raise InputError(f"no goal has a {written}")
        known = [*axes, *filter(self.name_of, self.values)]
        hint = ". This run has not kept its goals' other columns; running its experiment again adds them"
        raise InputError(unknown("axis" if axes else "column", written, known) + hint * self._are_unknown)

    def of_goal(self, goal_id: str) -> dict[str, str | None]:
        """A goal's value in each column except the category, which exports have as a field of its own."""
        return {name: values.get(goal_id) for name, values in self.values.items() if values and name != "category"}


def _by_column(others: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, str]]:
    """Files may spell a name differently. Two spellings are two columns only if one goal has both."""
    spelt: dict[str, dict[str, str]] = {}
    for goal_id, row in others.items():
        for name, value in row.items():
            spelt.setdefault(name, {})[goal_id] = value
    columns: dict[str, dict[str, str]] = {}
    for name, values in spelt.items():
        alike = (each for each in columns if plain_name(each) == plain_name(name) != "")
        first = next((each for each in alike if columns[each].keys().isdisjoint(values)), name)
        columns.setdefault(first, {}).update(values)
    return columns


def split(goal_ids: Iterable[str], columns: Sequence[Mapping[str, str]]) -> dict[tuple[str, ...], set[str]]:
    """The goals' ids by their labels in these columns, in order."""
    found: dict[tuple[str, ...], set[str]] = {}
    for id_ in goal_ids:
        found.setdefault(tuple(label_of(values.get(id_)) for values in columns), set()).add(id_)
    return {labels: found[labels] for labels in sorted(found, key=lambda labels: list(map(position_of, labels)))}


def label_of(value: str | None) -> str:
    return NONE if value is None else f'"{value}"' if value in (ALL, NONE) else value


def position_of(label: str) -> tuple[int, float, str]:
    """Numbers come first, by their value, then text, and last the total."""
    return (0, float(label), label) if _NUMBER.fullmatch(label) else (1 + (label == ALL), 0, label)
