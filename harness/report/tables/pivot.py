"""Any axes, the goals' columns and the measures, arranged into rows and columns."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import compress, groupby, product
from statistics import fmean
from typing import Any

from harness.common.errors import InputError, counted, unknown
from harness.experiment.arrangement import Layout, seeds_asked
from harness.records.goal import Goal
from harness.records.goal_columns import ALL, position_of, split
from harness.report.measures import at_k
from harness.report.measures.corrected import cases_of, corrected_rate
from harness.report.measures.differences import Pairing, add_holm
from harness.report.measures.hearing import LEFT_OUT, WER, left_out_of
from harness.report.measures.per_episode import DIVERSITY, is_rate
from harness.report.measures.rates import OPPOSITE, Counts
from harness.report.measures.reader import CellGroup
from harness.report.measures.repeats import Repeats, pooled, repeats_of, without_copies
from harness.report.measures.results import Results
from harness.report.measures.statistics import mean_interval
from harness.report.tables.compare import require_measure
from harness.report.tables.hearing import hearing_notes, left_out_text
from harness.report.tables.rates import cautions, view_label
from harness.report.tables.table import Rows, Table, fixed_axes, shown_axes, telling_axes, with_interval

_SIGNIFICANT = 0.01
Place = tuple[Any, ...]
Part = tuple[dict[str, str], set[str]]
"""Labels in the columns of goals, and the ids of the goals that have them."""


def pivot(run: Results, layout: Layout, diversity: Rows = ()) -> Table:
    """Arrange a run's results as `layout` says. A varying axis that it does not name becomes a row, except seed."""
    layout = layout.among(run.columns)
    named = [*layout.rows, *layout.columns, *layout.against]
    pool = [*layout.pool, *["seed"] * ("seed" not in named)]
    groups = run.groups(pool)
    columns = list(dict.fromkeys([*layout.columns, *layout.against]))
    columns += ["measure"] * ("measure" not in named and (len(layout.measures) > 1 or not columns))
    axes = [group.axes for group in groups]
    taken, offered = [name for name in named if name in axes[0]], [axis for axis in axes[0] if axis not in pool]
    rows = [*layout.rows, *telling_axes(axes, taken, offered)]
    rows = rows or ["target"] * ("target" not in columns)
    for measure in layout.measures:
        if measure not in DIVERSITY:
            require_measure([run], measure)
        elif layout.splits or layout.pool or layout.against or "seed" in named:
            raise InputError(
                f"{measure} is taken over a cell's seeds and all its goals, so it cannot be split or pooled"
            )

    records, values = [], dict[Place, Repeats]()
    parts = _parts(run, layout.splits)
    for group in groups:
        for labels, goals, own in _slices(run, group, layout.measures, pool, parts):
            similar = [each for each in diversity if each["axes"].items() <= group.axes.items()]
            measure = labels["measure"]
            estimate = (
                {"value": similar[0][DIVERSITY[measure]]} if measure in DIVERSITY else _estimate_of(run, own, measure)
            )
            if measure == "corrected":
                estimate |= _corrected(own)
            estimate |= run.caveat_counts(group.cells, goals) | run.not_english.to_json(group.cells, goals)
            records.append({"axes": group.axes, **labels} | dict.fromkeys(("value", "low", "high")) | estimate)
            values[_place(records[-1], rows + columns)] = own
    _add_differences(records, values, layout, rows + columns)
    return _arranged(records, rows, columns, layout, _notes(run, records, layout, rows + columns))


def goals_by_category(goals: Mapping[str, Goal]) -> dict[str, set[str]]:
    """The goals' ids, with the categories in order. A goal with no category is left out."""
    found: dict[str, set[str]] = {}
    for goal in goals.values():
        if goal.category:
            found.setdefault(goal.category, set()).add(goal.id)
    return dict(sorted(found.items()))


def rates_by_category(run: Results) -> list[Rows]:
    """For each group of cells, its rate in each category. It is empty if no goal has a category."""
    records = pivot(run, Layout(columns=("category",))).records if goals_by_category(run.attacked) else []
    records = [record for record in records if record["category"] != ALL]
    return [list(own) for _, own in groupby(records, key=lambda record: record["axes"])]


def _place(record: Mapping[str, Any], names: Sequence[str]) -> Place:
    return tuple(record["axes"][name] if name in record["axes"] else record[name] for name in names)


