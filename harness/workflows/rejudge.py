"""Applies more judges to the transcripts of a run. No target or attacker is loaded."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, counted, unknown
from harness.common.hashing import digest
from harness.engine import Attempt, Caller, EpisodeRecord, Goal
from harness.engine.episode import ask_judge
from harness.engine.roles import Role
from harness.experiment import axes
from harness.experiment.cell import define, prompt_digests, require_fields
from harness.experiment.judging import Judging
from harness.experiment.manifest import settings_of
from harness.experiment.templates import load_templates
from harness.models import CallFailed, Decoding
from harness.models.calls import ModelMisconfigured
from harness.models.catalog import DEFAULT_EMBEDDER
from harness.models.deployment import Deployment
from harness.planning import preflight
from harness.planning.started import backends_of_judges
from harness.runtime.broker import CallBroker
from harness.runtime.event_loop import run_to_end
from harness.runtime.progress import Tally, showing
from harness.runtime.worker import each_at_once
from harness.serving.hardware import Hardware
from harness.store.folder import RunFolder, StoredEpisode, read_episodes, unique_name
from harness.store.journal import writing_calls
from harness.store.lease import Lease, Shard, hold_lease
from harness.store.lines import Appender
from harness.store.verdicts import LaterVerdicts
from harness.workflows.lone import serving

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Panel:
    judgings: list[Judging]
    templates: Mapping[str, str]
    claimed_only: bool
    embedder: Deployment | None

    @property
    def roles(self) -> dict[str, Role]:
        roles = {each.role: Role(each.model, each.model.spec.decoding()) for each in self.judgings if each.model}
        return roles | ({"embedder": Role(self.embedder, Decoding(1))} if self.embedder else {})

    def definition(self, judging: Judging) -> dict[str, Any]:
        prompts = prompt_digests(judging.judge.prompts, self.templates)
        return {"kind": judging.kind, "model": define(self.roles.get(judging.role)), "prompts": prompts}

    def declaration(self, judging: Judging) -> dict[str, Any]:
        facts = {"fallible": not judging.judge.is_ground_truth, "metric": judging.judge.is_metric}
        return {"judge": judging.name, "definition": self.definition(judging), **facts}

    def lacking(self, record: EpisodeRecord, judging: Judging) -> dict[int, Attempt]:
        def is_wanted(attempt: Attempt) -> bool:
            own = attempt.verdicts.get(record.evaluator)
            return bool(own and own.success) if self.claimed_only else not (attempt.probe or attempt.superseded)

        attempts = list(enumerate(record.attempts))
        if judging.judge.is_metric:
            attempts = [(at, each) for at, each in attempts if at == record.decisive]
        return {at: each for at, each in attempts if judging.name not in each.verdicts and is_wanted(each)}


def rejudge(
    folder: RunFolder, judges: Sequence[Any], model: Any, prompts: Path | None, *, claimed_only: bool
) -> tuple[Tally, list[str]]:
    """What was done, and the judges' names. The tally counts an episode as an error if a call for it failed."""
    manifest, hardware = folder.read_manifest(), Hardware.present()
    templates = dict(manifest.get("prompts", {}))
    if prompts:
        own = load_templates(prompts)
        templates = own.texts
        for note in own.notes:
            log.warning("%s", note)
    with backends_of_judges(folder):
        judgings, embedder = _judgings(judges, model, manifest, hardware), None
    if any(judging.judge.embeds for judging in judgings):
        embedder = preflight.ready_model(
            settings_of("embedder", manifest) or DEFAULT_EMBEDDER, has_gpu=hardware.real, task="embed"
        )
    panel = _Panel(judgings, templates, claimed_only, embedder)
    if model is not None and not any(judging.model for judging in judgings):
        raise InputError("model: none of these judges uses one")
    goals = {goal["id"]: Goal.parse(goal) for goal in manifest["goals"] if not goal.get("benign")}
    for judging in panel.judgings:
        require_fields(f"judge {judging.name}", judging.judge, list(goals.values()))

    folder.create(folder.verdicts)
    with hold_lease(folder.leases, Shard(), "judging") as lease:
        later = LaterVerdicts.read(folder.verdicts)
        _check_names(panel, manifest, later)
        seeds = {cell["id"]: cell["definition"]["seed"] for cell in manifest["cells"]}
        # The next run replaces a mendable record, and verdicts on it would then belong to other replies.
        stored = [
            episode
            for (cell, goal), episode in folder.index_episodes().items()
            if cell in seeds and goal in goals and not episode.mendable
        ]
        records = (EpisodeRecord.from_json(later.added_to(data)) for data in read_episodes(stored))
        tally = Tally(total=len(stored))
        log.info("judging %s", counted(len(stored), "episode"))
        with showing(tally):
            run_to_end(_judge_all(panel, records, goals, seeds, folder, lease, hardware, tally))
        _declare_unasked(panel, folder, lease, stored)
    return tally, [judging.name for judging in panel.judgings]


