"""What local and remote embedders share: remembered unit vectors, and the cosines between them."""

import asyncio
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from harness.common.memo import Memo
from harness.models.calls import CallFailed, Reply, Request
from harness.models.clients import EmbedderClient

Vector = NDArray[np.float32]
_VECTORS_REMEMBERED = 16_384


class SimilarityBackend(ABC):
    def __init__(self) -> None:
        self.direction = Memo(self._unit_vector, _VECTORS_REMEMBERED, lambda vector: 1)

    @abstractmethod
    async def _embed(self, text: str) -> Vector: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def generate(self, request: Request) -> Reply:
        text, references = EmbedderClient.read(request)
        *others, own = await asyncio.gather(*map(self.direction, (*references, text)))
        return EmbedderClient.reply([float(own @ other) for other in others])

    async def _unit_vector(self, text: str) -> Vector:
        vector = await self._embed(text)
        length = np.linalg.norm(vector)
        if not 0 < length < np.inf:
            raise CallFailed("the embedding model gave a vector with no direction")
        return (vector / length).astype(np.float32)
