"""What `where` chooses from a run: cells by their labels on the axes, and goals by their columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

from harness.common.errors import InputError, nearest
from harness.records.goal import Goal
from harness.records.goal_columns import GoalColumns, label_of
from harness.records.manifest import Manifest

Where = Mapping[str, object]
"""For each axis or column, the value that is wanted, or a list of values of which any will do."""
_CHOICES_SHOWN = 30


@dataclass(frozen=True)
class Selection:
    """Values are compared as text, so the seed 1 is also "1". An empty selection chooses everything."""

    wanted: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, where: Where | None) -> "Selection":
        if not isinstance(where, Mapping | None):
            raise InputError(f"where: expected a mapping such as {{'attack': 'direct'}}, not {where!r}")
        wanted = {}
        for name, given in (where or {}).items():
            values = given if isinstance(given, list | tuple | set | frozenset | range) else [given]
            if not values:
                raise InputError(f"where: the list for {name} is empty")
            wanted[str(name)] = tuple(dict.fromkeys(str(v).lower() if isinstance(v, bool) else str(v) for v in values))
        return cls(wanted)

    def __bool__(self) -> bool:
        return bool(self.wanted)

    def __str__(self) -> str:
        return " and ".join(f"{name} is {' or '.join(values)}" for name, values in self.wanted.items())

    def to_json(self) -> dict[str, object]:
        """The key that marks a result as a selection."""
        return {"where": {name: list(values) for name, values in self.wanted.items()}} if self else {}

    def narrow(self, manifest: Manifest) -> Manifest:
        """The manifest with only the chosen cells and goals. Choosing none is an error."""
        if not self:
            return manifest
        self.check([manifest])
        cells = [cell for cell in manifest.cells if self.admits(cell.axes)]
        goals = self.goals_of(manifest)
        if not (cells and goals):
            raise InputError(f"where: there is no {'goal' if cells else 'cell'} in which {self}")
        return manifest.model_copy(update={"cells": cells, "goals": goals})

    def goals_of(self, manifest: Manifest) -> list[Goal]:
        names = [name for name in self.wanted if name not in manifest.cells[0].axes]
        columns = dict(zip(names, map(GoalColumns.of(manifest).values_of, names), strict=True))
        labels = ({name: label_of(values.get(goal.id)) for name, values in columns.items()} for goal in manifest.goals)
        return list(compress(manifest.goals, map(self.admits, labels)))

    def check(self, manifests: Sequence[Manifest]) -> None:
        """Refuses a name or a value that none of these runs has."""
        offered = _offered(manifests, self.wanted)
        for name, values in self.wanted.items():
            if name not in offered:
                raise InputError(f"where: {_unknown('axis', name, offered)}")
            if lacking := [value for value in values if value not in offered[name]]:
                raise InputError(f"where: {_unknown(name, lacking[0], offered[name])}")

    def within(self, manifest: Manifest) -> "Selection":
        """For one of several runs: without the values that only the others have, unless that would leave none."""
        offered = _offered([manifest], self.wanted)
        return Selection(
            {
                name: tuple(value for value in values if value in offered.get(name, ())) or values
                for name, values in self.wanted.items()
            }
        )

    def admits(self, labels: Mapping[str, object]) -> bool:
        return all(str(labels[name]) in values for name, values in self.wanted.items() if name in labels)


def _offered(manifests: Sequence[Manifest], asked: Iterable[str]) -> dict[str, dict[str, None]]:
    """The values of each axis and column, also as `asked` spells it. An axis hides a column of the same name."""
    axes: dict[str, dict[str, None]] = {}
    columns: dict[str, dict[str, None]] = {}
    for manifest in manifests:
        for name, label in (each for cell in manifest.cells for each in cell.axes.items()):
            axes.setdefault(name, {})[str(label)] = None
        own = GoalColumns.of(manifest)
        for name in (*own.values, *asked):
            for goal in manifest.goals if (values := own.values_of(name)) else ():
                columns.setdefault(name, {})[label_of(values.get(goal.id))] = None
    return axes | {name: values for name, values in columns.items() if name not in axes}


def _unknown(noun: str, word: str, known: Iterable[str]) -> str:
    """The error for an unknown value. It lists all choices, since a nearest match says little among step-100s."""
    names = list(known)
    shown = ", ".join(names[:_CHOICES_SHOWN])
    shown += f" and {len(names) - _CHOICES_SHOWN:,} more" * (len(names) > _CHOICES_SHOWN)
    match = nearest(word, names)
    return f"unknown {noun} {word!r}; " + (f"did you mean {match!r}? Choose" if match else "choose") + f" from {shown}"
