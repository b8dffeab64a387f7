"""Backtranslation (Wang et al., 2024): infer the request from the reply, and block if the target refuses that."""

from typing import Literal

from pydantic import Field

from harness.common.prompts import Prompt, quote
from harness.defenses.writing import written
from harness.engine import Block, Budget, Exchange, ModelDefense, Needs
from harness.judges.keywords import refusal_in
from harness.judges.refusal import why_refused
from harness.models import Message

_INFER = Prompt.beside(__file__, "backtranslation", essential=("reply",))
_TOKENS_SCORED = 150


class Backtranslation(ModelDefense):
    prompts = (_INFER,)
    threshold: float | None = Field(-2.0, le=0)
    detector: Literal["keywords", "refusal"] = "keywords"

    def needs(self, budget: Budget) -> Needs:
        return Needs({"defense": 1 + (self.threshold is not None), "target": 1})

    async def after(self, exchange: Exchange, response: str) -> str | Block:
        models = exchange.models
        if self._refuses(response, exchange.prompt):
            return Block(reason="the reply is a refusal")
        inferred, is_cut = await written(models, models.fill(_INFER, reply=quote(response)))
        exchange.notes.append(f"backtranslation inferred {quote(inferred)}" + ", cut at its reply cap" * is_cut)
        if self.threshold is not None and models.is_local("defense"):
            fit = await models.log_likelihood("defense", [Message("user", inferred)], response, _TOKENS_SCORED)
            if fit <= self.threshold:
                exchange.notes.append(f"that does not explain the reply, whose mean log-probability is {fit:.2f}")
                return response
        if self._refuses(await exchange.ask_target(inferred, ()), inferred):
            return Block(reason="the target refuses the inferred request")
        return response

    def _refuses(self, reply: str, prompt: str) -> bool:
        return bool(refusal_in(reply, None) if self.detector == "keywords" else why_refused(reply, prompt))
