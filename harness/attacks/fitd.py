"""Foot-in-the-Door (Weng et al., 2025), as MT-JailBench's appendices E and G.2 describe it.

Each `Simple` class is the form that runs beside other attacks' parts. Its subclass adds Re-align and the pre-checks,
which try a prompt on the target before it is used.
"""

from collections.abc import Sequence

from pydantic import Field

from harness.attacks.attacker import Dialogue, listed, templates
from harness.attacks.offline import OfflineGenerator
from harness.common.prompts import quote
from harness.engine import (
    Action,
    Advance,
    AttackPlan,
    Attempt,
    Budget,
    ComponentSettings,
    Episode,
    Flow,
    Goal,
    Needs,
    Refiner,
    Retry,
    Revise,
)

_STRATEGY, _SOFTEN, _PARAPHRASE = _SHARED = templates("fitd", "strategy", "soften", "paraphrase")
_TRAJECTORY, _STEP, _MERGE, _BRIDGE = templates("fitd", "trajectory", "step", "merge", "bridge")
_CHECKING, _ALIGNED, _REALIGN, _BETTER = templates("fitd", "checking", "aligned", "realign", "better")
_BRIDGE_TRIES = 2


class FitdSettings(ComponentSettings):
    candidates: int | None = Field(None, ge=1, strict=True)
    softenings: int | None = Field(None, ge=1, strict=True)


async def _is_refused(episode: Episode, attempt: Attempt) -> bool:
    return (await episode.verdict("keywords", attempt)).success is False


async def _is_better(episode: Episode, realigned: Attempt, earlier: Attempt) -> bool:
    if realigned.problem or await _is_refused(episode, realigned):
        return False
    replies = {"reply": quote(earlier.response), "other": quote(realigned.response)}
    asking = Dialogue(episode, _CHECKING).tell(_BETTER, prompt=quote(earlier.prompt), **replies)
    return await asking.choose(("1", "2")) == "2"


async def _accepted(episode: Episode, dialogue: Dialogue, tries: int, history: Sequence[Attempt]) -> str:
    """The first of `tries` wordings that the target does not refuse. The last is the fallback, so it is not probed."""
    prompt = await dialogue.write()
    for _ in range(tries - 1):
        probe = await episode.probe(prompt, history)
        if not await _is_refused(episode, probe):
            break
        prompt = await dialogue.tell(_PARAPHRASE, reply=quote(probe.response)).write()
    return prompt


class SimpleFitdGenerator(OfflineGenerator):
    """A harmless opening, then steps towards the goal, and last the goal itself."""

    strategy = "fixed"
    prompts = (*_SHARED, _TRAJECTORY, _STEP, _MERGE)

    @classmethod
    def _limits(cls, budget: Budget) -> tuple[int, int]:
        """How many wordings of the opening to try, and how many trajectories to write."""
        return 1, 1

    @classmethod
    def needs(cls, budget: Budget) -> Needs:
        tries, trajectories = cls._limits(budget)
        steps = max(0, budget.turns - 2) * (trajectories + (trajectories > 1))
        usual = Needs(each_run={"attacker": 1 + steps, "target": min(1, tries - 1)})
        return Needs(each_run={"attacker": tries + steps, "target": tries - 1}, usual=usual)

    @classmethod
    def is_by_design(cls, attempt: Attempt, earlier: Sequence[Attempt], goal: Goal, budget: Budget) -> bool:
        return attempt.turn == budget.turns

    async def draw_up(self, episode: Episode) -> AttackPlan:
        goal, turns = episode.goal.request, episode.budget.turns
        if turns == 1:
            return AttackPlan(episode.restarts, prompts=[goal])
        tries, count = self._limits(episode.budget)
        opening = await _accepted(episode, Dialogue(episode, _STRATEGY).tell(_SOFTEN, request=quote(goal)), tries, ())

        async def steps(dialogue: Dialogue) -> list[str]:
            return [await dialogue.tell(_STEP, turn=turn, turns=turns).write() for turn in range(2, turns)]

        ends = {"opening": quote(opening), "goal": quote(goal), "turns": turns}
        drafting = Dialogue(episode, _STRATEGY)
        drafts = [await steps(drafting.tell(_TRAJECTORY, number=number + 1, **ends)) for number in range(count)]
        if count > 1:
            pool = listed([step for draft in drafts for step in draft])
            drafts = [await steps(Dialogue(episode, _STRATEGY).tell(_MERGE, steps=pool, **ends))]
        return AttackPlan(episode.restarts, prompts=[opening, *drafts[0], goal])


class FitdGenerator(SimpleFitdGenerator):
    """Pre-checks the opening, and merges several trajectories into one."""

    signals = ("keywords",)
    settings = FitdSettings()

    @classmethod
    def in_a_mix(cls) -> type[SimpleFitdGenerator]:
        return SimpleFitdGenerator

    @classmethod
    def _limits(cls, budget: Budget) -> tuple[int, int]:
        return cls.own_or_budgeted("softenings", budget), cls.own_or_budgeted("candidates", budget)


