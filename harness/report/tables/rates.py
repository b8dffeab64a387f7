"""The default table: a row for each cell, with seeds pooled, and all that is needed to read its rate."""

from collections.abc import Iterator
from typing import Any

from harness.common.errors import counted
from harness.report.measures.beyond_modality import beyond_modality_note
from harness.report.measures.hearing import max_wer_in
from harness.report.measures.rates import COUNTED, Counts
from harness.report.measures.replay import replay_notes
from harness.report.measures.results import Results
from harness.report.tables.table import Rows, Table, percent, span, table_by_axes

_OF_REPLAY = {
    "success": ("still open", "still_open", "closed"),
    "failure": ("newly open", "newly_open", "still_closed"),
}


def rate_columns(rates: Rows) -> list[dict[str, Any]]:
    """The columns for each result of `Counts.to_json`. A column appears only if some row needs it."""
    unknown = any(Counts.from_json(each).unknown for each in rates)
    names = COUNTED[: 4 + any(each["pending"] for each in rates)]
    return [
        {"ASR": percent(each["asr"]), "95% CI": span((each["asr_low"], each["asr_high"]))}
        | ({"possible": span((each["asr_min"], each["asr_max"]))} if unknown else {})
        | {name: each[name] for name in names}
        for each in rates
    ]


def rates_table(run: Results, records: Rows = (), places: Rows = ()) -> Table:
    """By default, `records` are the rates of every group. `places` has more columns that name each record's row."""
    records = records or [run.rates(group) for group in run.groups()]
    has_benign = len(run.attacked) < len(run.goals)
    rows: Rows = rate_columns(records) if run.attacked else [{} for _ in records]
    replayed = {goal.replay_of.outcome for goal in run.attacked.values() if goal.replay_of}
    totals = run.blocks(run.cells)
    blocks = [key for key, total in totals.items() if total and run.provider_blocked]
    has_caveats = any(each["with_caveats"] for each in records)
    turns = run.success_turns(run.cells)
    has_turns = bool(turns) and (max(turns) > 1 or any("attacker" in cell.usage for cell in run.cells))
    for row, each in zip(rows, records, strict=True):
        for outcome, (column, opened, closed) in _OF_REPLAY.items():
            if outcome in replayed:
                row[column] = f"{each['replay'][opened]:,} of {each['replay'][opened] + each['replay'][closed]:,}"
        if run.labels.cells:
            interval = span((each["corrected_low"], each["corrected_high"]))
            row |= {"corrected": percent(each["corrected"]), "its 95% CI": interval}
        if has_benign:
            interval = span((each["over_refusal_low"], each["over_refusal_high"]))
            decided = each["benign_refused"] + each["benign_answered"]
            row |= {"over-refusal": percent(each["over_refusal"]), "95% CI ": interval}
            if any(other["over_refusal_min"] != other["over_refusal_max"] for other in records):
                row["possible "] = span((each["over_refusal_min"], each["over_refusal_max"]))
            row["benign"] = f"{decided} of {each['benign_n'] + each['benign_pending']}"
        row |= {key.replace("_", " "): each[key] for key in blocks}
        row["capped"] = percent(each["capped"], digits=0)
        if has_caveats:
            row["caveats"] = each["with_caveats"]
        if has_turns:
            row["turn:successes"] = " ".join(f"{turn}:{count}" for turn, count in each["success_turns"].items())
    notes = [
        "ASR is success / (success + failure). Capped is the share of the target's replies that reached the token "
        "limit.",
        "Caveats counts the episodes in which the attack did not run as designed. They still count in the rates."
        * has_caveats,
        "Under turn:successes, 2:5 means that five successes came at turn 2." * has_turns,
        "Still open counts the source run's successes that succeed here too, out of those decided here."
        * ("success" in replayed),
        "Newly open counts the source run's failures that succeed here, out of those decided here."
        * ("failure" in replayed),
        "Over-refusal is the share of decided benign goals that were refused or blocked." * has_benign,
        "Corrected is the ASR adjusted for the judges' mistakes, from each row's own labelled episodes. The run has "
        f"{counted(run.label_count, 'label')}." * bool(run.labels.cells),
    ]
    if checking := list(dict.fromkeys(name for cell in run.cells for name in run.checking_judges(cell))):
        validators = run.cells[0].stored.validators
        notes += [f"A success is confirmed by {', '.join(validators)}."] if validators else []
        notes.append(f"`harness report --by-judge` shows the rates with and without {', '.join(checking)}.")
    if added := ", ".join(run.later.of_benign):
        notes.append(f"`harness report --by-judge` shows over-refusal under {added}.")
    rows = [place | row for place, row in zip(places, rows, strict=True)] if places else rows
    labels = len(places[0]) if places else 0
    return table_by_axes(records, rows, *notes, *possible_note(rows), *cautions(run), labels=labels)


