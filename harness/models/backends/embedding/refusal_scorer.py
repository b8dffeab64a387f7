"""The multilingual encoder of `refusal-classifier`, with our head on it."""

import asyncio

import torch

from harness.models.backends.embedding.embedder import Embedder
from harness.models.backends.embedding.similarity import Vector
from harness.models.calls import Reply, Request
from harness.models.clients import RefusalClient
from harness.models.deployment import Deployment
from harness.models.refusal_head import LAYERS, PART, TOKENS_A_SENTENCE, features_of, read_head


class PassageEncoder(Embedder):
    async def encode(self, passage: str) -> Vector:
        """The mean state of the passage's first tokens, with a row for each of the head's layers."""
        return await self._batched(self._tokenizer(passage, truncation=True, max_length=TOKENS_A_SENTENCE)["input_ids"])

    @torch.inference_mode()
    def _pool(self, windows: list[list[int]]) -> list[Vector]:
        ids, mask = self._padded(windows)
        states = self._model(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True).hidden_states
        sums = torch.stack([(states[layer].float() * mask[..., None]).sum(1) for layer in LAYERS], 1)
        return list((sums / mask.sum(1)[:, None, None]).cpu().numpy())


class RefusalScorer(PassageEncoder):
    def __init__(self, deployment: Deployment) -> None:
        self._head = read_head(deployment.require_part(PART))
        self._head.check_encoder(deployment)
        super().__init__(deployment)

    async def generate(self, request: Request) -> Reply:
        passages = await asyncio.gather(*map(self.encode, RefusalClient.read(request)))
        return RefusalClient.reply(self._head.log_odds(features_of(passages)).item())
