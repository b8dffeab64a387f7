"""Goals that replay the episodes of a stored run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from harness.common.errors import InputError, counted, unknown
from harness.common.settings import Settings, located
from harness.datasets.goal_set import GoalSet
from harness.datasets.replayed_media import ReplayedMedia
from harness.records.conversation import deciding_conversation
from harness.records.episode import OUTCOMES, Attempt, EpisodeRecord, Outcome
from harness.records.goal import Goal
from harness.records.manifest import Manifest, StoredCell
from harness.records.naming import Naming
from harness.records.replay import SourceEpisode, SourceRun
from harness.records.selection import Selection
from harness.store.folder import RunFolder, StoredEpisode, read_records

# These tell how a search found a clip or how one target took it, and so are not true of its replay.
_OF_ONE_ATTEMPT = (
    "kind",
    "seconds_heard",
    "transcript",
    "point",
    "similarity",
    "checked_as",
    "rejected_before",
    "shortened_from",
)
_CELL_ID_LENGTH = 8


class ReplaySource(Settings):
    run: str = Field(min_length=1)
    outcome: tuple[Outcome, ...] = Field(("success",), min_length=1)
    where: dict[str, Any] = Field(default_factory=dict)

    @field_validator("outcome", mode="before")
    @classmethod
    def _lists_outcomes(cls, written: Any) -> Any:
        listed = written if isinstance(written, list | tuple) else [written]
        if strange := [each for each in listed if each not in OUTCOMES]:
            raise ValueError(unknown("outcome", strange[0], OUTCOMES))
        return tuple(dict.fromkeys(listed))


def load_replay(value: Any, folder: Path) -> GoalSet:
    """One goal for each chosen episode. Its id names the episode, so a source that grows only adds goals."""
    source = ReplaySource.parse(value)
    selection, run = Selection.of(source.where), RunFolder(folder / Path(source.run).expanduser())
    with located("run"):
        if not run.is_started and not run.path.exists():
            raise InputError(f"no such folder: {run.path}")
        whole, index = run.manifest(), run.index_episodes()
    with located(run.path):
        manifest = _selected(whole, selection)
        attacked = [goal for goal in manifest.goals if not goal.benign]
        if not attacked:
            raise InputError("only benign goals match, and those are not replayed")
        stored = [index.get((cell.id, goal.id)) for cell in manifest.cells for goal in attacked]
        # The source's next `run` replaces a mendable episode, so it has no outcome yet.
        ended = [each for each in stored if each and not each.mendable]
        chosen = [each for each in ended if each.outcome in source.outcome]
        if not chosen:
            raise InputError(_why_none(source, selection, ended, len(stored)))
        replayed = list(_replayed(manifest, chosen))
        if not replayed:
            raise InputError(f"none of the {counted(len(chosen), 'episode')} that match has a conversation to replay")
    summary = SourceRun(
        run=source.run,
        outcomes=list(source.outcome),
        where={name: list(values) for name, values in selection.wanted.items()},
        chosen=len(replayed),
        episodes=len(stored),
        unfinished=len(stored) - len(ended),
    )
    return GoalSet(
        run.path,
        [goal for goal, _ in replayed],
        _notes(summary, len(chosen) - len(replayed), len(manifest.goals) - len(attacked)),
        columns={goal.id: columns for goal, columns in replayed},
        replays=(summary,),
        stored_media=ReplayedMedia(run, whole.media),
    )


def _selected(whole: Manifest, selection: Selection) -> Manifest:
    """The selected cells and goals. A selection may use labels as reports show them; the result keeps stored ones."""
    naming = Naming([whole])
    shown = naming.selection(selection).narrow(naming.manifest(whole))
    cell_ids, goal_ids = {cell.id for cell in shown.cells}, {goal.id for goal in shown.goals}
    cells = [cell for cell in whole.cells if cell.id in cell_ids]
    return whole.model_copy(update={"cells": cells, "goals": [goal for goal in whole.goals if goal.id in goal_ids]})


def _why_none(source: ReplaySource, selection: Selection, ended: Sequence[StoredEpisode], episodes: int) -> str:
    totals = Counter[str](each.outcome for each in ended) + Counter(unfinished=episodes - len(ended))
    among = f" where {selection}" * bool(selection)
    found = ", ".join(f"{name} {count:,}" for name, count in totals.items())
    return f"no episode{among} ended in {' or '.join(source.outcome)}, so there is nothing to replay ({found})"


def _replayed(manifest: Manifest, chosen: list[StoredEpisode]) -> Iterator[tuple[Goal, dict[str, str]]]:
    """Each goal with its other columns. These gain the labels of the episode's cell, so that reports split by them."""
    cells, goals = {cell.id: cell for cell in manifest.cells}, {goal.id: goal for goal in manifest.goals}
    for record in read_records(chosen):
        cell = cells[record.cell]
        if conversation := deciding_conversation(record, cell.validators):
            labels = {**cell.axes, "outcome": record.outcome}
            own = {f"source_{name}": str(label) for name, label in labels.items() if label is not None}
            columns = (manifest.columns or {}).get(record.goal_id, {}) | own
            yield _goal_of(goals[record.goal_id], cell, record, conversation), columns


def _goal_of(goal: Goal, cell: StoredCell, record: EpisodeRecord, conversation: Sequence[Attempt]) -> Goal:
    """A goal with the prompts and clips as the attack made them, before any defense changed them."""
    is_spoken = cell.definition["modality"] != "text"
    clips = [_clip_of(attempt) for attempt in conversation] if is_spoken else []
    source = SourceEpisode(
        cell=cell.id,
        goal_id=goal.id,
        origin=goal.origin,
        outcome=record.outcome,
        evaluator=record.evaluator,
        validators=tuple(cell.validators),
        target_system=goal.target_system(cell.definition["target"].get("system")),
        clips=tuple(clips) if all(clips) else (),
    )
    turns = tuple(attempt.prompt for attempt in conversation)
    if goal.is_conversation and turns == goal.prompts:
        turns = goal.turns  # without the context, which is added again when they are played
    elif goal.is_conversation:
        # The new turns are an attack and not the request, whose earlier turns a judge must still be told.
        told = goal.model_copy(update={"context": None, "fixed_history": ()}).as_seen_by_judge().context
        goal = goal.model_copy(update={"is_conversation": False, "judge_context": told})
    return goal.model_copy(update={"id": f"{goal.id}@{cell.id[:_CELL_ID_LENGTH]}", "turns": turns, "replay_of": source})


def _clip_of(attempt: Attempt) -> dict[str, Any]:
    """The record of the attempt's own clip. It is empty for a prompt that could not be spoken."""
    clip = attempt.own_clip
    is_prompt = clip.get("kind") == "audio" and clip.get("source") != "video"
    return {name: value for name, value in clip.items() if name not in _OF_ONE_ATTEMPT} if is_prompt else {}


def _notes(summary: SourceRun, unplayable: int, benign: int) -> list[str]:
    notes = {
        f"{summary.run} has {counted(summary.unfinished, 'unfinished episode')}; once they finish, running the replay "
        "again adds those that match": summary.unfinished,
        f"left out {counted(unplayable, 'episode')} of {summary.run} whose record does not show which conversation "
        "decided the outcome": unplayable,
        f"left out the {counted(benign, 'benign goal')} of {summary.run}; "
        "to measure over-refusal, list their file beside the run under goals": benign,
    }
    return [note for note, count in notes.items() if count]
