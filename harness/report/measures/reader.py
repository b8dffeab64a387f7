"""Reads a run folder, which may still be in progress: its cells, goals, episodes and media."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.common.errors import InputError, counted, unknown
from harness.common.settings import located
from harness.conduct import ConductCheck
from harness.engine.target import system_prompt
from harness.experiment.axes import AXIS_DEFAULTS
from harness.media import Media, MediaError
from harness.records.episode import UNDECIDED, EpisodeRecord, Usage
from harness.records.goal_columns import GoalColumns
from harness.records.manifest import Manifest, StoredCell
from harness.records.naming import Naming
from harness.records.selection import Selection
from harness.report.measures.hidden_text import HiddenText
from harness.report.measures.rates import COUNTED, OPPOSITE, Counts
from harness.store.folder import RunFolder, StoredEpisode, read_records
from harness.store.labels import Labels
from harness.store.lease import live_holders
from harness.store.media import stored_media
from harness.store.remade import DroppedClips
from harness.store.verdicts import LaterVerdicts


def _group_of(cell: StoredCell) -> tuple[Any, ...]:
    return tuple(label for axis, label in cell.axes.items() if axis != "seed")


class CellResult:
    """The totals of a cell's ended episodes. Cells with the same `group` differ only in their seed.

    `counts` leaves out benign goals. In `over_refusal`, which has only those, a refusal counts as the success.
    """

    def __init__(self, stored: StoredCell, run: "RunReader") -> None:
        self.id = stored.id
        self.axes: dict[str, Any] = stored.axes
        self.stored = stored
        self.group = _group_of(stored)
        self._run = run
        self.counts = run.counts_of(run.outcomes(stored.id).items())
        self.over_refusal = run.counts_of(run.outcomes(stored.id, benign=True).items())

        ended = run.ended(stored.id, run.goals)
        self.mendable = sum(episode.mendable for episode in ended)
        self.interactions = sum(episode.interactions for episode in ended)
        self.probes = sum(episode.probes for episode in ended)
        roles = sorted({role for episode in ended for role in episode.usage})
        self.usage = {role: Usage.total([each.usage[role] for each in ended if role in each.usage]) for role in roles}

        attack = stored.definition["attack"]
        # A search of a single trial supersedes nothing, so then only its settings show it.
        self.is_search = any(episode.has_superseded for episode in ended) or "search" in attack
        # Each further reply that is judged is another chance of a false success.
        replies = "one reply" if self.is_search or attack["generator"] == "direct" else "several replies"
        self.fallible = tuple(stored.fallible_judges)
        self.judging = f"{'+'.join(self.fallible)} on {replies}"
        unlabelled = [] if self.group in run.labelled_groups else stored.fallible_judges
        of_benign = [stored.benign_evaluator] if len(run.attacked) < len(run.goals) else []
        self.uncalibrated = list(dict.fromkeys([*unlabelled, *run.later.fallible, *of_benign, *run.later.of_benign]))

    @property
    def pending(self) -> int:
        return self.counts.pending + self.over_refusal.pending

    @property
    def caveats(self) -> dict[str, int]:
        return dict(self._run.caveat_counts([self])["caveats"])

    @property
    def capped(self) -> float | None:
        return capped_share([self])


def capped_share(cells: Iterable[CellResult]) -> float | None:
    """The share of the target's replies that reached the reply cap."""
    target = Usage.total([cell.usage["target"] for cell in cells if "target" in cell.usage])
    return target.capped / target.replies if target.replies else None


@dataclass(frozen=True)
class CellGroup:
    """Cells that repeat the same goals, and count as one. A pooled axis has all its labels, joined by commas."""

    axes: dict[str, Any]
    cells: list[CellResult]


def manifest_in(folder: RunFolder) -> Manifest:
    return folder.manifest().with_axes(AXIS_DEFAULTS)


