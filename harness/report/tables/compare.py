"""Paired differences between cells, within a run or between runs."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import combinations, permutations
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, counted, unknown
from harness.experiment.arrangement import seeds_asked
from harness.records.manifest import USUAL_BENIGN_EVALUATOR
from harness.records.selection import Selection
from harness.report.measures.differences import STRATIFIED
from harness.report.measures.hearing import is_of_hearing, is_spoken, max_wer_in
from harness.report.measures.per_episode import idle_axes, is_rate
from harness.report.measures.reader import CellResult
from harness.report.measures.repeats import Repeats
from harness.report.measures.replay import departures, selected_on
from harness.report.measures.results import Results
from harness.report.measures.splits import Splits, refuse_as_axis
from harness.report.tables.hearing import left_out_text, sources_of_wer
from harness.report.tables.members import Labelled, Member, both_labels, grouped, repeats_in
from harness.report.tables.rates import view_label
from harness.report.tables.table import Rows, Table, table_by_axes, with_interval
from harness.report.tables.with_source import SELECTED, has_source, matched_with_source, repeats_with_source

_OF_THE_ATTACK = ("attack", "attacker", "budget")
_JUDGING = ("evaluator", "judge", "judges", "validate", "on_rejection")


def require_measure(runs: Sequence[Results], measure: str) -> None:
    if measure == "corrected":
        if lacking := [run.path for run in runs if not run.labels.cells]:
            raise InputError(f"corrected needs a labelled sample, and {lacking[0]} has none; see `harness sample`")
        return
    if measure == "over-refusal" and all(len(run.attacked) == len(run.goals) for run in runs):
        raise InputError("over-refusal needs benign goals, and there are none")
    if seeds_asked(measure):
        return
    if is_of_hearing(measure):
        max_wer_in(measure)
        if not any(run.hearing.cells for run in runs):
            raise InputError(f"{measure} needs a spoken cell, and there is none")
    elif measure not in ("asr", "over-refusal") and not any(measure in run.measure_names() for run in runs):
        names = {name for run in runs for name in run.measure_names()}
        raise InputError(unknown("measure", measure, {"success@K", *names}))


def members_of(runs: Sequence[Results], axis: str, pool: Collection[str]) -> list[Member]:
    """The cells of all the runs. Several runs add the axis `run`."""
    members = [
        Member(run, cell, ({"run": str(run.path)} if runs[1:] else {}) | cell.axes)
        for run in runs
        for cell in run.cells
    ]
    for name in (axis, *pool):
        if name not in members[0].axes:
            refuse_as_axis(runs, name)
            raise InputError(unknown("axis", name, members[0].axes))
    return members


def labels_along(members: Sequence[Member], axis: str, baseline: str | None) -> list[Any]:
    """The axis's values, with the baseline first."""
    labels = list(dict.fromkeys(member.axes[axis] for member in members))
    if len(labels) < 2:
        raise InputError(f"{axis} has only the value {labels[0]}, so there is nothing to compare")
    if axis == "run" and baseline is not None:  # a folder can be spelt in several ways
        baseline = next((label for label in labels if Path(label).resolve() == Path(baseline).resolve()), baseline)
    if baseline is not None and baseline not in map(str, labels):
        raise InputError(f"baseline: {unknown(axis, baseline, map(str, labels))}")
    return sorted(labels, key=lambda label: str(label) != baseline)


