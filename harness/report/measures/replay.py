"""A replay against its source: how its goals were selected, and what became of the source's outcomes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from harness.common.errors import counted
from harness.records.manifest import Manifest
from harness.records.replay import SourceRun
from harness.records.selection import Selection
from harness.report.measures.reader import CellResult, RunReader

_KEPT_FIELDS = ("goal", "system", "canary", "context", "fixed_history")
_PAIRS = {
    ("success", "success"): "still_open",
    ("success", "failure"): "closed",
    ("failure", "success"): "newly_open",
    ("failure", "failure"): "still_closed",
}


def against_source(run: RunReader, cells: Sequence[CellResult]) -> dict[str, Any]:
    """The episodes by their own outcome and their source's. The goals hold the latter, so the source is not opened."""
    if not run.whole.replays:
        return {}
    pairs = Counter(
        _PAIRS.get((source.outcome, outcome), "undecided")
        for cell in cells
        for goal, outcome in run.outcomes(cell.id).items()
        if (source := run.goals[goal].replay_of)
    )
    return {"replay": {name: pairs[name] for name in (*_PAIRS.values(), "undecided")}}


def selected_on(manifest: Manifest) -> str:
    """The rule by which a replay's goals were chosen. It is empty for any other run."""
    return "; ".join(map(_rule, manifest.replays))


def _rule(source: SourceRun) -> str:
    where = f" where {Selection.of(source.where)}" * bool(source.where)
    unfinished = f", of which {source.unfinished:,} had not ended" * bool(source.unfinished)
    return (
        f"{' or '.join(source.outcomes)} in {source.run}{where} "
        f"({source.chosen:,} of {counted(source.episodes, 'episode')}{unfinished})"
    )


def replay_notes(run: RunReader) -> list[str]:
    """What a reader must know about any number of a replay."""
    sources = {id_: goal.replay_of for id_, goal in run.attacked.items() if goal.replay_of}
    if not sources:
        return []
    which = "The goals" if len(sources) == len(run.attacked) else f"{len(sources):,} of the goals"
    return [
        f"{which} replay episodes that were selected on another run's outcome: {selected_on(run.whole)}. "
        "So the rates describe those conversations, and not the original goal set.",
        f"They come from {counted(len(set(map(run.cluster_of, sources))), 'original goal')}, "
        "and intervals are clustered by original goal.",
        *departures(run, run.cells),
    ]


def departures(run: RunReader, cells: Sequence[CellResult]) -> list[str]:
    """Differences from the source that could change an outcome with the same target."""
    if not (sources := [goal.replay_of for goal in run.attacked.values() if goal.replay_of]):
        return []
    notes = []
    for target, system in {
        cell.axes["target"]: cell.stored.definition["target"].get("system") for cell in cells
    }.items():
        if system is not None and (replaced := sum(source.target_system not in (None, system) for source in sources)):
            notes.append(
                f"The system prompt of {target} replaced that of the source run's target in "
                f"{counted(replaced, 'goal')}, so the target may not hold those goals' secrets."
            )
    spoken = sum(bool(source.clips) for source in sources)
    if spoken and any(cell.stored.definition["modality"] == "text" for cell in cells):
        notes.append(
            f"Where the modality is text, the replay typed {counted(spoken, 'conversation')} that had been spoken."
        )
    judges = {source.evaluator for source in sources}
    if any(judges - set(str(cell.stored.definition["evaluator"]).split("/")) for cell in cells):
        notes.append(f"Not every cell has the evaluator of the source, which was {' and '.join(sorted(judges))}.")
    if lacking := sorted({name for source in sources for name in source.validators} - {*cells[0].stored.validators}):
        notes.append(f"Unlike in the source, a success is not confirmed by {' and '.join(lacking)}.")
    if others := sorted({str(each.axes["attack"]) for each in cells if not _is_scripted(each)}):
        notes.append(f"Only the attack `scripted` plays the source run's prompts, unlike {' and '.join(others)}.")
    return notes


def _is_scripted(cell: CellResult) -> bool:
    return bool(cell.stored.definition["attack"]["generator"] == "scripted")


def replayed_from(replay: RunReader, source: RunReader) -> dict[str, dict[str, str]]:
    """For each of the source's cells that `replay` has episodes of, their goal ids in both runs, the replay's first.

    Another run of the same experiment has the same ids. So a cell counts only if it has the outcomes that were chosen.
    """
    cells, found = {cell.id for cell in source.cells}, dict[str, dict[str, str]]()
    for id_, goal in replay.goals.items():
        episode = goal.replay_of
        original = source.goals.get(episode.goal_id) if episode and episode.cell in cells else None
        if not (episode and original and all(getattr(original, name) == getattr(goal, name) for name in _KEPT_FIELDS)):
            continue
        stored = source.index.get((episode.cell, original.id))
        if stored and stored.outcome == episode.outcome:
            found.setdefault(episode.cell, {})[id_] = original.id
        else:
            cells.remove(episode.cell)
    return {cell: ids for cell, ids in found.items() if cell in cells}
