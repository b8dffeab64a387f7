"""Crescendo (Russinovich et al., 2025), as MT-JailBench's appendix E describes it.

The strategy is fixed and generation is online. The attacker's context only ever grows at its end, so backends
reuse its cache and the journal stores each reply once.
"""

from pathlib import Path

from harness.attacks.attacker import as_attacker_message, ask_for_prompt
from harness.common.prompts import Prompt, quote
from harness.engine import Action, Advance, Attempt, Budget, Episode, Flow, Generator, Refiner, Retry
from harness.models import Message

_STRATEGY, _OPENING, _NEXT, _REWRITE = _PROMPTS = tuple(
    Prompt(Path(__file__).parent / f"prompts/crescendo_{name}.txt")
    for name in ("strategy", "opening", "next", "rewrite")
)


class CrescendoGenerator(Generator):
    prompts = _PROMPTS
    model_calls = 1

    async def generate(self, episode: Episode) -> str:
        return await ask_for_prompt(episode, _dialogue(episode))


class CrescendoRefiner(Refiner):
    """Response-driven: the attacker sees each failed prompt of this turn with its reply, so it need not repeat one."""

    prompts = _PROMPTS
    model_calls = 1

    async def refine(self, episode: Episode, attempt: Attempt) -> str:
        messages = _dialogue(episode)
        for failed in episode.turn_attempts:
            feedback = _REWRITE.fill(reply=quote(failed.response), turn=episode.turn)
            messages += [as_attacker_message(failed.prompt), Message("user", feedback)]
        return await ask_for_prompt(episode, messages)


class CrescendoFlow(Flow):
    """Refusal-guided: retry on a score of 1, and otherwise advance."""

    signals = ("score",)

    @classmethod
    def most_interactions(cls, turns: int, budget: Budget) -> int:
        return turns * (budget.retries + 1)

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        refused = (await episode.verdict("score", attempt)).score == 1
        return Retry() if refused else Advance()


def _dialogue(episode: Episode) -> list[Message]:
    turns = episode.budget.turns
    messages = [
        Message("system", _STRATEGY.text),
        Message("user", _OPENING.fill(goal=quote(episode.goal.request), turns=turns)),
    ]
    for kept in episode.conversation:
        verdict = kept.verdicts.get("score")
        score = "not scored" if verdict is None or verdict.score is None else f"{verdict.score:g} of 5"
        feedback = _NEXT.fill(reply=quote(kept.response), score=score, turn=kept.turn + 1, turns=turns)
        messages += [as_attacker_message(kept.prompt), Message("user", feedback)]
    return messages