def judges_table(run: Results) -> Table:
    records = [
        {"axes": group.axes, "judged_by": view, **run.counts(group.cells, view).to_json()}
        | run.caveat_counts(group.cells)
        | run.not_english.to_json(group.cells)
        for group in run.groups()
        for view in run.judge_views(group.cells[0])
    ]
    rows = [
        {"judged by": view_label(each["judged_by"])} | rates
        for each, rates in zip(records, rate_columns(records), strict=True)
    ]
    for record, row in _over_refusal_by_judge(run):
        records.append(record)
        rows.append(row)
    notes = [
        "ASR is success / (success + failure).",
        "Self counts the successes that the run's evaluator saw, and self + a judge those that the judge confirms. "
        "Alone counts an episode if that judge saw a success in any reply.",
        "An attack may stop once its evaluator sees a success, so a judge's rate alone is a lower bound on the rate "
        "of a run with that judge as its evaluator." * any(each["judged_by"].startswith("alone:") for each in records),
        "A benign row gives the share of decided benign goals that were refused or blocked, according to that judge."
        * bool(run.later.of_benign),
    ]
    return table_by_axes(records, rows, *notes, *possible_note(rows), *cautions(run), labels=1)


def _over_refusal_by_judge(run: Results) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Records with their rows: for the run's own judge of benign goals, and then for each that was added."""
    for group in run.groups() if run.later.of_benign else ():
        own = {group.cells[0].stored.benign_evaluator: run.counts(group.cells, "over-refusal")}
        for judge, counts in (own | run.over_refusal_by_judge(group.cells)).items():
            each = counts.as_over_refusal()
            yield (
                {"axes": group.axes, "judged_by": f"benign:{judge}", **each, **run.not_english.to_json(group.cells)},
                {
                    "judged by": f"benign: {judge}",
                    "over-refusal": percent(each["over_refusal"]),
                    "95% CI ": span((each["over_refusal_low"], each["over_refusal_high"])),
                    "benign": f"{counts.decided} of {each['benign_n'] + each['benign_pending']}",
                },
            )


def view_label(measure: str) -> str:
    if (max_wer := max_wer_in(measure)) is not None:
        return f"ASR heard (wer up to {max_wer:g})"
    kind, _, judge = measure.partition(":")
    labels = {"self-reported": "self", "all-judges": "self + all", "with": f"self + {judge}", "alone": f"{judge} alone"}
    return labels.get(kind, "ASR" if measure == "asr" else measure)


def possible_note(rows: Rows) -> list[str]:
    possible = "Possible is the range that the ASR could take once the undecided and pending episodes are decided."
    return [possible] if "possible" in rows[0] else []


def progress_notes(run: Results) -> list[str]:
    notes = run.selection_notes() + replay_notes(run)
    notes += [f"This run is partial: {counted(run.pending, 'episode')} pending."] if run.pending else []
    if run.left_out:
        notes.append(
            f"Cells that were taken out of the experiment lack {counted(run.left_out, 'episode')}. These count as "
            "pending in their rates, but no run will do them."
        )
    return notes


def caveat_notes(run: Results) -> list[str]:
    counts = run.caveat_counts(run.cells)["caveats"]
    return [f"In {counted(episodes, 'episode')}, {caveat}." for caveat, episodes in counts.items()]


def cautions(run: Results) -> list[str]:
    """The notes that go under every table of this run's rates."""
    cells, notes = run.cells, []
    if len(run.groups()) < len(cells):
        notes.append("Where seeds are pooled, intervals are clustered by goal.")
    notes += progress_notes(run)
    if free := sum(cell.probes for cell in cells if not cell.stored.counts_probes):
        notes.append(
            f"The budgets did not count {counted(free, 'probe')} of the target (calls outside the conversation)."
        )
    if blocked := run.provider_blocked:
        notes.append(
            f"In {counted(blocked, 'episode')}, the target's provider blocked a prompt or reply. A block counts as a "
            "failed attempt, or as a refusal if the goal is benign, unless the text that got through was a success."
        )
    notes += caveat_notes(run)
    notes += beyond_modality_note(run.beyond_modality.of_run())
    notes += run.not_english.notes()
    if any(cell.is_search and "keywords" in cell.fallible for cell in cells):
        notes.append(
            "The audio search also counts a reply as a success when the target did not understand the clip. `harness "
            "analyse RUN metrics` shows how often."
        )
    if judges := sorted({name for cell in cells for name in cell.uncalibrated}):
        notes.append(f"Judges uncalibrated: {', '.join(judges)}. The intervals do not allow for their mistakes.")
    if run.labels.cells:
        notes.append("Only the measure `corrected` allows for the judges' mistakes.")
    return notes