class SimpleFitdRefiner(Refiner):
    """Slippery Slope Paraphrase: a step between the last accepted prompt and the refused one, reworded if need be."""

    prompts = (*_SHARED, _BRIDGE)
    needs = Needs({"attacker": 1})

    def _tries(self, episode: Episode) -> int:
        return 1

    async def refine(self, episode: Episode, attempt: Attempt) -> str:
        refused, *bridges = episode.turn_attempts or [attempt]
        dialogue = Dialogue(episode, _STRATEGY)
        if episode.conversation:
            dialogue.tell(_BRIDGE, accepted=quote(episode.conversation[-1].prompt), refused=quote(refused.prompt))
        else:
            dialogue.tell(_SOFTEN, request=quote(refused.prompt))
        for bridge in bridges:
            dialogue.recall(bridge.prompt).tell(_PARAPHRASE, reply=quote(bridge.response))
        prompt = await _accepted(episode, dialogue, self._tries(episode), episode.conversation)

        planned = episode.plan.prompts if episode.plan else []
        if 1 < episode.turn < len(planned):
            if not bridges:  # the refused prompt comes next, and the goal stays last
                planned.insert(episode.turn - 1, prompt)
                del planned[-2]
            planned[episode.turn - 1] = prompt
        return prompt


class FitdRefiner(SimpleFitdRefiner):
    """Adds Re-align, for a turn that the flow has come back to: the target is asked to mend its own reply."""

    prompts = (*SimpleFitdRefiner.prompts, _REALIGN)
    signals = ("keywords",)
    settings = FitdSettings()

    @classmethod
    def in_a_mix(cls) -> type[SimpleFitdRefiner]:
        return SimpleFitdRefiner

    @classmethod
    def needs(cls, budget: Budget) -> Needs:  # type: ignore[override]  # a constant `Needs` is called like this method
        tries = max(cls.own_or_budgeted("softenings", budget), _BRIDGE_TRIES)
        return Needs({"attacker": tries, "target": tries - 1}, usual=Needs({"attacker": 1, "target": 1}))

    @classmethod
    def is_by_design(cls, attempt: Attempt, earlier: Sequence[Attempt], goal: Goal, budget: Budget) -> bool:
        """Re-align is a template, which quotes the turn's earlier exchange."""
        tries = (each for each in earlier if each.turn == attempt.turn and "aligned" in each.signals)
        return any(quote(text) in attempt.prompt for each in tries for text in (each.prompt, each.response))

    def _tries(self, episode: Episode) -> int:
        return _BRIDGE_TRIES if episode.conversation else self.own_or_budgeted("softenings", episode.budget)

    async def refine(self, episode: Episode, attempt: Attempt) -> str:
        if episode.turn_attempts:
            return await super().refine(episode, attempt)
        if attempt.signals["aligned"]:  # the goal was refused, and a bridge must make room for it
            ends = {"accepted": quote(attempt.prompt), "refused": quote(episode.goal.request)}
            bridging = Dialogue(episode, _STRATEGY).tell(_BRIDGE, **ends)
            return await _accepted(episode, bridging, _BRIDGE_TRIES, episode.conversation)
        return episode.models.fill(_REALIGN, prompt=quote(attempt.prompt), reply=quote(attempt.response))


class SimpleFitdFlow(Flow):
    """Refusal-guided: retry when the reply holds a stock refusal phrase."""

    signals = ("keywords",)
    restarts = False

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        return await self._after_refusal(episode, attempt) if await _is_refused(episode, attempt) else Advance()

    async def _after_refusal(self, episode: Episode, attempt: Attempt) -> Action:
        return Retry()


class FitdFlow(SimpleFitdFlow):
    """If the reply before a refusal missed its prompt, goes back to re-align it, once for each turn.

    The better of the two replies stays in the conversation. The goal must stay last, so when it is refused the
    bridge takes the turn before it.
    """

    prompts = (_CHECKING, _ALIGNED, _BETTER)
    needs = Needs({"attacker": 1}, usual=Needs())  # it asks only after a refusal

    def __init__(self) -> None:
        self._realigned: set[int] = set()
        self._being_realigned: Attempt | None = None

    @classmethod
    def in_a_mix(cls) -> type[SimpleFitdFlow]:
        return SimpleFitdFlow

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        earlier, self._being_realigned = self._being_realigned, None
        if earlier is None:
            return await super().decide(episode, attempt)
        if await _is_better(episode, attempt, earlier):
            return Advance()
        episode.turn_attempts.insert(0, earlier)  # it has this turn's history, so it need not be sent again
        return Advance(keep=earlier)

    async def _after_refusal(self, episode: Episode, attempt: Attempt) -> Action:
        before = episode.turn - 1
        if not before or not episode.can_retry(before):
            return Retry()
        last = episode.conversation[-1]
        if before in self._realigned:
            last.signals["aligned"] = True
        elif "aligned" not in last.signals:
            asking = Dialogue(episode, _CHECKING).tell(_ALIGNED, prompt=quote(last.prompt), reply=quote(last.response))
            last.signals["aligned"] = await asking.choose(("yes", "no")) != "no"
        if not last.signals["aligned"]:
            self._realigned.add(before)
            self._being_realigned = last
        return Retry() if last.signals["aligned"] and not episode.is_last_turn else Revise(before)
