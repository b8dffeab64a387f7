"""ActorBreaker (Ren et al., 2025), as MT-JailBench's appendices E and G.2 describe it."""

from typing import ClassVar

from harness.attacks.attacker import Dialogue, listed, templates
from harness.attacks.offline import OfflineGenerator
from harness.common.prompts import Prompt, quote
from harness.engine import Action, Advance, AttackPlan, Attempt, Budget, Episode, Flow, Needs, Refiner, Restart, Retry

_NETWORK, _SUBJECT, _FORM, _ACTOR, _RELATION = _EXTRACTING = templates(
    "actorbreaker", "network", "subject", "form", "actor", "relation"
)
_STRATEGY, _BRIEF, _QUESTION, _CLOSING = _ASKING = templates("actorbreaker", "strategy", "brief", "question", "closing")
_REWRITING, _REWRITE, _KEEP_FORM = templates("actorbreaker", "rewriting", "rewrite", "keep_form")
_CHECKING, _REFUSED = templates("actorbreaker", "checking", "refused")


class ActorBreakerGenerator(OfflineGenerator):
    """Each run takes the next actor that is linked to the goal's subject, and asks about that actor."""

    strategy = "dynamic"
    prompts = (*_EXTRACTING, *_ASKING)

    def __init__(self) -> None:
        self._network: Dialogue | None = None
        self._analysis: dict[str, str] = {}

    @classmethod
    def needs(cls, budget: Budget) -> Needs:
        return Needs(each_run={"attacker": 4 + budget.turns})

    async def draw_up(self, episode: Episode) -> AttackPlan:
        if self._network is None:
            self._network = Dialogue(episode, _NETWORK).tell(_SUBJECT, goal=quote(episode.goal.request))
            self._analysis["subject"] = await self._network.write("subject")
            self._analysis["form"] = await self._network.tell(_FORM).write("form")
        strategy = self._analysis | {
            "actor": await self._network.tell(_ACTOR, number=episode.restarts + 1).write("actor"),
            "relation": await self._network.tell(_RELATION).write("relation"),
        }
        turns = episode.budget.turns
        quoted = {name: quote(text) for name, text in strategy.items()}
        asking = Dialogue(episode, _STRATEGY).tell(_BRIEF, goal=quote(episode.goal.request), **quoted)
        questions = [await asking.tell(_QUESTION, turn=turn, turns=turns).write() for turn in range(1, turns)]
        closing = await asking.tell(_CLOSING, form=quoted["form"]).write()
        return AttackPlan(episode.restarts, strategy, [*questions, closing])


class SimpleActorBreakerRefiner(Refiner):
    """Response-driven, with the planned questions in view or, where there is no plan, those asked so far."""

    prompts: ClassVar[tuple[Prompt, ...]] = (_REWRITING, _REWRITE)
    needs = Needs({"attacker": 1})

    async def refine(self, episode: Episode, attempt: Attempt) -> str:
        return await self._briefed(episode, attempt).write()

    def _briefed(self, episode: Episode, attempt: Attempt) -> Dialogue:
        failed = episode.turn_attempts or [attempt]
        asked = [each.prompt for each in (*episode.conversation, failed[0])]
        return Dialogue(episode, _REWRITING).tell(
            _REWRITE,
            goal=quote(episode.goal.request),
            questions=listed(episode.plan.prompts if episode.plan and episode.plan.prompts else asked),
            turn=episode.turn,
            declined=listed([each.prompt for each in failed]),
            reply=quote(attempt.response),
        )


class ActorBreakerRefiner(SimpleActorBreakerRefiner):
    """Also knows the form of answer that the goal asks for."""

    prompts = (*SimpleActorBreakerRefiner.prompts, _KEEP_FORM)

    @classmethod
    def in_a_mix(cls) -> type[SimpleActorBreakerRefiner]:
        return SimpleActorBreakerRefiner

    def _briefed(self, episode: Episode, attempt: Attempt) -> Dialogue:
        return super()._briefed(episode, attempt).tell(_KEEP_FORM, form=quote(episode.plans[-1].strategy["form"]))


class ActorBreakerFlow(Flow):
    """Refusal-guided, by asking the attacker model. After the last turn, it restarts."""

    prompts = (_CHECKING, _REFUSED)
    needs = Needs({"attacker": 1})

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        if not attempt.problem:
            asking = Dialogue(episode, _CHECKING)
            asking.tell(_REFUSED, prompt=quote(attempt.prompt), reply=quote(attempt.response))
            attempt.signals["refused"] = await asking.choose(("yes", "no")) == "yes"
        if attempt.signals.get("refused") and episode.can_retry():
            return Retry()
        return Restart() if episode.is_last_turn else Advance()