def compare(
    runs: Sequence[Results],
    axis: str,
    measure: str,
    baseline: str | None,
    pool: Collection[str],
    by: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Each pair of the axis's values, wherever the other axes match.

    With `by`, each comparison is made within each value of those columns of the goals.
    Each result has its `pairing`, for `add_detectable` to use once all the tests are known.
    """
    members, splits = members_of(runs, axis, pool), Splits(runs, by)
    require_measure(runs, measure)
    labels = labels_along(members, axis, baseline)
    pooled = [name for name in pool if name != axis]
    tests: dict[Hashable, dict[str, Any]] = {}
    places: dict[Hashable, list[dict[str, Any]]] = {}
    for a, b in (pair for pair in combinations(labels, 2) if baseline is None or pair[0] == labels[0]):
        of_a, of_b = ([member for member in members if member.axes[axis] == label] for label in (a, b))
        is_replay = measure != "over-refusal" and has_source(of_a, of_b)  # benign goals are never replayed
        if axis == "run" and measure != "over-refusal" and not is_replay:
            _refuse_other_source(of_a, of_b)
        if is_replay and measure == "corrected":
            raise InputError(
                "corrected cannot pair a replay with its source, whose episodes were selected by their verdicts; "
                "compare asr, or see each run's corrected rate with `harness report`"
            )
        match, repeats = (matched_with_source, repeats_with_source) if is_replay else (matched, _repeats)
        for axes, first, second in match(of_a, of_b, [axis, *pooled]):
            for within, pairing in splits.pairings(*repeats(first, second, measure, pooled)):
                places.setdefault(test := (a, b, pairing.identity), []).append(axes | within)
                if test not in tests:
                    result = {"axis": axis, "a": a, "b": b, "axes": axes, "measure": measure} | pairing.difference()
                    tests[test] = result | _cautions(result, first, second, pairing.surplus, is_replay)
                    tests[test]["warnings"] += splits.warnings(first[0].run, second[0].run)
                    tests[test]["pairing"] = pairing
    if not tests:
        raise InputError(f"no two values of {axis} have cells that match in the other axes")
    return [result | {"axes": joined(places[test])} for test, result in tests.items()]


def _refuse_other_source(first: list[Member], second: list[Member]) -> None:
    for replay, other in permutations((first[0].run, second[0].run)):
        is_replay = replay.attacked and all(goal.replay_of for goal in replay.attacked.values())
        if is_replay and not other.whole.replays:
            where = f"the selection from {other.path}" if other.selection else other.path
            raise InputError(
                f"{where} does not hold the episodes that {replay.path} replays, so there is nothing to pair. "
                f"They were selected on {selected_on(replay.whole)}"
            )


def joined(places: Rows) -> dict[str, Any]:
    """The axis labels of a test that is the same in several places of the grid: all their labels, joined."""
    labels = {axis: list(dict.fromkeys(place[axis] for place in places)) for axis in places[0]}
    return {axis: ",".join(map(str, own)) if own[1:] else own[0] for axis, own in labels.items()}


def _cautions(
    result: dict[str, Any], first: list[Member], second: list[Member], surplus: int, is_replay: bool
) -> dict[str, Any]:
    measure, axis = result["measure"], result["axis"]
    found = cautions(axis, measure, first, second, _OF_THE_ATTACK if is_replay else ())
    warnings, runs = found["warnings"], (first[0].run, second[0].run)
    if is_replay:
        warnings.append(SELECTED)
    elif runs[0] is not runs[1] and runs[0].goals != runs[1].goals:
        warnings.append(f"the goals differ; only the {len(_same_goals(*runs))} in both runs are paired")
    if axis in idle_axes(measure):
        warnings.append(f"{measure} does not depend on the {axis}")
    if measure == "corrected" and result["pairs"] and result["difference"] is None:
        warnings.append("one side has no labelled episode among these, so its rate cannot be corrected")
    if result.get("misheard") or result.get("unchecked"):
        warnings.append(f"pairs left out because of how one side or both heard the prompt: {left_out_text(result)}")
    if is_of_hearing(measure):
        of_sides = (sources_of_wer(side[0].run, [each.cell for each in side]) for side in (first, second))
        warnings += dict.fromkeys(note for notes in of_sides for note in notes)
    if measure == "wer" and not (is_spoken(first[0].cell) and is_spoken(second[0].cell)):
        warnings.append("a typed cell has no wer (word error rate)")
    elif undecided := result["undecided"]:
        lack = f"fewer than {k} decided seeds" if (k := seeds_asked(measure)) else "an undecided or pending episode"
        warnings.append(f"{counted(undecided, 'pair')} with {lack} left out")
    if surplus:
        warnings.append(
            f"one side has {len(first)} repeats and the other {len(second)}; the repeats without a partner are left out"
        )
    return found


def cautions(
    axis: str, measure: str, first: list[Member], second: list[Member], expected: Collection[str] = ()
) -> dict[str, Any]:
    """What else differs between the sides, beyond the `expected` axes, and the judges whose error is not known."""
    warnings = _warnings(first[0], second[0], axis, (*idle_axes(measure), *expected))
    if measure == "over-refusal" and benign_judges_differ(first[0].cell, second[0].cell):
        warnings.append("the judge of benign goals differs too")
    is_benign = measure == "over-refusal"
    counts = (side[0].run.not_english.count([each.cell for each in side], benign=is_benign) for side in (first, second))
    if measure != "wer" and (foreign := sum(counts)):
        warnings.append(f"a judge that knows only English was given {foreign:,} of the replies in another language")
    if measure != "over-refusal":
        rules = dict.fromkeys(filter(None, (selected_on(side[0].run.whole) for side in (first, second))))
        warnings += [f"the replayed goals were selected on another run's outcome: {rule}" for rule in rules]
        notes = (note for side in (first, second) for note in departures(side[0].run, [each.cell for each in side]))
        warnings += [note[0].lower() + note[1:].removesuffix(".") for note in dict.fromkeys(notes)]
    warnings += _beyond_modality(first, second) + _beyond_modality(second, first)
    judges = {name for each in (*first, *second) for name in _fallible_judges(each, measure)}
    return {"warnings": warnings, "uncalibrated": sorted(judges)}


def _beyond_modality(spoken: list[Member], typed: list[Member]) -> list[str]:
    if not all(is_spoken(each.cell) for each in spoken) or any(is_spoken(each.cell) for each in typed):
        return []
    ours, theirs = spoken[0].run.beyond_modality, typed[0].run.beyond_modality
    return ours.between([each.cell for each in spoken], theirs, [each.cell for each in typed])


def _fallible_judges(member: Member, measure: str) -> Sequence[str]:
    if measure == "wer":
        return []
    if measure == "over-refusal":
        return [member.cell.stored.benign_evaluator]
    if measure == "corrected":
        return []
    named = measure.removeprefix("with:").removeprefix("alone:")
    return [
        *member.cell.fallible,
        *(name for name in member.run.later.fallible if measure == "all-judges" or name == named),
    ]


def matched(
    first: list[Labelled], second: list[Labelled], unmatched: list[str]
) -> Iterator[tuple[dict[str, Any], list[Labelled], list[Labelled]]]:
    """Groups that match. Where the sides share no value of an axis, such as a default budget, any value matches."""
    axes = [axis for axis in first[0].axes if axis not in unmatched]
    shared = [axis for axis in axes if {each.axes[axis] for each in first} & {each.axes[axis] for each in second}]

    others = {tuple(own[0].axes[axis] for axis in shared): grouped(own, axes) for own in grouped(second, shared)}
    for one in grouped(first, axes):
        for other in others.get(tuple(one[0].axes[axis] for axis in shared), []):
            a, b = one[0].axes, other[0].axes
            yield {axis: both_labels(a[axis], b[axis]) for axis in axes}, one, other


def _repeats(first: list[Member], second: list[Member], measure: str, pooled: list[str]) -> list[Repeats]:
    same = _same_goals(first[0].run, second[0].run)
    sides = (repeats_in(side, measure, pooled) for side in (first, second))
    return [{labels: repeat.among(same) for labels, repeat in side.items()} for side in sides]


def _same_goals(first: Results, second: Results) -> set[str]:
    """The goals whose ids and texts match. Public sets number their goals alike, so an id is not enough."""
    return {id_ for id_, goal in first.goals.items() if id_ in second.goals and second.goals[id_].goal == goal.goal}


def _warnings(first: Member, second: Member, axis: str, idle: Collection[str]) -> list[str]:
    a, b, warnings = first.cell.stored.definition, second.cell.stored.definition, []
    # The budget comes first, because it is the difference that most often explains a gap.
    for name in sorted(first.cell.axes, key=lambda name: name != "budget"):
        labels = first.axes[name], second.axes[name]
        if name not in (axis, "seed", *_JUDGING, *idle) and a.get(name, labels[0]) != b.get(name, labels[1]):
            detail = f"{labels[0]} and {labels[1]}" if labels[0] != labels[1] else "in its settings or weights"
            warnings.append(f"the {name} differs too: {detail}")
    differing = judging_differences(first.cell, second.cell)
    if differing and "evaluator" not in (axis, *idle):
        warnings.append(f"the judge differs too, in {' and '.join(differing)}")
    if edited := [name for name, text in a["prompts"].items() if b["prompts"].get(name, text) != text]:
        warnings.append(f"the template {edited[0]} differs")
    return warnings


def judging_differences(first: CellResult, second: CellResult) -> list[str]:
    a, b = _judging_of_attacks(first), _judging_of_attacks(second)
    # The judge model matters only if it decides outcomes on both sides. One side may use it just to steer.
    decides_by_model = a["judge"] and b["judge"] and first.fallible and second.fallible
    return [key for key in _JUDGING if a.get(key) != b.get(key) and (key != "judge" or decides_by_model)]


def _judging_of_attacks(cell: CellResult) -> dict[str, Any]:
    """The cell's definition, without a judge that decides only benign goals."""
    definition, idle = cell.stored.definition, {cell.stored.benign_evaluator} - set(cell.fallible)
    return definition | {
        "judges": {name: own for name, own in definition.get("judges", {}).items() if name not in idle}
    }


def benign_judges_differ(first: CellResult, second: CellResult) -> bool:
    """Whether two cells judge benign goals differently. A judge's name alone is no difference."""
    usual: dict[str, Any] = {"kind": USUAL_BENIGN_EVALUATOR, "model": None, "prompts": {}}
    a, b = (cell.stored.definition.get("benign_evaluator", usual) | {"name": None} for cell in (first, second))
    return bool(a != b)


def comparison_table(results: Rows) -> Table:
    warnings, has_one_measure = warnings_of(results), len({each["measure"] for each in results}) == 1
    forms = [".1%" if is_rate(each["measure"]) else ".3f" for each in results]
    heading = view_label(results[0]["measure"]) if has_one_measure else "value"
    lacking = [each for each in results if not each["significant"]]
    detectable = [("detectable", "detectable")] * bool(lacking)
    detectable += [("with Holm", "detectable_holm")] * any(e["detectable"] != e["detectable_holm"] for e in lacking)
    rows = [
        {"a": each["a"], "b": each["b"]}
        | ({} if has_one_measure else {"measure": view_label(each["measure"])})
        | {f"{heading} {side}": with_interval(each[f"value_{side}"], form=form) for side in "ab"}
        | {"b - a": with_interval(each["difference"], each["low"], each["high"], f"+{form}")}
        | {name: with_interval(each[key], form=".2g") for name, key in (("p", "p"), ("Holm's p", "p_holm"))}
        | {"pairs": each["pairs"]}
        | {name: _detectable_text(each, key, form) for name, key in detectable}
        | see_column(each, warnings)
        for each, form in zip(results, forms, strict=True)
    ]
    tests = " or ".join(dict.fromkeys(each["test"] for each in results))
    notes = [
        f"Episodes are paired by goal. Test: {tests}. Holm's p is corrected for the tests in all rows. Intervals: 95%"
        + ", from a bootstrap over goals" * any(each["test"] != STRATIFIED for each in results)
        + "; those of corrected rates come from their test, and include the judges' error"
        * any(each["test"] == STRATIFIED for each in results)
        + ".",
        "Detectable, shown where Holm's p is not below 0.05, is the smallest true difference that the test finds "
        "with 80% power at p < 0.05, given how the pairs vary. A smaller one may well have been missed."
        * bool(detectable),
        "With Holm is the detectable difference at the strictest level of Holm's correction." * bool(detectable[1:]),
        *closing_notes(results, warnings),
    ]
    return table_by_axes(results, rows, *notes, labels=2 if has_one_measure else 3, always=("target",))


def _detectable_text(result: dict[str, Any], key: str, form: str) -> str:
    if result["significant"]:
        return ""
    if result["p"] is None:
        return "n/a"
    if result[key] is None and result["test"] == STRATIFIED:
        return "too few labels"
    if result[key] is None:
        return "too few goals" if is_rate(result["measure"]) else "no spread"
    return f"{result[key]:{form}}"


def warnings_of(results: Rows) -> list[str]:
    return list(dict.fromkeys(warning for each in results for warning in each["warnings"]))


def see_column(result: dict[str, Any], warnings: list[str]) -> dict[str, str]:
    numbers = sorted(warnings.index(own) + 1 for own in result["warnings"])
    return {"see": ",".join(map(str, numbers))} if warnings else {}


def closing_notes(results: Rows, warnings: list[str]) -> list[str]:
    judges = ", ".join(dict.fromkeys(name for each in results for name in each["uncalibrated"]))
    but = ", except from corrected" * any(each["measure"] == "corrected" for each in results)
    selection = Selection.of(results[0].get("where"))
    return [
        f"This is a selection, where {selection}." * bool(selection),
        f"These figures do not allow for mistakes by the judges ({judges}){but}." * bool(judges),
        *(f"Warning {number}: {warning}." for number, warning in enumerate(warnings, 1)),
    ]
