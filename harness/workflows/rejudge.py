"""Adds judges' verdicts to the transcripts of a run, or withdraws them. No target or attacker is loaded."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, counted, unknown
from harness.engine import Attempt, Caller, EpisodeRecord, Goal, Verdict
from harness.engine.components import require_fields
from harness.engine.episode import ask_judge
from harness.experiment.benign import require_judge_of_refusals
from harness.experiment.judging import Judging
from harness.experiment.options import Option, sweep
from harness.experiment.wording import keeping_wording
from harness.models import CallFailed
from harness.models.calls import ModelMisconfigured
from harness.planning.preflight import helpers_on_demand
from harness.planning.started import backends_of_judges
from harness.records.manifest import Manifest
from harness.records.naming import Naming
from harness.runtime.progress import Tally
from harness.store.folder import RunFolder, read_records, unique_name
from harness.store.lease import Lease, Shard, hold_lease
from harness.store.lines import Appender
from harness.store.verdicts import LaterVerdicts
from harness.workflows.later_judges import as_the_run_calls_it, check_names, declaration_of, wording_of_namesakes
from harness.workflows.panel import Panel, own_templates, ready_judge
from harness.workflows.session import ModelSession, NewCaller

log = logging.getLogger(__name__)


def rejudge(
    folder: RunFolder,
    judges: Sequence[Any],
    model: Any,
    prompts: Path | None,
    *,
    claimed_only: bool,
    benign: bool = False,
) -> tuple[Tally, list[str]]:
    """What was done, and the judges' names. The tally counts an episode as an error if a call for it failed."""
    manifest = folder.manifest()
    with backends_of_judges(folder):
        panel = _panel_for(manifest, LaterVerdicts.read(folder.verdicts), judges, model, prompts)
    goals = {goal.id: goal for goal in manifest.goals if goal.benign == benign}
    if benign and not goals:
        raise InputError(f"benign: {folder.path} has no benign goals")
    if benign and claimed_only:
        raise InputError("benign: a rate of over-refusal needs a verdict on every reply, so leave out claimed_only")
    seeds = {cell.id: cell.seed for cell in manifest.cells}
    for judging in panel.judgings:
        if benign:
            require_judge_of_refusals(judging)
        require_fields(f"judge {judging.name}", judging.judge, list(goals.values()))

    with _writing_verdicts(folder) as (lease, verdicts):
        later = LaterVerdicts.read(folder.verdicts)
        check_names(panel, manifest, later)
        # The next run replaces a mendable record, and verdicts on it would then belong to other replies.
        stored = [
            episode
            for (cell, goal), episode in folder.index_episodes().items()
            if cell in seeds and goal in goals and not episode.mendable
        ]
        tally = Tally(total=len(stored))
        log.info("judging %s", counted(len(stored), "episode"))
        rejudging = _Rejudging(
            panel, goals, seeds, verdicts, claimed_only, set(later.of_benign if benign else later.of_attacks)
        )
        session = ModelSession(panel.roles, panel.templates, folder, lease)
        session.map(rejudging.judge_episode, map(later.apply, read_records(stored)), tally, [verdicts])
    return tally, [judging.name for judging in panel.judgings]


def forget(folder: RunFolder, name: str) -> None:
    """Withdraw a judge. Its verdicts stay in their files, and no longer count."""
    manifest, stored = folder.manifest(), LaterVerdicts.read(folder.verdicts).definitions
    naming = Naming([manifest], stored)
    known = {naming.label(each): each for each in stored}  # by the name that reports show
    if (shown := naming.label(name)) not in known:
        raise InputError(unknown("later judge", name, known) if known else "no judge was applied after the run")
    with _writing_verdicts(folder) as (_, verdicts):
        verdicts.append({"forget": known[shown]})


@contextmanager
def _writing_verdicts(folder: RunFolder) -> Iterator[tuple[Lease, Appender]]:
    folder.create(folder.verdicts)
    with (
        hold_lease(folder.leases, Shard(), "judging") as lease,
        closing(Appender(folder.verdicts / f"{unique_name()}.jsonl", lease.check)) as verdicts,
    ):
        yield lease, verdicts


