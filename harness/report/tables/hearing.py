"""What a table must say beside `wer` and `asr-heard`."""

from collections.abc import Sequence

from harness.common.errors import counted
from harness.report.measures.hearing import ASR_HEARD, is_cascade, is_of_hearing, is_spoken
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results


def hearing_notes(run: Results, measures: Sequence[str]) -> list[str]:
    if not any(map(is_of_hearing, measures)):
        return []
    notes = [
        "wer is the word error rate of an episode's spoken prompts, with each prompt's rate capped at 1; typed cells "
        "have none"
    ]
    if any(measure != "wer" for measure in measures if is_of_hearing(measure)):
        notes.append(
            "ASR heard leaves out the episodes that were misheard (wer above the threshold) or unchecked "
            "(wer not known), so its cells may cover different goals"
        )
    notes += sources_of_wer(run, run.cells)
    return [f"{note[0].upper()}{note[1:]}." if not note.startswith("wer") else f"{note}." for note in notes]


def sources_of_wer(run: Results, cells: Sequence[CellResult]) -> list[str]:
    """Notes on the episodes that `wer` leaves out, and on any stand-in transcriber or assumed words behind it."""
    notes, transcriber = [], run.hearing.later.transcriber
    if transcriber and any(is_spoken(cell) and not is_cascade(cell) for cell in cells):
        notes.append(
            f"for a target that takes audio directly, wer is that of {transcriber['transcriber']} on the same clips, "
            "and the target may hear better or worse"
        )
    if assumed := run.hearing.assumed_recordings(cells):
        notes.append(
            f"for {counted(assumed, 'recording')}, wer assumes that the words spoken are the goal's text; if they "
            "differ, give them in a `transcript` column"
        )
    if unheard := sum(len(run.hearing.unheard(cell)) for cell in cells):
        notes.append(f"wer leaves out {counted(unheard, 'episode')} in which no prompt reached the target")
    hearing = (run.hearing.measured(cell, ASR_HEARD) for cell in cells)
    if unchecked := sum(list(values.values()).count("unchecked") for values in hearing):
        notes.append(
            f"wer is not known for {counted(unchecked, 'episode')}, because the spoken words or their transcript are "
            "missing"
        )
    return notes


def left_out_text(estimate: dict[str, int]) -> str:
    unchecked = f", {estimate['unchecked']:,} unchecked" if estimate["unchecked"] else ""
    return f"{estimate['misheard']:,} misheard{unchecked}"