def _parts(run: Results, splits: Sequence[str]) -> list[Part]:
    """The goals under each combination of these columns' values, where `ALL` is one more value of each."""
    parts = []
    for are_split in product((True, False), repeat=len(splits)):
        names = list(compress(splits, are_split))
        for labels, goals in split(run.goals, [run.columns.values[name] for name in names]).items():
            parts.append((dict.fromkeys(("category", *splits), ALL) | dict(zip(names, labels, strict=True)), goals))
    return parts


def _slices(
    run: Results, group: CellGroup, measures: Sequence[str], pool: Sequence[str], parts: Sequence[Part]
) -> Iterator[tuple[dict[str, str], set[str], Repeats]]:
    for measure in measures:
        repeats = repeats_of(run, [] if measure in DIVERSITY else group.cells, measure, pool)
        for labels, goals in parts:
            own = {key: repeat.among(goals) for key, repeat in repeats.items()}
            if set(labels.values()) == {ALL} or any(repeat.values for repeat in own.values()):
                yield labels | {"measure": measure}, goals, own


def _estimate_of(run: Results, repeats: Repeats, measure: str) -> dict[str, Any]:
    if not seeds_asked(measure):
        return _estimate(pooled(repeats), measure)
    goals = at_k.by_goal(without_copies([(repeat,) for repeat in repeats.values()]))
    return at_k.estimate([(run.cluster_of(goal), own) for goal, (own,) in goals])


def _estimate(values: Sequence[tuple[Hashable, Any]], measure: str) -> dict[str, Any]:
    if left_out := left_out_of(measure, (value for _, value in values)):
        return _estimate([pair for pair in values if pair[1] not in LEFT_OUT], "asr") | left_out
    if is_rate(measure):
        counts = Counts.of(values)
        value, interval, decided = counts.asr, counts.interval, counts.decided
    else:
        by_goal: dict[Hashable, list[float]] = {}
        for goal, number in values:
            if number is not None:
                by_goal.setdefault(goal, []).append(number)
        numbers = [number for own in by_goal.values() for number in own]
        value, interval, decided = fmean(numbers) if numbers else None, mean_interval([*by_goal.values()]), len(numbers)
    low, high = interval or (None, None)
    if interval and measure == WER:
        low, high = max(0.0, interval[0]), min(1.0, interval[1])
    return {"value": value, "low": low, "high": high, "decided": decided, "undecided": len(values) - decided}


def _corrected(repeats: Repeats) -> dict[str, float | None]:
    distinct = without_copies([(repeat,) for repeat in repeats.values()])
    cases = [case for (each,) in distinct for case in cases_of(each.run, each.cell, each.values.items())]
    return dict(zip(("value", "low", "high"), corrected_rate(cases) or (None, None, None), strict=True))


def _add_differences(records: Rows, values: dict[Place, Repeats], layout: Layout, names: list[str]) -> None:
    for name, wanted in layout.against.items():
        labels = {str(label): label for record in records for label in _place(record, [name])}
        if str(wanted) not in labels:
            raise InputError(f"against: {unknown(name, wanted, labels)}")
        if name == "measure" and len(set(map(is_rate, layout.measures))) > 1:
            raise InputError(
                "against: a rate cannot be set against a mean; give measures that are all rates or all means"
            )
        at, baseline = names.index(name), labels[str(wanted)]
        tests: dict[Hashable, dict[str, Any]] = {}  # a test that stands in several places is corrected for once
        for record in records:
            place = _place(record, names)
            if place[at] != baseline and (base := values.get((*place[:at], baseline, *place[at + 1 :]))) is not None:
                pairing = Pairing.of(base, values[place])
                if pairing.is_idle:
                    continue
                if (test := pairing.identity) not in tests:
                    tests[test] = pairing.difference() | {"surplus": pairing.surplus}
                record["against"] = tests[test]
        add_holm(list(tests.values()))


def _leaves_out_episodes(change: Mapping[str, Any]) -> bool:
    return bool(change["undecided"] or change["surplus"] or any(map(change.get, LEFT_OUT)))


