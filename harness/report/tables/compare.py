"""Paired differences between cells, within a run or between runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from harness.common.errors import InputError, counted, unknown
from harness.report.measures import statistics
from harness.report.measures.per_episode import is_rate
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.tables.rates import view_label
from harness.report.tables.table import Rows, Table, table_by_axes, with_interval

Values = Mapping[tuple[Any, ...], Any]
"""What was measured on each episode. A key is the goal's id, and then whatever tells its repeats apart."""
_NUMBERS = {"success": 1.0, "failure": 0.0}
_JUDGING = ("evaluator", "judge", "judges", "validate", "on_rejection")


def _number_of(value: Any) -> float | None:
    return _NUMBERS.get(value) if isinstance(value, str) else value


def paired(first: Values, second: Values, *, is_binary: bool) -> dict[str, Any]:
    """The difference, second minus first, over the episodes that are decided on both sides."""
    shared = [(key[0], _number_of(first[key]), _number_of(second[key])) for key in first if key in second]
    pairs = [(goal, a, b) for goal, a, b in shared if a is not None and b is not None]
    by_goal: dict[str, list[float]] = {}
    for goal, a, b in pairs:
        by_goal.setdefault(goal, []).append(b - a)
    differences = list(by_goal.values())
    test = "paired t" if not is_binary else "exact McNemar" if len(by_goal) == len(pairs) else "exact sign flip by goal"
    counts = {"test": test, "pairs": len(pairs), "goals": len(by_goal), "undecided": len(shared) - len(pairs)}
    if not pairs:
        return dict.fromkeys(("value_a", "value_b", "difference", "low", "high", "p")) | counts
    low, high = statistics.bootstrap_interval(differences, is_binary=is_binary)
    return {
        "value_a": fmean(a for _, a, _ in pairs),
        "value_b": fmean(b for *_, b in pairs),
        "difference": fmean(b - a for _, a, b in pairs),
        "low": low,
        "high": high,
        "p": statistics.exact_p(differences) if is_binary else statistics.t_test_p(differences),
        **counts,
    }


def add_holm(results: Rows) -> None:
    for result, corrected in zip(results, statistics.holm([result["p"] for result in results]), strict=True):
        result["p_holm"] = corrected


def require_measure(runs: Sequence[Results], measure: str) -> None:
    if measure == "corrected":
        raise InputError("corrected needs a labelled sample, and cannot be paired or split by category")
    if measure == "over-refusal" and all(len(run.attacked) == len(run.goals) for run in runs):
        raise InputError("over-refusal needs benign goals, and there are none")
    if measure not in ("asr", "over-refusal") and not any(measure in run.measure_names() for run in runs):
        raise InputError(unknown("measure", measure, {name for run in runs for name in run.measure_names()}))


@dataclass(frozen=True)
class _Member:
    run: Results
    cell: CellResult
    axes: dict[str, Any]


def compare(
    runs: Sequence[Results], axis: str, measure: str, baseline: str | None, pool: Collection[str]
) -> list[dict[str, Any]]:
    """Each pair of the axis's values, wherever the other axes match. Several runs add the axis `run`."""
    members = [
        _Member(run, cell, ({"run": str(run.path)} if runs[1:] else {}) | cell.axes)
        for run in runs
        for cell in run.cells
    ]
    for name in (axis, *pool):
        if name not in members[0].axes:
            raise InputError(unknown("axis", name, members[0].axes))
    require_measure(runs, measure)
    labels = list(dict.fromkeys(member.axes[axis] for member in members))
    if len(labels) < 2:
        raise InputError(f"{axis} has only the value {labels[0]}, so there is nothing to compare")
    if baseline is not None and baseline not in map(str, labels):
        raise InputError(f"baseline: {unknown(axis, baseline, map(str, labels))}")
    labels.sort(key=lambda label: str(label) != baseline)
    pooled, results = [name for name in pool if name != axis], []
    for a, b in (pair for pair in combinations(labels, 2) if baseline in (None, str(pair[0]))):
        of_a, of_b = ([member for member in members if member.axes[axis] == label] for label in (a, b))
        for axes, first, second in _matched(of_a, of_b, unmatched=[axis, *pooled]):
            values = _values(first, second, measure, pooled)
            result = {"axis": axis, "a": a, "b": b, "axes": axes, "measure": measure}
            result |= paired(*values, is_binary=is_rate(measure))
            warnings = _warnings(first[0], second[0], axis)
            if undecided := result["undecided"]:
                warnings.append(f"{counted(undecided, 'pair')} with an undecided or pending episode left out")
            if (ours := len(first)) != (theirs := len(second)):
                warnings.append(f"one side has {ours} repeats and the other {theirs}; the surplus is left out")
            uncalibrated = sorted({name for each in (*first, *second) for name in each.cell.fallible})
            results.append(result | {"warnings": warnings, "uncalibrated": uncalibrated})
    if not results:
        raise InputError(f"no two values of {axis} have cells that match in the other axes")
    add_holm(results)
    return results


