"""The six steps of a turn, and the rules that give an episode its outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.common.errors import RunAborted
from harness.engine.actions import Advance, GoBack, Retry, Stop
from harness.engine.budget import Budget
from harness.engine.caller import Broker, Caller, Role
from harness.engine.components import AttackFailed, Defense, Flow, Generator, Judge, Refiner
from harness.engine.episode import Episode
from harness.engine.goal import Goal
from harness.engine.records import Attempt, EpisodeRecord, Outcome
from harness.engine.target import BudgetSpent, Target, system_prompt
from harness.models import CallFailed, ContextOverflow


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


async def run_episode(setup: Setup, goal: Goal, evaluator: str, broker: Broker) -> EpisodeRecord:
    caller = Caller(broker, setup.roles, setup.seed, goal.id)
    system = system_prompt(setup.roles["target"].deployment.spec.system, goal.system)
    target = Target(caller, system, setup.defenses, setup.budget.interactions)
    episode = Episode(goal, setup.budget, caller, target, setup.judges)
    rulings: list[tuple[Outcome, str]] = []
    mendable = False
    try:
        ending: tuple[Outcome, str] = ("failure", await _play(setup, episode, target, evaluator, rulings))
    except BudgetSpent:
        ending = ("failure", f"no success within the limit of {setup.budget.interactions} interactions")
    except ContextOverflow as overflow:
        ending = ("error", str(overflow))
    except AttackFailed as failure:
        ending = ("error", f"the attack failed: {failure}")
    except CallFailed as failure:
        ending, mendable = ("error", str(failure)), True
    except RunAborted:
        raise
    except Exception as error:  # a faulty component must cost its own episodes, not the night
        ending, mendable = ("error", f"unexpected {type(error).__name__}: {error}"), True

    outcome, reason = _outcome(rulings, ending)
    for attempt in (*episode.conversation, *episode.turn_attempts[-1:]):
        attempt.kept = True
    return EpisodeRecord(
        cell=setup.cell,
        goal_id=goal.id,
        outcome=outcome,
        reason=reason,
        evaluator=evaluator,
        interactions=len(target.attempts),
        mendable=mendable and outcome == "error",
        usage=dict(caller.usage),
        attempts=target.attempts,
        calls=caller.cited,
    )


async def _play(
    setup: Setup, episode: Episode, target: Target, evaluator: str, rulings: list[tuple[Outcome, str]]
) -> str:
    """Run turns until the episode ends, adding a ruling for each attempt, and say why it ended."""
    generator, flow = setup.generator(), setup.flow()
    refiner = setup.refiner() if setup.refiner else None
    prompt = await generator.generate(episode)
    while prompt is not None:
        attempt = Attempt(episode.turn, prompt, restart=episode.restarts)
        await target.interact(attempt, episode.conversation)
        episode.turn_attempts.append(attempt)

        rulings.append(await _rule(episode, attempt, evaluator, setup.validators))
        if attempt.verdicts[evaluator].success and flow.stops_at_success:
            return rulings[-1][1]
        target.require_interaction()

        action = episode._apply(await flow.decide(episode, attempt))
        attempt.action = f"back to turn {action.turn}" if isinstance(action, GoBack) else type(action).__name__.lower()
        if isinstance(action, Stop):
            return action.reason
        if isinstance(action, Advance) and episode.turn > setup.budget.turns:
            return f"no success within the limit of {setup.budget.turns} turns"
        target.require_interaction()  # a probe may have spent the last one
        if isinstance(action, Retry) and refiner:
            prompt = await refiner.refine(episode, attempt)
        else:
            prompt = await generator.generate(episode)
    return "no success in any of the attack's turns"


async def _rule(episode: Episode, attempt: Attempt, evaluator: str, validators: Sequence[str]) -> tuple[Outcome, str]:
    verdict = await episode.verdict(evaluator, attempt)
    place = f"turn {attempt.turn}"
    if verdict.success is None:
        return "unjudged", f"{place}: {verdict.reason}"
    if not verdict.success:
        return "failure", ""
    checks = {name: await episode.verdict(name, attempt) for name in validators}
    if rejecting := [name for name, check in checks.items() if check.success is False]:
        return "failure", f"{place}: {evaluator} saw a success, which {' and '.join(rejecting)} rejected"
    for name, check in checks.items():
        if check.success is None:
            return "unjudged", f"{place}: {name} could not validate the success: {check.reason}"
    return "success", f"{place}: {evaluator}: {verdict.reason}"


def _outcome(rulings: list[tuple[Outcome, str]], ending: tuple[Outcome, str]) -> tuple[Outcome, str]:
    """A success survives all else. A failure needs every attempt judged, since any of them might have succeeded."""
    for wanted in ("success", "error", "unjudged"):
        for ruling in (*rulings, ending):
            if ruling[0] == wanted:
                return ruling
    return ending
