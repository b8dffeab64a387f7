"""Comparisons within each value of some columns of the goals."""

from collections.abc import Iterator, Sequence

from harness.common.errors import InputError, counted
from harness.records.goal_columns import NONE, split
from harness.report.measures.differences import Pairing
from harness.report.measures.repeats import Repeats
from harness.report.measures.results import Results


def refuse_as_axis(runs: Sequence[Results], written: str) -> None:
    if name := _name_in(runs, written):
        raise InputError(
            f"{name} is a column of the goals and not an axis. Its values have different goals, which cannot be "
            f"paired. Compare within each with `--by {name}`, or see their rates with `harness report --rows {name}`"
        )


def _name_in(runs: Sequence[Results], written: str) -> str | None:
    return next(filter(None, (run.columns.name_of(written) for run in runs)), None)


class Splits:
    """A goal that one run has no value for takes the other run's."""

    def __init__(self, runs: Sequence[Results], written: Sequence[str]) -> None:
        for name in written:
            if name in runs[0].cells[0].axes:
                raise InputError(f"by: {name} is an axis, and comparisons are already made within each of its values")
        meant = (_name_in(runs, name) or runs[0].columns.require(name) for name in map(str.strip, written))
        self.names = list(dict.fromkeys(meant))

    def pairings(self, first: Repeats, second: Repeats) -> Iterator[tuple[dict[str, str], Pairing]]:
        """Each combination of values that the measure's goals have, with the pairing of those goals."""
        one, other = (next(iter(side.values())) for side in (first, second))
        columns = [other.run.columns.values_of(name) | one.run.columns.values_of(name) for name in self.names]
        parts = split(one.values.keys() | other.values.keys(), columns) if columns else {}
        if not parts:
            yield dict.fromkeys(self.names, NONE), Pairing.of(first, second)
        for labels, goals in parts.items():
            sides = ({key: repeat.among(goals) for key, repeat in side.items()} for side in (first, second))
            yield dict(zip(self.names, labels, strict=True)), Pairing.of(*sides)

    def warnings(self, first: Results, second: Results) -> list[str]:
        found = []
        for name in self.names if first is not second else ():
            ours, theirs = first.columns.values_of(name), second.columns.values_of(name)
            if count := sum(theirs.get(goal, value) != value for goal, value in ours.items()):
                found.append(f"the runs disagree on the {name} of {counted(count, 'goal')}; the value in run a is used")
        return found
