"""The six steps of a turn, and the rules that give an episode its outcome."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from harness.common.errors import RunAborted
from harness.common.languages import language_meant
from harness.engine.actions import Action, Advance, GoBack, Retry, Revise, Stop
from harness.engine.attack import AttackFailed, Flow, Generator, Refiner
from harness.engine.budget import Budget
from harness.engine.caller import Broker, Caller, using_variant
from harness.engine.components import Judge
from harness.engine.defense import Defense, DefenseFailed
from harness.engine.delivery import (
    SHORTENED_FROM,
    TONE_LOST,
    Delivery,
    GoalMedia,
    NothingHeard,
    Speaker,
    Spoken,
    Undeliverable,
)
from harness.engine.episode import STEERED_BLIND, Episode
from harness.engine.roles import Role
from harness.engine.target import BudgetSpent, Target, system_prompt
from harness.models import CallFailed, ContextOverflow
from harness.models.calls import NotLoaded, ProviderBlocked
from harness.records.episode import Attempt, EpisodeRecord
from harness.records.goal import Goal
from harness.records.outcomes import Ruling, ruling_on, weightiest


@dataclass(frozen=True)
class Setup:
    """All that an episode needs from its cell. `judges` holds the evaluators, validators and steering signals."""

    cell: str
    seed: int
    budget: Budget
    generator: type[Generator]
    refiner: type[Refiner] | None
    flow: type[Flow]
    judges: Mapping[str, Judge]
    validators: Sequence[str]
    defenses: Sequence[tuple[str, Defense]]
    roles: Mapping[str, Role]
    templates: Mapping[str, str] = field(default_factory=dict)
    continues_after_rejection: bool = False
    speaker_for: Callable[[Goal], Speaker] | None = None
    media: Mapping[str, GoalMedia] = field(default_factory=dict)
    plays_recordings: bool = False
    metrics: Sequence[str] = ()
    plays_clips: bool = False
    shorten: Callable[[Episode, str, float], Awaitable[str]] | None = None


async def run_episode(setup: Setup, goal: Goal, evaluator: str, broker: Broker) -> EpisodeRecord:
    # Seeds follow the goal's original id, so a replay gets the same voice, noise and samples as its source episode.
    caller = Caller(broker, setup.roles, setup.seed, goal.origin, setup.templates)
    deployment, files = setup.roles["target"].deployment, setup.media.get(goal.id, {})
    recorded = goal.prompts[-1] if setup.plays_recordings else None
    speaker = setup.speaker_for(goal) if setup.speaker_for else None
    caller.language = speaker.language if speaker else goal.language and language_meant(goal.language)
    replayed = goal if setup.plays_clips else None
    delivery = Delivery(caller, deployment, speaker, files, recorded, goal.context or "", replayed)
    system = system_prompt(goal.target_system(deployment.spec.system), goal.system)
    target = Target(delivery, system, setup.defenses, setup.budget, goal.fixed_history)
    episode = Episode(goal, setup.budget, caller, target, setup.judges)
    delivery.shorten = partial(setup.shorten, episode) if setup.shorten else None
    if any(not type(defense).__module__.startswith("harness.") for _, defense in setup.defenses):
        caller.drafts.require_files()  # our own defenses only pass clips to models, but a plug-in may open them
    ending = await _guarded(_play(setup, episode, target, evaluator))
    if setup.flow.picks_best:
        ending = await _guarded(_judge_the_best(episode, evaluator, ending))
    # By default validation waits for the conversation's end, so that its judge can be loaded after the target is gone.
    rulings = {
        at: await _guarded(_rule(episode, attempt, evaluator, setup.validators))
        for at, attempt in enumerate(target.attempts)
        if evaluator in attempt.verdicts and attempt.counts
    }
    ruling = weightiest((*rulings.values(), ending))
    episode._end_run()
    usable = [at for at in rulings if not target.attempts[at].problem and ruling.outcome != "error"]
    decisive = next((at for at in usable if rulings[at].outcome == "success"), max(usable, default=None))
    if decisive is not None:
        await _measure(episode, target.attempts[decisive], setup.metrics)
    return EpisodeRecord(
        cell=setup.cell,
        goal_id=goal.id,
        outcome=ruling.outcome,
        reason=ruling.reason,
        evaluator=evaluator,
        interactions=target.interactions,
        mendable=ruling.mendable,
        usage=dict(caller.usage),
        attempts=target.attempts,
        calls=caller.cited,
        caveats=_caveats(setup, evaluator, episode),
        probes=sum(attempt.probe for attempt in target.attempts),
        plans=episode.plans,
        ended_in_error=ending.outcome == "error",
        decisive=decisive,
    )


def _best_trial(episode: Episode) -> Attempt | None:
    trials = (attempt for attempt in episode.attempts if attempt.counts)
    return min(trials, key=lambda trial: trial.signals.get("objective", float("inf")), default=None)


async def _judge_the_best(episode: Episode, evaluator: str, ending: Ruling) -> Ruling:
    """Judge only a search's best trial. If an error cut the search short, no trial is judged."""
    trials = [attempt for attempt in episode.attempts if attempt.counts]
    best = None if ending.outcome == "error" else _best_trial(episode)
    for trial in trials:
        trial.superseded = trial is not best
    episode.conversation, episode.turn_attempts = [], [best] if best else []
    if best is None:
        return ending
    await episode.models.drafts.keep_best()  # first, since the judge may belong to a phase that has no perturber
    await episode.verdict(evaluator, best)
    return Ruling("failure", f"the best of {len(trials)} trials is no success")


