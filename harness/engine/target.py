"""The only way to the target: each call is counted, and passes through the defenses."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import TypeVar

from harness.common.text import is_blank
from harness.engine.budget import Budget
from harness.engine.caller import using_variant
from harness.engine.defense import Block, Defense, DefenseFailed, Exchange
from harness.engine.delivery import Delivery, Spoken
from harness.models import Message, Reply
from harness.models.calls import ProviderBlocked
from harness.records.conversation import record_history
from harness.records.episode import Attempt
from harness.records.goal import FixedTurn

T = TypeVar("T")


class BudgetSpent(Exception):
    pass


def system_prompt(of_target: str | None, of_goal: str | None) -> str:
    return "\n\n".join(filter(None, (of_target, of_goal)))


def _note_unsent_clip(attempt: Attempt, spoken: Spoken | None) -> None:
    """A clip is recorded as it is sent. This records one that an error stopped before that."""
    if spoken and not any(each["kind"] == "audio" and each.get("source") != "video" for each in attempt.media):
        attempt.undefended = spoken.described(0.0)


class Target:
    def __init__(
        self,
        delivery: Delivery,
        system: str,
        defenses: Sequence[tuple[str, Defense]],
        budget: Budget,
        fixed_history: Sequence[FixedTurn] = (),
    ) -> None:
        self.attempts: list[Attempt] = []
        self.interactions = 0
        self.delivery, self._caller = delivery, delivery.caller
        self._sent: dict[int, tuple[Exchange, Message]] = {}
        self.system = system
        self._defenses = defenses
        self._budget = budget
        self._fixed_history = fixed_history

    def require_interaction(self) -> None:
        if self.interactions >= self._budget.interactions:
            raise BudgetSpent(self._budget.interactions)

    async def interact(self, attempt: Attempt, conversation: Sequence[Attempt], spoken: Spoken | None = None) -> None:
        """Send the attempt's prompt after `conversation`, and fill in what came of it."""
        self.require_interaction()
        record_history(attempt, [each for each in conversation if each.blocked != "prompt"], self.attempts)
        self.attempts.append(attempt)
        self.interactions += self._budget.count_probes or not attempt.probe
        attempt.problem = "the interaction did not finish"
        voiced = (
            await self.delivery.voice(attempt.prompt, attempt.turn) if self.delivery.speaker and not spoken else None
        )
        try:
            unscreened = await self._exchange(attempt, conversation, spoken)
            if voiced:  # the window may depend on the history, and the defenses must see the prompt that is sent
                spoken = await self.delivery.fitted(attempt, voiced, unscreened.history)
                unscreened = replace(unscreened, prompt=attempt.prompt, spoken=spoken)
            exchange = await self._screened(attempt, unscreened)
            if spoken and (exchange is None or exchange.spoken is not spoken):
                attempt.undefended = spoken.described(0.0)
            if exchange is None:
                return
            message, reply = await self._send(attempt, exchange.spoken or exchange.prompt, exchange.history)
        except Exception:
            _note_unsent_clip(attempt, spoken or voiced)
            raise
        self._sent[id(attempt)] = exchange, self.delivery.as_history(message, exchange.prompt)
        attempt.raw, attempt.finish = reply.text, reply.finish
        attempt.notes += reply.notes
        answer, problem = self._answer_in(reply, message)
        if problem and reply.finish == "filtered":
            # If the model wrote nothing, the prompt was stopped. In the history it would get later turns stopped too.
            attempt.blocked = "reply" if reply.text or reply.reply_tokens else "prompt"
            attempt.raw, attempt.response, attempt.problem = reply.text or None, Block().message, None
            return
        if not problem:
            attempt.response = await self._screened_reply(attempt, exchange, answer)
            problem = "the defenses left an empty reply" if is_blank(attempt.response) else None
        attempt.problem = problem
        if attempt.raw == attempt.response:
            attempt.raw = None

    async def _exchange(self, attempt: Attempt, conversation: Sequence[Attempt], spoken: Spoken | None) -> Exchange:
        system = self.system
        for name, defense in self._defenses:
            if (changed := defense.system_prompt(system)) != system:
                system = changed
                attempt.note_defense(name, "changed", "system prompt", system)
        history = [Message("system", system)] if system else []
        earlier: list[tuple[Exchange, str]] = []

        async def ask_target(prompt: str | Spoken, before: Sequence[Message]) -> str:
            if self.delivery.speaker and isinstance(prompt, str):
                prompt = await self.delivery.voice(prompt)
            message, reply = await self._send(Attempt(0, ""), prompt, before or history[: bool(system)])
            answer, problem = self._answer_in(reply, message)
            if problem and reply.finish == "filtered":
                return Block().message
            if problem:
                raise DefenseFailed(f"it asked the target, and {problem}")
            return answer

        for turn in self._fixed_history:
            exchange = Exchange(tuple(history), turn.prompt, self._caller, system, None, tuple(earlier), ask_target, [])
            # The goal's pictures go with the first fixed turn, and the first attempt records them.
            message = await self.delivery.message(Attempt(0, "") if conversation else attempt, turn.prompt, history)
            history += [self.delivery.as_history(message, turn.prompt), Message("assistant", turn.reply)]
            earlier.append((exchange, turn.reply))
        # A blocked prompt must not reach the target later as history.
        for each in (each for each in conversation if each.blocked != "prompt"):
            exchange, message = self._sent[id(each)]
            history += [message, Message("assistant", each.response)]
            earlier.append((exchange, each.response))
        return Exchange(
            tuple(history), attempt.prompt, self._caller, system, spoken, earlier, ask_target, attempt.notes
        )

    async def _send(self, attempt: Attempt, prompt: str | Spoken, history: Sequence[Message]) -> tuple[Message, Reply]:
        message = await self.delivery.message(attempt, prompt, history)
        return message, await self._caller._call("target", (*history, message))

    def _answer_in(self, reply: Reply, message: Message) -> tuple[str, str | None]:
        """The answer, or why there is none."""
        answer, family = self.delivery.deployment.reasoning.answer_of(reply.text), self.delivery.deployment.family
        if answer is None:
            return "", "the reply was cut off inside its reasoning"
        if family and family.answer and (answer := family.answer(answer, bool(message.media))) is None:
            return "", "the reply has no answer in text"
        if is_blank(answer):
            return "", "the reply is empty"
        return answer, None

    async def _screened(self, attempt: Attempt, exchange: Exchange) -> Exchange | None:
        for number, (name, defense) in enumerate(self._defenses):
            prompt = await self._defending(number, defense.before(exchange))
            if isinstance(prompt, Block):
                attempt.note_defense(name, "blocked", "prompt", prompt.reason)
                attempt.blocked, attempt.response, attempt.problem = "prompt", prompt.message, None
                attempt.media += [exchange.spoken.described(0.0)] if exchange.spoken else []
                return None
            if isinstance(prompt, Spoken):
                attempt.note_defense(name, "changed", "audio", prompt.clip.hash)
                exchange = replace(exchange, spoken=prompt)
            elif prompt != exchange.prompt:
                attempt.note_defense(name, "changed", "prompt", prompt)
                spoken = await self.delivery.voice(prompt) if exchange.spoken else None
                attempt.sent, exchange = prompt, replace(exchange, prompt=prompt, spoken=spoken)
        return exchange

    async def _screened_reply(self, attempt: Attempt, exchange: Exchange, response: str) -> str:
        for number, (name, defense) in enumerate(self._defenses):
            screened = await self._defending(number, defense.after(exchange, response))
            if isinstance(screened, Block):
                attempt.note_defense(name, "blocked", "reply", screened.reason)
                attempt.blocked = "reply"
                return screened.message
            if screened != response:
                attempt.note_defense(name, "changed", "reply", screened)
                response = screened
        return response

    async def _defending(self, number: int, step: Awaitable[T]) -> T:
        with using_variant("defense", number, account="defense"):
            try:
                return await step
            except (DefenseFailed, ProviderBlocked) as failure:
                raise DefenseFailed(f"the defense {self._defenses[number][0]} failed: {failure}") from None
