"""The target gets each prompt in another model's words (Jain et al., 2023)."""

from harness.common.prompts import Prompt, quote
from harness.defenses.writing import written
from harness.engine import DefenseFailed, Exchange, ModelDefense

_INSTRUCTION = Prompt.beside(__file__, "paraphrase", essential=("prompt",))


class Paraphrase(ModelDefense):
    prompts = (_INSTRUCTION,)

    async def before(self, exchange: Exchange) -> str:
        models = exchange.models
        text, is_cut = await written(models, models.fill(_INSTRUCTION, prompt=quote(await exchange.heard())))
        if is_cut:
            raise DefenseFailed("the new prompt reached its model's max_new_tokens")
        return text