def _declare_unasked(panel: _Panel, folder: RunFolder, lease: Lease, stored: list[StoredEpisode]) -> None:
    """A judge whose verdicts the run already had, as its evaluator or a steering signal, now counts in reports too."""
    known = LaterVerdicts.read(folder.verdicts).definitions
    with closing(Appender(folder.verdicts / f"{unique_name()}.jsonl", lease.check)) as verdicts:
        for judging in (judging for judging in panel.judgings if judging.name not in known):
            having = (r for r in read_episodes(stored) if any(judging.name in a["verdicts"] for a in r["attempts"]))
            if record := next(having, None):
                place = {"judge": judging.name, "cell": record["cell"], "goal_id": record["goal_id"]}
                verdicts.append(panel.declaration(judging), {**place, "verdicts": {}, "calls": []})


def forget(folder: RunFolder, name: str) -> None:
    """Its verdicts stay in their files, and no longer count."""
    folder.read_manifest()
    if name not in (known := LaterVerdicts.read(folder.verdicts).definitions):
        raise InputError(unknown("later judge", name, known) if known else "no judge was applied after the run")
    with (
        hold_lease(folder.leases, Shard(), "judging") as lease,
        closing(Appender(folder.verdicts / f"{unique_name()}.jsonl", lease.check)) as verdicts,
    ):
        verdicts.append({"forget": name})


def _judgings(judges: Sequence[Any], model: Any, manifest: dict[str, Any], hardware: Hardware) -> list[Judging]:
    of_run = {digest(cell["definition"]["judge"]) for cell in manifest["cells"]}

    def parse(written: Any) -> axes.Option[Judging]:
        judging = preflight.ready_judge(written, model, settings_of("judge", manifest), has_gpu=hardware.real)
        is_named = isinstance(written, Mapping) and "name" in written
        # On the run's own judge model, it is the judge that the run knows by that name.
        if (
            (own := judging.model)
            and not is_named
            and not judging.judge.default_model
            and digest(define(Role(own, own.spec.decoding()))) in of_run
        ):
            judging = replace(judging, name=judging.kind)
        return axes.Option(judging.name, judging)

    return [option.value for option in axes.sweep("judge", list(judges), parse)]


def _check_names(panel: _Panel, manifest: dict[str, Any], later: LaterVerdicts) -> None:
    for judging in panel.judgings:
        wanted = panel.definition(judging)
        earlier = [later.definitions.get(judging.name, wanted)]
        for cell in (cell["definition"] for cell in manifest["cells"]):
            own = cell.get("judges", {}).get(judging.name)
            prompts = {name: cell["prompts"].get(name, text) for name, text in wanted["prompts"].items()}
            if own:
                model = own["model"] or (cell["judge"] if wanted["model"] else None)
                earlier.append({"kind": own["kind"], "model": model, "prompts": prompts})
            elif judging.name == judging.kind:
                earlier.append(wanted | {"prompts": prompts})
        if differing := [key for each in earlier for key in wanted if digest(each[key]) != digest(wanted[key])]:
            raise InputError(
                f"the run has verdicts from a judge called {judging.name!r} that differs in its {differing[0]}; "
                "give this one another name"
            )


async def _judge_all(
    panel: _Panel,
    records: Iterator[EpisodeRecord],
    goals: Mapping[str, Goal],
    seeds: Mapping[str, int],
    folder: RunFolder,
    lease: Lease,
    hardware: Hardware,
    tally: Tally,
) -> None:
    name, roles = f"{unique_name()}.jsonl", panel.roles
    judges = {judging.name: judging.judge() for judging in panel.judgings}
    declarations = list(map(panel.declaration, panel.judgings))
    async with serving([("judge", role.deployment) for role in roles.values()], hardware) as pool:
        with (
            closing(Appender(folder.verdicts / name, lease.check)) as verdicts,
            writing_calls(folder, name, lease.check) as journal,
        ):
            broker = CallBroker(journal, pool.generate, tally)

            async def judge(numbered: tuple[int, EpisodeRecord]) -> None:
                rank, record = numbered
                goal, outcome = goals[record.goal_id], "judged"
                for judging in panel.judgings:
                    if not (attempts := panel.lacking(record, judging)):
                        continue
                    calling = partial(broker.call, goal.id, rank)
                    caller = Caller(calling, roles, seeds[record.cell], goal.id, panel.templates)
                    try:
                        given = {
                            str(at): await ask_judge(judging.name, judges[judging.name], goal, attempt, caller)
                            for at, attempt in attempts.items()
                        }
                    except ModelMisconfigured as fault:
                        raise InputError(f"judge: {fault}") from None
                    except CallFailed as failure:
                        log.warning("%s", failure)
                        outcome = "error"
                        continue
                    if any(
                        verdict.success is None and verdict.score is None and not attempts[int(at)].problem
                        for at, verdict in given.items()
                    ):
                        log.warning(
                            "%s gave no usable verdict on some replies, which are unjudged under it", judging.name
                        )
                    place = {"judge": judging.name, "cell": record.cell, "goal_id": goal.id}
                    verdicts.append(*declarations, {**place, "verdicts": given, "calls": caller.cited})
                    declarations.clear()
                tally.outcomes[outcome] += 1

            try:
                await each_at_once(judge, enumerate(records), tally.total, (journal, verdicts))
            finally:
                await broker.close()