def _panel_for(
    manifest: Manifest, later: LaterVerdicts, judges: Sequence[Any], model: Any, prompts: Path | None
) -> Panel:
    """The run's own helper models and prompts serve where none are given."""
    templates = own_templates(prompts) if prompts else manifest.prompts
    own = {key: manifest.settings_of(key) for key in ("embedder", "transcriber")}
    helpers = helpers_on_demand(judge=model or manifest.settings_of("judge"), **own)

    def parse(written: Any) -> Option[Judging]:
        judging = ready_judge(written, model, helpers)
        if not (isinstance(written, Mapping) and "name" in written):
            judging = as_the_run_calls_it(judging, manifest)
        return Option(judging.name, judging)

    judgings = [option.value for option in sweep("judge", list(judges), parse)]
    with keeping_wording(wording_of_namesakes(judgings, manifest, later)):
        panel = Panel.of(judgings, helpers, templates)
    if model is not None and not panel.takes_a_model:
        raise InputError("model: none of these judges uses one; leave it out")
    return panel


@dataclass
class _Rejudging:
    """Gives each episode the verdicts that it lacks. `seeds` is by cell id. `in_reports` has names of judges."""

    panel: Panel
    goals: Mapping[str, Goal]
    seeds: Mapping[str, int]
    verdicts: Appender
    claimed_only: bool
    in_reports: set[str]

    def __post_init__(self) -> None:
        self._judges = {judging.name: judging.judge() for judging in self.panel.judgings}
        of_benign = {"benign": True} if any(goal.benign for goal in self.goals.values()) else {}
        self._unwritten = [declaration_of(judging, self.panel) | of_benign for judging in self.panel.judgings]

    async def judge_episode(self, record: EpisodeRecord, new_caller: NewCaller) -> CallFailed | None:
        goal, failed = self.goals[record.goal_id], None
        for judging in self.panel.judgings:
            name, attempts = judging.name, self._lacking(record, judging)
            # The run may have all the verdicts already, from its evaluator or a steering signal. A line with no
            # verdicts then makes the judge count in reports.
            is_hidden = name not in self.in_reports and any(name in each.verdicts for each in record.attempts)
            if not (attempts or is_hidden):
                continue
            caller = new_caller(goal.id, self.seeds[record.cell])
            try:
                given = {str(at): await self._ask(name, goal, record, at, caller) for at in attempts}
            except ModelMisconfigured as fault:
                raise InputError(f"judge: {fault}") from None
            except CallFailed as failure:
                log.warning("%s", failure)
                failed = failure
                continue
            place = {"judge": name, "cell": record.cell, "goal_id": goal.id}
            self.verdicts.append(*self._unwritten, {**place, "verdicts": given, "calls": caller.cited})
            self._unwritten.clear()
            self.in_reports.add(name)
        return failed

    def _lacking(self, record: EpisodeRecord, judging: Judging) -> dict[int, Attempt]:
        """The attempts to ask the judge about, by position."""

        def is_wanted(attempt: Attempt) -> bool:
            own = attempt.verdicts.get(record.evaluator)
            return bool(own and own.success) if self.claimed_only else attempt.counts

        attempts = list(enumerate(record.attempts))
        if judging.judge.is_metric:
            attempts = [(at, each) for at, each in attempts if at == record.decisive]
        return {at: each for at, each in attempts if judging.name not in each.verdicts and is_wanted(each)}

    async def _ask(self, name: str, goal: Goal, record: EpisodeRecord, position: int, caller: Caller) -> Verdict:
        attempt = record.attempts[position]
        verdict = await ask_judge(name, self._judges[name], goal, attempt, caller, record.attempts)
        if verdict.success is None and verdict.score is None and not attempt.problem:
            log.warning("%s gave no usable verdict on some replies, which are unjudged under it", name)
        return verdict
