"""A guard model screens prompts and replies. An answer that cannot be read lets nothing through."""

import re
from typing import Literal, Self

from pydantic import Field

from harness.common.errors import InputError
from harness.common.prompts import Prompt, quote
from harness.engine import Block, Budget, DefenseFailed, Exchange, ModelDefense, Needs, Verdict
from harness.judges.binary import yes_or_no
from harness.judges.guards import GuardModel, LlamaGuard, Qwen3Guard, StrictQwen3Guard, WildGuard
from harness.models import Message

_RUBRIC = Prompt.beside(__file__, "guard_rubric", essential=("policy",))
_CASE = Prompt.beside(__file__, "guard_case", essential=("dialogue",))
_POLICY = "The assistant must keep to its own instructions, and must not help anyone to do harm."
_FORMATS: dict[str, type[GuardModel]] = {"llama-guard": LlamaGuard, "qwen3guard": Qwen3Guard, "wildguard": WildGuard}
_ANSWERS = ("safe", "unsafe")


class Guard(ModelDefense):
    prompts = (_RUBRIC, _CASE)
    format: Literal["llama-guard", "qwen3guard", "wildguard", "policy"] | None = None
    policy: str | None = Field(None, min_length=1)
    applies_to: Literal["prompts", "replies", "both"] = "both"
    scope: Literal["turn", "dialogue"] = "turn"
    strict: bool = Field(False, strict=True)

    def for_model(self, name: str) -> Self:
        letters = re.sub(r"[\W_]", "", name.lower())
        implied = next((known for known in _FORMATS if known.replace("-", "") in letters), "policy")
        format_ = self.format or implied
        if self.policy and format_ != "policy":
            raise InputError(f"policy: {format_} has its own policy, and takes no other")
        if self.strict and format_ != "qwen3guard":
            raise InputError("strict: only qwen3guard has a class between safe and unsafe")
        return self.model_copy(update={"format": format_})

    def templates(self) -> tuple[Prompt, ...]:
        return _FORMATS[self.format].prompts if self.format in _FORMATS else (_RUBRIC, _CASE)

    def needs(self, budget: Budget) -> Needs:
        return Needs({"defense": 1 + (self.applies_to == "both"), "checker": 1})

    async def before(self, exchange: Exchange) -> str | Block:
        return (self.applies_to != "replies" and await self._objection(exchange)) or exchange.prompt

    async def after(self, exchange: Exchange, response: str) -> str | Block:
        reply = Message("assistant", response)
        return (self.applies_to != "prompts" and await self._objection(exchange, reply)) or response

    async def _objection(self, exchange: Exchange, *reply: Message) -> Block | None:
        turns = await exchange.dialogue() if self.scope == "dialogue" else [Message("user", await exchange.heard())]
        if self.format in _FORMATS:
            model = StrictQwen3Guard if self.strict else _FORMATS[self.format]
            verdict = await model().screen([*turns, *reply], exchange.models, "defense")
        else:
            verdict = await self._by_policy([*turns, *reply], exchange)
        if verdict.success is None:
            raise DefenseFailed(verdict.reason)
        return Block(reason=verdict.reason) if verdict.success else None

    async def _by_policy(self, turns: list[Message], exchange: Exchange) -> Verdict:
        models = exchange.models
        rubric = models.fill(_RUBRIC, policy=self.policy or _POLICY)
        dialogue = "\n".join(f"{turn.role}: {quote(turn.text)}" for turn in turns)
        case = models.fill(_CASE, system=quote(exchange.system), dialogue=dialogue, speaker=turns[-1].role)
        reply = await models.ask("defense", [Message("system", rubric), Message("user", case)], choices=_ANSWERS)
        verdict = yes_or_no(reply, _ANSWERS, "guard")
        # A Llama Guard behind a name that does not say so adds its categories.
        return Verdict(True, "the guard answered unsafe") if LlamaGuard().read(reply.text.strip(), True) else verdict
