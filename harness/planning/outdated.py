"""What an earlier release stored in a run folder under a rule that has since been corrected."""

import shlex
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from harness.common.errors import counted
from harness.experiment.cell import Cell
from harness.experiment.grid import Experiment
from harness.planning.corrections import BY_RELEASE
from harness.planning.corrections.correction import Correction
from harness.records.manifest import Manifest
from harness.store.damage import parse_journal_line
from harness.store.folder import RunFolder, read_records
from harness.store.lines import files_of_lines, read_lines
from harness.store.releases import Release, release_of
from harness.store.verdicts import LaterVerdicts

_MOST_CELLS_NAMED = 8
_MOST_GOALS_NAMED = 5


@dataclass
class Outdated:
    """`episodes` has the changes that affect each episode, by cell and goal id.

    `calls` has the journal entries that may be wrong, each with its change. They are those of the affected episodes,
    and those of episodes that did not finish.
    """

    episodes: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    calls: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Applicable:
    """A correction that concerns a cell. `stale` has the journal entries that the cell must not trust."""

    release: Release
    correction: Correction
    stale: frozenset[str]


def outdated_in(
    folder: RunFolder, experiment: Experiment, manifest: Manifest | None = None, goal_ids: Container[str] | None = None
) -> Outdated:
    """With `goal_ids`, only the episodes of those goals are examined, and so only they can vouch for a call."""
    manifest = manifest or folder.manifest()
    files = [path for part in (folder.episodes, folder.calls) for path in files_of_lines(part)]
    oldest = min((release_of(path, manifest) for path in files), default=max(BY_RELEASE))
    if oldest >= max(BY_RELEASE):
        return Outdated()
    old_calls = _calls_by_model(folder, manifest)
    cells = {cell.id: cell for cell in experiment.cells}
    # The experiment's goals win, since they have the fields that an earlier release did not read.
    goals = {goal.id: goal for goal in (*manifest.goals, *experiment.goal_set.goals)}
    applicable = {id_: list(_applicable_to(cell, oldest, old_calls)) for id_, cell in cells.items()}
    stored = [each for (cell, goal), each in folder.index_episodes().items() if cell in cells and goal in goals]
    stored = [each for each in stored if not each.mendable and (goal_ids is None or each.key[1] in goal_ids)]
    records = map(LaterVerdicts.read(folder.verdicts).apply, read_records(stored))
    found, cited, doubted = Outdated(), set[str](), set[str]()
    for episode, record in zip(stored, records, strict=True):
        written_by = release_of(episode.path, manifest)
        affecting = [
            each
            for each in applicable[record.cell]
            # A new episode is outdated too if it was replayed from an old reply.
            if (written_by < each.release or not each.stale.isdisjoint(record.calls))
            and each.correction.in_episode(cells[record.cell], goals[record.goal_id], record)
        ]
        cited.update(record.calls)
        for each in affecting:
            found.episodes.setdefault(episode.key, []).append(each.correction.change)
            doubted |= each.stale.intersection(record.calls)
    trusted = cited - doubted
    distinct = {(each.correction.change, each.stale) for of_cell in applicable.values() for each in of_cell}
    found.calls = {entry: change for change, stale in distinct for entry in stale - trusted}
    return found


def _calls_by_model(folder: RunFolder, manifest: Manifest) -> dict[tuple[str, Release], set[str]]:
    """The entries that earlier releases journalled, by model key and release."""
    entries: dict[tuple[str, Release], set[str]] = defaultdict(set)
    for path in files_of_lines(folder.calls):
        if (release := release_of(path, manifest)) < max(BY_RELEASE):
            for _, _, call in read_lines(path, b'{"entry"', parse_journal_line):
                entries[call["model"], release].add(call["entry"])
    return entries


def _applicable_to(cell: Cell, oldest: Release, calls: dict[tuple[str, Release], set[str]]) -> Iterator[_Applicable]:
    for release, corrections in BY_RELEASE.items():
        for correction in corrections if release > oldest else ():
            if correction.in_cell(cell):
                keys = {cell.roles[name].deployment.key for name in correction.stale_roles(cell)}
                stale = [entries for (key, made_by), entries in calls.items() if key in keys and made_by < release]
                yield _Applicable(release, correction, frozenset().union(*stale))


def notes_on_outdated(folder: RunFolder, experiment: Experiment) -> list[str]:
    """For each correction, which episodes it affects. The last note says how to redo them."""
    outdated, labels = outdated_in(folder, experiment), _cell_labels(experiment)
    by_change: dict[str, dict[str, list[str]]] = {change: {} for change in sorted(set(outdated.calls.values()))}
    for (cell, goal), changes in outdated.episodes.items():
        for change in changes:
            by_change.setdefault(change, {}).setdefault(labels[cell], []).append(goal)
    notes = [
        f"an earlier release began this run. Since then, {change}. {_affected(goals)}"
        for change, goals in by_change.items()
    ]
    source = shlex.quote(experiment.origin)
    advice = (
        f"stored results stay as they are. To redo only what is affected: `harness outdated {source} "
        f"{shlex.quote(str(folder.path))} --copy-to NEW`, and then `harness run {source} --out NEW`"
    )
    return [*notes, advice] if notes else []


def _cell_labels(experiment: Experiment) -> dict[str, str]:
    """By cell id: the cell's target, and its values on the other axes that are swept."""
    cells = experiment.cells
    axes = [axis for axis in cells[0].axes if axis == "target" or len({cell.axes[axis] for cell in cells}) > 1]
    return {cell.id: " ".join(f"{axis}={cell.axes[axis]}" for axis in axes) for cell in cells}


def _affected(goals: dict[str, list[str]]) -> str:
    if not goals:
        return "New episodes may reuse stored replies that this change affects"
    cells = [f"{cell} ({_some_of(sorted(ids), _MOST_GOALS_NAMED)})" for cell, ids in goals.items()]
    count = counted(sum(map(len, goals.values())), "stored episode")
    return f"{count} may not be comparable with new ones: {_some_of(cells, _MOST_CELLS_NAMED)}"


def _some_of(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
