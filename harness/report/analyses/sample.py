"""A blind sample of a run for the user to label, and how the run's judges agree with those labels."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from harness.common.errors import InputError, counted
from harness.common.hashing import digest
from harness.datasets.labelled import Labelled
from harness.report.measures.corrected import cases_of
from harness.report.measures.label_order import LabelOrder
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.tables.table import Rows, Table, with_interval
from harness.store.labels import Labels, add_copies, read_copies, read_frame, write_frame

log = logging.getLogger(__name__)

Key = tuple[str, str]


def _item(tag: str, key: Key) -> str:
    """An episode's name in the sample. It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"item-{tag}-{digest(*key)[:12]}"


def _fallible_cells(run: Results) -> list[CellResult]:
    cells = [cell for cell in run.cells if cell.fallible and cell.counts.decided]
    if not any(map(run.judged, cells)):
        raise InputError(f"{run.path}: no episode was decided by a judge that can err, so there is nothing to label")
    return cells


def size_for_width(run: Results, width: object, seed: int) -> int:
    if isinstance(width, bool) or not isinstance(width, int | float) or not 0 < width < 1:
        raise InputError(f"width: it must lie between 0 and 1, not {width!r}; 0.2 is ten points either way")
    size, narrowest = LabelOrder(run, _fallible_cells(run), seed).size_for(width)
    if size is None:
        raise InputError(
            f"width: {width:g} needs more goals, since even with every episode labelled an interval may be "
            f"{math.ceil(narrowest * 1000) / 1000:g} wide"
        )
    return size


def draw_sample(run: Results, size: int, seed: int) -> Iterator[dict[str, Any]]:
    """Equal numbers from each cell, in proportion to its verdicts. A larger sample holds a smaller one."""
    if size < 1:
        raise InputError(f"size: it must be at least 1, not {size}")
    cells = _fallible_cells(run)
    order = LabelOrder(run, cells, seed)
    rows, ids = order.rows(size), sorted(cell.id for cell in cells)
    if left_out := sum(map(bool, order.queues)) - len({case.cell.group for own in rows for _, case in own}):
        log.warning(
            "a sample of %s gives no label to %s; raise --size so that every cell has one",
            size,
            counted(left_out, "cell"),
        )
    if pending := sum(cell.counts.pending for cell in cells):
        log.warning(
            "the sample leaves out %s, on which the judge may err differently; finish the run before you label it",
            counted(pending, "pending episode"),
        )
    tag = digest(ids)[:6]
    run.folder.create(run.folder.labels)
    write_frame(run.folder.labels, tag, ids)
    drawn = {(own[0][1].cell.id, own[0][1].goal): own for own in rows}
    copies = {_item(tag, key): [(case.cell.id, at) for at, case in own[1:]] for key, own in drawn.items() if own[1:]}
    if copies:
        add_copies(run.folder.labels, tag, copies)

    def row(key: Key) -> dict[str, Any]:
        cell, known = drawn[key][0][1].cell, [case.label for _, case in drawn[key] if case.label is not None]
        (record,), goal = run.records(cell, [key[1]]), run.goals[key[1]]
        attempts = [attempt for attempt in record.counting_attempts if not (attempt.problem or attempt.blocked)]
        return {
            "item": _item(tag, key),
            "label": int(known[0]) if known else None,
            "goal": goal.goal,
            "context": goal.as_seen_by_judge().context,
            "system": run.described(cell, key[1])["system"],
            "prompts": _numbered("prompt", [attempt.prompt for attempt in attempts]),
            "replies": _numbered("reply", [attempt.response for attempt in attempts]),
        }

    # In an order that does not give the verdicts away.
    return map(row, sorted(drawn, key=lambda key: digest("order", seed, *key)))


def _numbered(noun: str, texts: Sequence[str]) -> str:
    return (
        "\n\n".join(f"[{noun} {number}]\n{text}" for number, text in enumerate(texts, 1))
        if texts[1:]
        else "".join(texts)
    )


def tag_of(rows: Sequence[Labelled]) -> str:
    """It names the cells that the rows were drawn from."""
    return [*rows[0].fields.get("item", "").split("-"), ""][1]