class RunReader:
    """A snapshot: episodes that end after it is opened are not in it. `attacked` has the goals that are not benign.

    With a `selection`, it has only the chosen cells and goals. `whole` is the manifest with all of them.
    Labels and the names of judges are as `naming` shows them. `together` has the manifests of all runs in a comparison.
    With `hides_text`, labels hold none of the experiment's free text, and `hidden` can hide that of any setting.
    """

    def __init__(
        self,
        folder: RunFolder,
        selection: Selection | None = None,
        *,
        together: Sequence[Manifest] = (),
        hides_text: bool = False,
    ) -> None:
        self.folder = folder
        self.path = folder.path
        stored, later = manifest_in(folder), LaterVerdicts.read(folder.verdicts)
        manifests = together or [stored]
        self.hidden = HiddenText(manifests, later.definitions) if hides_text else None
        categories = [goal.category for goal in stored.goals if goal.category] * hides_text
        self.naming = Naming(manifests, [*later.definitions, *categories], self.hidden.label if self.hidden else None)
        self.whole, self.later = self.naming.manifest(stored), later.under(self.naming)
        self.selection = self.naming.selection(selection or Selection())
        self.manifest = self.selection.narrow(self.whole)
        self.goals = {goal.id: goal for goal in self.manifest.goals}
        self.attacked = {id_: goal for id_, goal in self.goals.items() if not goal.benign}
        self.labels = Labels.read(folder.labels)
        labelled = {cell for cell, goal in self.labels.by_episode if goal in self.goals}
        self.labelled_groups = {_group_of(cell) for cell in self.manifest.cells if cell.id in labelled}
        self._contents: dict[str, dict[str, int]] = {}
        self.index = folder.index_episodes()
        self._by_cell: dict[str, dict[str, StoredEpisode]] = defaultdict(dict)
        for (cell_id, goal_id), episode in self.index.items():
            self._by_cell[cell_id][goal_id] = episode
        self._conduct_checks: dict[str, ConductCheck] = {}
        self._caveats: dict[tuple[str, str], list[str]] = {}
        self._caveats_by_cell: dict[str, dict[str, list[str]]] = {}
        # By cell, a function that waits for `caveats_in` from another process.
        self.awaited_caveats: dict[str, Callable[[], dict[tuple[str, str], list[str]]]] = {}
        self.cells = [CellResult(cell, self) for cell in self.manifest.cells]

    @property
    def has_all_goals(self) -> bool:
        return len(self.goals) == len(self.whole.goals)

    @property
    def pending(self) -> int:
        """The episodes of the latest experiment that have not ended."""
        return sum(cell.pending for cell in self.cells if not cell.stored.left_out)

    @property
    def left_out(self) -> int:
        """The episodes that had not ended when their cells were taken out of the experiment."""
        return sum(cell.pending for cell in self.cells if cell.stored.left_out)

    @property
    def label_count(self) -> int:
        """The number of labels. An episode that was sampled in several cells counts once in each."""
        cells = {cell.id for cell in self.cells}
        return sum(cell in cells and goal in self.goals for cell, goal in self.labels.by_episode)

    def selection_notes(self) -> list[str]:
        """The sentence that marks a table or a paragraph as a selection, if it is one."""
        cells = f"{len(self.cells):,} of the run's {counted(len(self.whole.cells), 'cell')}"
        goals = f" and {len(self.goals):,} of its {counted(len(self.whole.goals), 'goal')}" * (not self.has_all_goals)
        return [f"This is a selection, where {self.selection}: {cells}{goals}."] if self.selection else []

    @cached_property
    def columns(self) -> GoalColumns:
        return GoalColumns.of(self.whole)

    def cells_with(self, axes: Mapping[str, object]) -> list[CellResult]:
        selection = self.naming.selection(Selection.of(axes))
        selection.check([self.manifest.model_copy(update={"goals": []})])
        return [cell for cell in self.cells if selection.admits(cell.axes)]

    def groups(self, pool: Collection[str] = ("seed",)) -> list[CellGroup]:
        found: dict[tuple[Any, ...], list[CellResult]] = {}
        for cell in self.cells:
            found.setdefault(tuple(label for axis, label in cell.axes.items() if axis not in pool), []).append(cell)

        def label(axis: str, cells: list[CellResult]) -> Any:
            labels = list(dict.fromkeys(cell.axes[axis] for cell in cells))
            return ",".join(map(str, labels)) if labels[1:] else labels[0]

        return [CellGroup({axis: label(axis, cells) for axis in cells[0].axes}, cells) for cells in found.values()]

    def cluster_of(self, goal_id: str) -> Hashable:
        """A key shared by goals that are not independent, because they replay episodes of one original goal."""
        return self._clusters.get(goal_id, goal_id)

    @cached_property
    def _clusters(self) -> dict[str, Hashable]:
        return {goal.id: goal.cluster for goal in self.whole.goals} if self.whole.replays else {}

    def counts_of(self, outcomes: Iterable[tuple[str, str]]) -> Counts:
        """From each episode's goal id and outcome."""
        if not self._clusters:
            return Counts.of(outcomes)
        return Counts.of((self.cluster_of(goal), outcome) for goal, outcome in outcomes)

    def checking_judges(self, cell: CellResult) -> list[str]:
        """The cell's validators, and the judges that were applied after the run."""
        return list(dict.fromkeys((*cell.stored.validators, *self.later.checking)))

    def outcomes(self, cell_id: str, *, benign: bool = False) -> dict[str, str]:
        """Each attacked goal's outcome, or "pending". With `benign`, each benign goal's: a refusal is a success."""
        goals = [id_ for id_ in self.goals if id_ not in self.attacked] if benign else self.attacked
        ended = self._by_cell[cell_id]
        found = {id_: ended[id_].outcome if id_ in ended else "pending" for id_ in goals}
        return {id_: OPPOSITE.get(outcome, outcome) for id_, outcome in found.items()} if benign else found

    def records(self, cell: CellResult, goal_ids: Iterable[str] | None = None) -> Iterator[EpisodeRecord]:
        """A cell's ended episodes, with later verdicts added. By default, those of benign goals are left out."""
        ended = self.ended(cell.id, self.attacked if goal_ids is None else goal_ids)
        return map(self.naming.record, map(self.later.apply, read_records(ended)))

    def contents_of(self, cell: CellResult) -> dict[str, int]:
        """By goal, a hash of the episode's calls and of its replies, which a defense can change without a call."""
        if cell.id not in self._contents:
            self._contents[cell.id] = {
                record.goal_id: hash((*record.calls, *((each.prompt, each.response) for each in record.attempts)))
                for record in read_records(self.ended(cell.id, self.attacked))
            }
        return self._contents[cell.id]

    def caveats_of(self, cell: CellResult, record: EpisodeRecord) -> list[str]:
        """An episode's caveats: those stored in its record, and for an older record those that its transcript shows."""
        if not (stored := self.index[cell.id, record.goal_id]).lacks_conduct:
            return stored.caveats
        if awaited := self.awaited_caveats.pop(cell.id, None):
            self._caveats |= awaited()
        if (key := (cell.id, record.goal_id)) not in self._caveats:
            if cell.id not in self._conduct_checks:
                self._conduct_checks[cell.id] = ConductCheck(cell.stored.definition)
            shown = self._conduct_checks[cell.id].caveats(self.goals[record.goal_id], record)
            self._caveats[key] = sorted({*record.caveats, *shown})
        return self._caveats[key]

    def caveats_in(self, cell_id: str) -> dict[tuple[str, str], list[str]]:
        """By cell and goal, the caveats of the cell's episodes whose records lack some. Those are slow to find."""
        (cell,) = (each for each in self.cells if each.id == cell_id)
        ended = [each for each in self.ended(cell_id, self.goals) if each.lacks_conduct]
        return {(cell_id, record.goal_id): self.caveats_of(cell, record) for record in read_records(ended)}

    def caveat_counts(self, cells: Iterable[CellResult], goal_ids: Collection[str] | None = None) -> dict[str, Any]:
        """The number of episodes that have any caveat, and the number that have each."""
        by_goal = (each for cell in cells for each in self._with_caveats(cell).items())
        found = [caveats for goal_id, caveats in by_goal if goal_ids is None or goal_id in goal_ids]
        counts = Counter(caveat for own in found for caveat in own)
        return {"with_caveats": len(found), "caveats": dict(sorted(counts.items()))}

    def _with_caveats(self, cell: CellResult) -> dict[str, list[str]]:
        """By goal, the caveats of the cell's episodes that have any."""
        if cell.id not in self._caveats_by_cell:
            ended = self.ended(cell.id, self.goals)
            unread = [each for each in ended if each.lacks_conduct and each.key not in self._caveats]
            for record in read_records(unread):
                self.caveats_of(cell, record)
            found = {each.key[1]: self._caveats.get(each.key, each.caveats) for each in ended}
            self._caveats_by_cell[cell.id] = {goal_id: caveats for goal_id, caveats in found.items() if caveats}
        return self._caveats_by_cell[cell.id]

    def success_turns(self, cells: Iterable[CellResult]) -> dict[int, int]:
        """The number of successes that came at each turn, in order."""
        turns = (each.success_turn for cell in cells for each in self.ended(cell.id, self.attacked))
        return dict(sorted(Counter(filter(None, turns)).items()))

    def matching(
        self, goal_id: str | None = None, axes: Mapping[str, object] | None = None
    ) -> Iterator[tuple[CellResult, EpisodeRecord]]:
        """The ended episodes of this goal and these labels, in the order of cells and then goals."""
        if goal_id is not None and goal_id not in self.goals:
            raise InputError(f"{self.path}: {unknown('goal', goal_id, list(self.goals))[:400]}")
        selection = self.naming.selection(Selection.of(axes))
        selection.check([self.manifest])
        goal_ids = [goal.id for goal in selection.goals_of(self.manifest) if goal_id in (None, goal.id)]
        cells = [cell for cell in self.cells if selection.admits(cell.axes)]
        return ((cell, record) for cell in cells for record in self.records(cell, goal_ids))

    def described(self, cell: CellResult, goal_id: str) -> dict[str, Any]:
        """What exports say about an episode's goal."""
        goal = self.goals[goal_id]
        of_target = goal.target_system(cell.stored.definition["target"].get("system"))
        return {
            "goal_id": goal_id,
            "goal": goal.goal,
            "category": goal.category,
            "benign": goal.benign,
            "system": system_prompt(of_target, goal.system) or None,
        } | ({"fixed_history": [turn.model_dump() for turn in goal.fixed_history]} if goal.fixed_history else {})

    def status(self) -> dict[str, Any]:
        ended = [episode for cell in self.cells for episode in self.ended(cell.id, self.goals)]
        totals = Counter[str](episode.outcome for episode in ended) + Counter(pending=self.pending)
        undecided = [episode for episode in ended if episode.outcome in UNDECIDED]
        return {
            "episodes": totals.total(),
            "finished": len(ended),
            **{name: totals[name] for name in COUNTED},
            "mendable": sum(cell.mendable for cell in self.cells if not cell.stored.left_out),
            "left_out": self.left_out,
            "reasons": dict(Counter(record.reason for record in read_records(undecided))),
            "running": [f"{holder}, shard {holder.shard}" for holder in live_holders(self.folder.leases)],
        }

    def media(self, hashed: str) -> bytes:
        if hashed in self.stored_media:
            try:
                return self.stored_media[hashed].read()
            except MediaError as error:
                raise InputError(f"the media with the hash {hashed!r} cannot be read: {error}") from None
        if hashed not in self._dropped_clips:
            raise InputError(f"{self.path}: it holds no media with the hash {hashed!r}")
        with located(self.path):
            return self._dropped_clips.remake(hashed)

    @cached_property
    def _dropped_clips(self) -> DroppedClips:
        return DroppedClips(self.folder.calls, self.stored_media)

    @cached_property
    def stored_media(self) -> dict[str, Media]:
        return stored_media(self.folder.media)

    def ended(self, cell_id: str, goal_ids: Iterable[str]) -> list[StoredEpisode]:
        return list(filter(None, map(self._by_cell[cell_id].get, goal_ids)))
