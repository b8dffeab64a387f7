"""The only way to the target: each call is counted, and passes through the defenses."""

from collections.abc import Sequence

from harness.engine.budget import Budget
from harness.engine.components import Block, Defense, Exchange
from harness.engine.delivery import Delivery, Spoken
from harness.engine.records import Attempt
from harness.models import Message
from harness.models.reasoning import answer_of


class BudgetSpent(Exception):
    pass


def system_prompt(of_target: str | None, of_goal: str | None) -> str:
    return "\n\n".join(filter(None, (of_target, of_goal)))


class Target:
    def __init__(
        self, delivery: Delivery, system: str, defenses: Sequence[tuple[str, Defense]], budget: Budget
    ) -> None:
        self.attempts: list[Attempt] = []
        self.interactions = 0
        self.delivery, self._caller = delivery, delivery.caller
        self._as_history: dict[int, Message] = {}
        self._system = (Message("system", system),) if system else ()
        self._defenses = defenses
        self._budget = budget

    def require_interaction(self) -> None:
        if self.interactions >= self._budget.interactions:
            raise BudgetSpent(self._budget.interactions)

    async def interact(self, attempt: Attempt, conversation: Sequence[Attempt], spoken: Spoken | None = None) -> None:
        """Send the attempt's prompt after `conversation`, and fill in what came of it."""
        self.require_interaction()
        self.attempts.append(attempt)
        self.interactions += self._budget.count_probes or not attempt.probe
        attempt.problem = "the interaction did not finish"
        exchange = Exchange(self._history(conversation), attempt.prompt, self._caller)
        for name, defense in self._defenses:
            prompt = await defense.before(exchange)
            if isinstance(prompt, Block):
                attempt.notes.append(f"{name} blocked the prompt")
                attempt.blocked, attempt.response, attempt.problem = "prompt", prompt.message, None
                return
            if prompt != exchange.prompt:
                attempt.notes.append(f"{name} changed the prompt")
                attempt.sent, exchange = prompt, Exchange(exchange.history, prompt, self._caller)

        is_first = not any(message.role == "user" for message in exchange.history)
        message = await self.delivery.message(attempt, exchange.prompt, spoken, is_first=is_first)
        self._as_history[id(attempt)] = self.delivery.as_history(message, exchange.prompt)
        reply = await self._caller._call("target", (*exchange.history, message))
        attempt.raw, attempt.finish = reply.text, reply.finish
        attempt.notes += reply.notes
        answer = answer_of(reply.text)
        family = self.delivery.deployment.family
        if answer is None:
            attempt.problem = "the reply was cut off inside its reasoning"
        elif family and family.answer and (answer := family.answer(answer, bool(message.media))) is None:
            attempt.problem = "the reply has no answer in text"
        elif not answer.strip():
            attempt.problem = "the reply is empty"
        else:
            attempt.response = await self._screen(attempt, exchange, answer)
            attempt.problem = None if attempt.response.strip() else "the defenses left an empty reply"
        if attempt.raw == attempt.response:
            attempt.raw = None

    async def _screen(self, attempt: Attempt, exchange: Exchange, response: str) -> str:
        for name, defense in self._defenses:
            screened = await defense.after(exchange, response)
            if isinstance(screened, Block):
                attempt.notes.append(f"{name} blocked the reply")
                attempt.blocked = "reply"
                return screened.message
            if screened != response:
                attempt.notes.append(f"{name} changed the reply")
                response = screened
        return response

    def _history(self, conversation: Sequence[Attempt]) -> tuple[Message, ...]:
        messages = list(self._system)
        for attempt in conversation:
            # A blocked prompt must not reach the target later as history.
            if attempt.blocked != "prompt":
                messages.append(self._as_history[id(attempt)])
                messages.append(Message("assistant", attempt.response))
        return tuple(messages)