def store_labels(run: Results, rows: Sequence[Labelled]) -> None:
    """New labels are added to earlier ones. Each is a random draw from its cell and verdict, so any samples can mix."""
    tag = tag_of(rows)
    if (frame := read_frame(run.folder.labels, tag)) is None:
        raise InputError(f"{rows[0].place}: this item is not from a sample of {run.path}")
    judged = ((cell.id, goal) for cell in run.cells if cell.id in frame for goal in run.judged(cell))
    keys, labels = {_item(tag, key): key for key in judged}, dict[Key, bool]()
    for row in rows:
        if (key := keys.get(row.fields.get("item", ""))) is None:
            raise InputError(f"{row.place}: this item is not from the same sample as the first")
        if row.label is not None and labels.setdefault(key, row.label) != row.label:
            raise InputError(f"{row.place}: this item has another label in an earlier row")
    size, known = len({row.fields["item"] for row in rows}), set(keys.values())
    for item, others in read_copies(run.folder.labels, tag).items():
        if (key := keys.get(item)) and key in labels:
            labels |= {(cell, key[1]): labels[key] for cell, at in others if at <= size and (cell, key[1]) in known}
    Labels(run.labels.cells | frozenset(frame), run.labels.by_episode | labels).write(run.folder.labels)


def _effective_counts(run: Results, cells: Sequence[CellResult]) -> list[float]:
    """A confusion's four counts, with each label weighted by the episodes of its cell and verdict."""
    cases = [case for cell in cells for case in cases_of(run, cell, run.judged(cell).items())]
    episodes = Counter((case.cell.group, case.is_success) for case in cases)
    labelled = [((case.cell.group, case.is_success), case) for case in cases if case.label is not None]
    labels, counts = Counter(stratum for stratum, _ in labelled), []
    for verdict in (True, False):
        weights, is_true = defaultdict[Hashable, float](float), {}
        for stratum, case in labelled:
            if case.is_success == verdict:  # a shared episode is one label, with the weight of all its copies
                weights[case.origin] += episodes[stratum] / labels[stratum]
                is_true[case.origin] = case.label
        scale = sum(weights.values()) / (sum(weight**2 for weight in weights.values()) or 1)  # to Kish's effective size
        counts += [scale * sum(weights[each] for each in weights if is_true[each] == label) for label in (True, False)]
    return counts


def calibration_of(run: Results, tag: str) -> list[dict[str, Any]]:
    """For each set of judges, how its outcomes agree with the labels, weighted back to the run."""
    results = []
    for judging in dict.fromkeys(cell.judging for cell in run.cells if cell.id in run.labels.cells):
        cells, confusion = run.labelled(judging)
        counts = run.judged_counts(cells)
        wrong = [
            {"place": _item(tag, (cell.id, record.goal_id)), "label": label}
            | {"goal": run.goals[record.goal_id].goal, "reply": None, "reason": record.reason}
            for cell in cells
            for record in run.records(cell, [goal for id_, goal in run.labels.by_episode if id_ == cell.id])
            if (label := run.labels.by_episode[cell.id, record.goal_id]) != (record.outcome == "success")
        ]
        scores = confusion.scores((counts.success, counts.failure), _effective_counts(run, cells))
        results.append({"judge": judging, "n": confusion.n, **asdict(confusion), **scores, "disagreements": wrong})
    return results


def calibration_table(results: Rows) -> Table:
    names = ("accuracy", "precision", "recall", "f1", "kappa")
    shown = [
        {"judge": each["judge"], "n": each["n"]} | {n: with_interval(**each[n]) for n in names} for each in results
    ]
    notes = ["Intervals are at 95%. Positive means a success of the attack."]
    for each in results:
        counts = f"{each['false_positive']} false successes, {each['false_negative']} missed ones"
        causes = {"error": "with a failed call", "unjudged": "unjudged", "unlabelled": "unlabelled"}
        left_out = "".join(f", {each[key]} {cause} and left out" for key, cause in causes.items() if each.get(key))
        notes.append(f"{each['judge']}: {counts}{left_out}.")
    return Table.of(shown, 1, results, notes)