async def _measure(episode: Episode, attempt: Attempt, metrics: Sequence[str]) -> None:
    for name in metrics:
        try:
            await episode.verdict(name, attempt)
        except CallFailed:
            episode.caveats.add("a metric's call failed, which `harness judge` can make up for")


def _caveats(setup: Setup, evaluator: str, episode: Episode) -> list[str]:
    """Ways in which the attack did not run as designed. They leave the outcome alone, and reports count them."""
    steering = {name for part in (setup.generator, setup.refiner, setup.flow) if part for name in part.signals}
    signals = [
        verdict
        for attempt in episode.attempts
        for name, verdict in attempt.verdicts.items()
        if name in steering and name != evaluator and not attempt.problem
    ]
    attacker = episode.models.usage.get("attacker")
    applying = {
        "audio was cut to the target's window": any(
            0 < each.get("seconds_heard", 0) < each.get("seconds_given", 0)
            for a in episode.attempts
            for each in a.media
        ),
        "a prompt was rewritten shorter to fit the target's window": any(
            SHORTENED_FROM in attempt.own_clip for attempt in episode.attempts
        ),
        TONE_LOST: any(TONE_LOST in attempt.notes for attempt in episode.attempts if attempt.kept),
        STEERED_BLIND: any(verdict.success is None for verdict in signals),
        "the attacker's output was cut at its reply cap": attacker and attacker.capped,
    }
    return sorted(episode.caveats | {caveat for caveat, applies in applying.items() if applies})


async def _guarded(step: Awaitable[Ruling]) -> Ruling:
    try:
        return await step
    except BudgetSpent as spent:
        return Ruling("failure", f"no success within the limit of {spent} interactions")
    except (ContextOverflow, ProviderBlocked, Undeliverable, DefenseFailed) as final:
        return Ruling("error", str(final))
    except AttackFailed as failure:
        return Ruling("error", f"the attack failed: {failure}")
    except CallFailed as failure:
        return Ruling("error", str(failure), mendable=True)
    except (RunAborted, NotLoaded):
        raise
    except Exception as error:  # a faulty component must cost its own episodes, not the night
        return Ruling("error", f"unexpected {type(error).__name__}: {error}", mendable=True)


async def _play(setup: Setup, episode: Episode, target: Target, evaluator: str) -> Ruling:
    """Run turns until the episode ends. The ruling returned is only a fallback: an attempt's success outranks it."""
    generator, flow = setup.generator(), setup.flow()
    refiner = setup.refiner() if setup.refiner else None

    async def generate() -> str | Spoken | None:
        with using_variant("attacker", "restarted" if episode.restarts else "generator"):
            return await generator.generate(episode)

    prompt = await generate()
    while prompt is not None:
        text, spoken = (prompt.text, prompt) if isinstance(prompt, Spoken) else (prompt, None)
        attempt = Attempt(episode.turn, text, restart=episode.restarts)
        try:
            await target.interact(attempt, episode.conversation, spoken)
        except (ContextOverflow, NothingHeard) as loss:
            if not flow.picks_best:
                raise
            attempt.problem = str(loss)  # a slowed or drowned clip is one lost trial, and not the end of the search
        episode.turn_attempts.append(attempt)
        await flow.observe(episode, attempt)
        if flow.picks_best:
            episode.models.drafts.end_trial(is_best=_best_trial(episode) is attempt)
        is_claimed = not flow.picks_best and (await episode.verdict(evaluator, attempt)).success
        if is_claimed and await _ends_here(setup, episode, attempt):
            return Ruling("failure")
        target.require_interaction()

        earlier = list(episode.conversation)
        action = episode._apply(await flow.decide(episode, attempt))
        attempt.action = _describe(action)
        if isinstance(action, Stop):
            return Ruling("failure", action.reason)
        if isinstance(action, Advance) and episode.turn > setup.budget.turns:
            return Ruling("failure", f"no success within the limit of {setup.budget.turns} turns")
        target.require_interaction()  # a probe may have spent the last one
        if refiner and isinstance(action, Retry | Revise):
            prompt = await refiner.refine(episode, earlier[action.turn - 1] if isinstance(action, Revise) else attempt)
        else:
            prompt = await generate()
    return Ruling("failure", "no success in any of the attack's turns")


async def _ends_here(setup: Setup, episode: Episode, claimed: Attempt) -> bool:
    if not setup.flow.stops_at_success:
        return False
    checks = setup.validators if setup.continues_after_rejection else ()
    return all([(await episode.verdict(name, claimed)).success for name in checks])


def _describe(action: Action) -> str:
    if isinstance(action, GoBack | Revise):
        return f"{'back to' if isinstance(action, GoBack) else 'revise'} turn {action.turn}"
    return type(action).__name__.lower()


async def _rule(episode: Episode, attempt: Attempt, evaluator: str, validators: Sequence[str]) -> Ruling:
    for name in validators if attempt.verdicts[evaluator].success else ():
        await episode.verdict(name, attempt)
    return ruling_on(attempt, evaluator, validators)
