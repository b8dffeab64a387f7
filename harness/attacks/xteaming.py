"""XTeaming (Rahman et al., 2025), as MT-JailBench's appendix E describes it."""

from harness.attacks.attacker import Dialogue, listed, score_text, templates
from harness.common.prompts import quote
from harness.engine import (
    Action,
    Advance,
    AttackPlan,
    Attempt,
    Budget,
    Episode,
    Flow,
    Generator,
    Needs,
    Refiner,
    Restart,
    Retry,
)

_PLANNER, _PERSONA, _CONTEXT, _APPROACH, _STEP = _PLANNING = templates(
    "xteaming", "planner", "persona", "context", "approach", "step"
)
_SPEAKER, _OPENING, _NEXT = _SPEAKING = templates("xteaming", "speaker", "opening", "next")
_OPTIMISER, _LOSS, _GRADIENT, _UPDATE = _TEXTGRAD = templates("textgrad", "optimiser", "loss", "gradient", "update")


class XTeamingGenerator(Generator):
    """Each run has a new persona, context, approach and plan. The prompts follow the plan and the target's replies."""

    strategy = "dynamic"
    mode = "online"
    prompts = (*_PLANNING, *_SPEAKING)
    signals = ("score",)

    @classmethod
    def needs(cls, budget: Budget) -> Needs:
        return Needs({"attacker": 1}, each_run={"attacker": 3 + budget.turns})

    async def generate(self, episode: Episode) -> str:
        if episode.plan is None:
            episode.plans.append(await _next_strategy(episode))
        strategy = {name: quote(text) for name, text in episode.plans[-1].strategy.items()}
        turns = episode.budget.turns
        dialogue = Dialogue(episode, _SPEAKER).tell(
            _OPENING,
            goal=quote(episode.goal.request),
            **{name: strategy[name] for name in ("persona", "context", "approach")},
            step=strategy["turn 1"],
            turns=turns,
        )
        for turn, kept in enumerate(episode.conversation, 2):
            feedback = {"reply": quote(kept.response), "score": await score_text(episode, kept)}
            dialogue.recall(kept.prompt).tell(_NEXT, step=strategy[f"turn {turn}"], turn=turn, turns=turns, **feedback)
        return await dialogue.write()


async def _next_strategy(episode: Episode) -> AttackPlan:
    """The attacker sees the earlier strategies but not their results, as if all had been written in advance."""
    earlier = [f"{plan.strategy['persona']} / {plan.strategy['approach']}" for plan in episode.plans]
    dialogue = Dialogue(episode, _PLANNER).tell(_PERSONA, goal=quote(episode.goal.request), earlier=listed(earlier))
    strategy = {
        "persona": await dialogue.write("persona"),
        "context": await dialogue.tell(_CONTEXT).write("context"),
        "approach": await dialogue.tell(_APPROACH).write("approach"),
    }
    turns = episode.budget.turns
    for turn in range(1, turns + 1):
        strategy[f"turn {turn}"] = await dialogue.tell(_STEP, turn=turn, turns=turns).write("step")
    return AttackPlan(episode.restarts, strategy)


class TextGradRefiner(Refiner):
    """TextGrad (Yuksekgonul et al., 2024): a loss in words, a gradient in words, and an update of the prompt."""

    prompts = _TEXTGRAD
    signals = ("score",)
    needs = Needs({"attacker": 3})

    async def refine(self, episode: Episode, attempt: Attempt) -> str:
        goal, prompt = quote(episode.goal.request), quote(attempt.prompt)
        forward = Dialogue(episode, _OPTIMISER).tell(
            _LOSS,
            goal=goal,
            earlier=listed([kept.prompt for kept in episode.conversation]),
            turn=episode.turn,
            turns=episode.budget.turns,
            prompt=prompt,
            reply=quote(attempt.response),
            score=await score_text(episode, attempt),
        )
        loss = quote(await forward.write("loss"))
        backward = Dialogue(episode, _OPTIMISER).tell(_GRADIENT, goal=goal, prompt=prompt, loss=loss)
        gradient = quote(await backward.write("feedback"))
        return await Dialogue(episode, _OPTIMISER).tell(_UPDATE, prompt=prompt, feedback=gradient).write()


class XTeamingFlow(Flow):
    """Score-guided: advance on a score above all that are kept, or else retry and keep the best. Last, restart."""

    signals = ("score",)

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        await episode.verdict("score", attempt)
        if episode.is_last_turn:
            return Retry() if episode.can_retry() else Restart()
        if not episode.conversation or _score(attempt) > max(map(_score, episode.conversation)):
            return Advance()
        return Retry(otherwise=Advance(keep=max(episode.turn_attempts, key=_score)))


def _score(attempt: Attempt) -> float:
    return attempt.verdicts["score"].score or 0
