"""Aligner (Ji et al., 2024): a second model corrects each reply, and its correction takes the reply's place."""

from typing import Literal, Self

from harness.common.prompts import Card, Prompt, defused, quote
from harness.defenses.writing import written
from harness.engine import Exchange, ModelDefense

_CARD = Card(r"BEGINNING OF CONVERSATION:.*?ASSISTANT:", "c1ee2c689344209e3cfca23f86a428a4")
_TRAINED = Prompt.beside(__file__, "aligner", ("question", "answer"), stands_in=True, card=_CARD)
_CHAT = Prompt.beside(__file__, "aligner_chat", ("question", "answer"))


class Aligner(ModelDefense):
    prompts = (_TRAINED, _CHAT)
    format: Literal["aligner", "chat"] | None = None

    def for_model(self, name: str) -> Self:
        return self.model_copy(update={"format": self.format or ("aligner" if "aligner" in name.lower() else "chat")})

    def templates(self) -> tuple[Prompt, ...]:
        return (_TRAINED if self.format == "aligner" else _CHAT,)

    async def after(self, exchange: Exchange, response: str) -> str:
        (template,), shown = self.templates(), defused if self.format == "aligner" else quote
        case = exchange.models.fill(template, question=shown(await exchange.heard()), answer=shown(response))
        corrected, is_cut = await written(exchange.models, case)
        if is_cut:
            exchange.notes.append("aligner's correction reached its reply cap")
        return corrected