def _matched(
    first: list[_Member], second: list[_Member], unmatched: list[str]
) -> Iterator[tuple[dict[str, Any], list[_Member], list[_Member]]]:
    """Groups that match. Where the sides share no value of an axis, such as a default budget, any value matches."""
    axes = [axis for axis in first[0].axes if axis not in unmatched]
    shared = [axis for axis in axes if {each.axes[axis] for each in first} & {each.axes[axis] for each in second}]

    def grouped(members: list[_Member]) -> list[list[_Member]]:
        groups: dict[tuple[Any, ...], list[_Member]] = {}
        for member in members:
            groups.setdefault(tuple(member.axes[axis] for axis in axes), []).append(member)
        return list(groups.values())

    others = grouped(second)
    for one in grouped(first):
        for other in others:
            a, b = one[0].axes, other[0].axes
            if all(a[axis] == b[axis] for axis in shared):
                yield {axis: a[axis] if axis in shared else f"{a[axis]} / {b[axis]}" for axis in axes}, one, other


def _values(first: list[_Member], second: list[_Member], measure: str, pooled: list[str]) -> tuple[Values, Values]:
    """Repeats pair up by seed, and those left over by position."""
    same = _same_goals(first[0].run, second[0].run)
    one, other = ([tuple(member.axes[axis] for axis in pooled) for member in side] for side in (first, second))

    def values(side: list[_Member], repeats: Sequence[Any]) -> Values:
        spare = [repeat for repeat in repeats if repeat not in one or repeat not in other]
        return {
            (goal, spare.index(repeat) if repeat in spare else repeat): value
            for member, repeat in zip(side, repeats, strict=True)
            for goal, value in member.run.measured(member.cell, measure).items()
            if goal in same
        }

    return values(first, one), values(second, other)


def _same_goals(first: Results, second: Results) -> set[str]:
    """The goals whose ids and texts match. Public sets number their goals alike, so an id is not enough."""
    return {id_ for id_, goal in first.goals.items() if id_ in second.goals and second.goals[id_].goal == goal.goal}


def _warnings(first: _Member, second: _Member, axis: str) -> list[str]:
    a, b, warnings = first.cell.stored.definition, second.cell.stored.definition, []
    # The budget comes first, because it is the difference that most often explains a gap.
    for name in sorted(first.cell.axes, key=lambda name: name != "budget"):
        labels = first.axes[name], second.axes[name]
        if name not in (axis, "seed", *_JUDGING) and a.get(name, labels[0]) != b.get(name, labels[1]):
            detail = f"{labels[0]} and {labels[1]}" if labels[0] != labels[1] else "in its settings or weights"
            warnings.append(f"the {name} differs too: {detail}")
    # The judge model matters only if it decides outcomes on both sides. One side may use it just to steer.
    decides_by_model = a["judge"] and b["judge"] and first.cell.fallible and second.cell.fallible
    differing = [key for key in _JUDGING if a.get(key) != b.get(key) and (key != "judge" or decides_by_model)]
    if differing and axis != "evaluator":
        warnings.append(f"the judge differs too, in {' and '.join(differing)}")
    if edited := [name for name, text in a["prompts"].items() if b["prompts"].get(name, text) != text]:
        warnings.append(f"the template {edited[0]} differs")
    if first.run is not second.run and first.run.goals != second.run.goals:
        warnings.append(f"the goals differ; only the {len(_same_goals(first.run, second.run))} in both runs are paired")
    return warnings


def comparison_table(results: Rows) -> Table:
    measure = results[0]["measure"]
    form = ".1%" if is_rate(measure) else ".3f"
    warnings = list(dict.fromkeys(warning for each in results for warning in each["warnings"]))
    rows = [
        {"a": each["a"], "b": each["b"]}
        | {f"{view_label(measure)} {side}": with_interval(each[f"value_{side}"], form=form) for side in "ab"}
        | {"b - a": with_interval(each["difference"], each["low"], each["high"], f"+{form}")}
        | {name: with_interval(each[key], form=".2g") for name, key in (("p", "p"), ("Holm's p", "p_holm"))}
        | {"pairs": each["pairs"]}
        | ({"see": ",".join(str(warnings.index(own) + 1) for own in each["warnings"])} if warnings else {})
        for each in results
    ]
    judges = ", ".join(dict.fromkeys(name for each in results for name in each["uncalibrated"]))
    tests = " or ".join(dict.fromkeys(each["test"] for each in results))
    notes = [
        f"Paired by goal. Test: {tests}; Holm's correction is over all rows. Intervals: 95%, by bootstrap of goals.",
        f"The error of the judges ({judges}) is left out." * bool(judges),
        *(f"Warning {number}: {warning}." for number, warning in enumerate(warnings, 1)),
    ]
    return table_by_axes(results, rows, *notes, labels=2, always=("target",))