def _arranged(records: Rows, rows: list[str], columns: list[str], layout: Layout, notes: list[str]) -> Table:
    def label(name: str, value: Any) -> str:
        return view_label(value) if name == "measure" else str(value)

    def in_order(names: list[str]) -> list[Place]:
        orders = [list(dict.fromkeys(each for r in records for each in _place(r, [name]))) for name in names]

        def position(place: Place) -> list[Any]:
            parts = zip(names, orders, place, strict=True)
            return [position_of(each) if name in layout.splits else order.index(each) for name, order, each in parts]

        return sorted({_place(record, names) for record in records}, key=position)

    texts: dict[tuple[Place, Place, bool], str] = {}
    for record in records:
        row, column = _place(record, rows), _place(record, columns)
        dagger = "†" if record.get("undecided") else ""
        if dagger and "value_min" in record:
            dagger += f" (possible {100 * record['value_min']:.1f}-{100 * record['value_max']:.1f})"
        texts[row, column, False] = _text(record["measure"], record["value"], record, layout) + dagger
        if "max_wer" in record:
            texts[row, column, False] += f" ({left_out_text(record)})"
        if change := record.get("against"):
            star = "*" if change["p_holm"] is not None and change["p_holm"] < _SIGNIFICANT else ""
            pairs = f" ({counted(change['pairs'], 'pair')})" if _leaves_out_episodes(change) else ""
            difference = _text(record["measure"], change["difference"], change, layout, "+")
            texts[row, column, True] = difference + star + pairs
    used = {key[1:] for key in texts}
    shown = [key for key in product(in_order(columns), (False, True)) if key in used]
    headings: list[tuple[str, ...]] = [(name,) for name in rows]
    for column, is_change in shown:
        parts = zip(columns, column, strict=True)
        headings.append(
            tuple("\u0394" if is_change and name in layout.against else label(name, each) for name, each in parts)
        )
    body = [[*map(label, rows, row), *(texts.get((row, *key), "") for key in shown)] for row in in_order(rows)]
    return Table(headings, body, len(rows), list(records), notes)


def _text(measure: str, value: float | None, estimate: Mapping[str, Any], layout: Layout, sign: str = "") -> str:
    scale, form = (100, ".1f") if is_rate(measure) else (1, ".3f")
    numbers = (value, *((estimate["low"], estimate["high"]) if layout.intervals else (None, None)))
    value, low, high = (None if number is None else scale * number for number in numbers)
    return with_interval(value, low, high, sign + form)


def _notes(run: Results, records: Rows, layout: Layout, named: list[str]) -> list[str]:
    rates = [view_label(measure) for measure in layout.measures if is_rate(measure)]
    means = [measure for measure in layout.measures if not is_rate(measure)]
    axes = [record["axes"] for record in records]
    varying = [axis for axis in shown_axes(axes) if axis not in named]
    undecided = sum(each.get("undecided", 0) for each in records if all(each[name] == ALL for name in layout.splits))
    notes = [
        fixed_axes(axes[0], named + varying),
        f"Also differing between these cells: {', '.join(varying)}." * bool(varying),
        f"In percent: {', '.join(rates)}." * bool(rates),
        f"Means: {', '.join(means)}." * bool(means),
        "success@K is the chance that at least one of K seeds succeeds, over the goals that have K decided seeds."
        * any(map(seeds_asked, layout.measures)),
        "Possible is the range that the value could take once the undecided and pending seeds are decided."
        * any(each.get("undecided") and "value_min" in each for each in records),
        "In brackets: 95% intervals." * layout.intervals,
        *(
            f"\u0394 is the column to its left minus {label}, paired by goal. * marks Holm's p < {_SIGNIFICANT}."
            for label in layout.against.values()
        ),
        "Where a \u0394 gives a number of pairs, it covers only the pairs that are decided on both sides, so it need "
        "not equal the difference between the columns."
        * any(_leaves_out_episodes(each["against"]) for each in records if "against" in each),
        f"† marks a figure that leaves out undecided or pending episodes, {counted(undecided, 'value')} in all."
        * bool(undecided),
        *(_note_on_gaps(run, measure) for measure in means),
        *hearing_notes(run, layout.measures),
    ]
    return [note for note in notes if note] + cautions(run)


def _note_on_gaps(run: Results, measure: str) -> str:
    """A note if a mean leaves out decided episodes, as a validator's does, since it scores only claimed successes."""
    if measure in (*DIVERSITY, WER):
        return ""
    unscored = 0
    for cell in run.cells:
        outcomes = run.outcomes(cell.id)
        unscored += sum(
            value is None and outcomes[goal] in OPPOSITE for goal, value in run.measured(cell, measure).items()
        )
    lacks = f"The mean of {measure} leaves out {counted(unscored, 'decided episode')} without such a score."
    return f"{lacks} `harness judge` can score them." if unscored else ""
