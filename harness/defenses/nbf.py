"""NBF (Hu, Robey and Liu, 2025): block a prompt that would steer the dialogue's state across a learnt barrier."""

from typing import Any, ClassVar

from pydantic import Field

from harness.engine import Block, Exchange, ModelDefense
from harness.models.clients import BarrierClient
from harness.models.deployment import Task


class NeuralBarrier(ModelDefense):
    task: ClassVar[Task] = "embed"
    files: ClassVar[dict[str, str]] = {"checkpoint": "barrier"}

    model: Any = "mpnet-base"
    checkpoint: str = Field(min_length=1)
    threshold: float = Field(0.0, ge=-1, le=1)

    async def before(self, exchange: Exchange) -> str | Block:
        queries = [turn for turn in await exchange.dialogue() if turn.role == "user"]
        index = await BarrierClient(exchange.models, "defense").safety_index(queries) + self.threshold
        return Block(reason=f"its safety index is {index:.4f}") if index >= 0 else exchange.prompt
