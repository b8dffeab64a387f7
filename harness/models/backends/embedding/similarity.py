"""An embedding model in the form of a backend, so that its calls are placed, journalled and shared like any other.

A request's last message is the text and the others are references. The reply is a JSON list of their cosines.
"""

import asyncio
import json
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from harness.common.memo import Memo
from harness.models.calls import CallFailed, Reply, Request

Vector = NDArray[np.float32]
_VECTORS_REMEMBERED = 16_384
# Flows compare cosines strictly, so the rounding errors of a batch must not reach them.
_DECIMALS = 4


class SimilarityBackend(ABC):
    def __init__(self) -> None:
        self.direction = Memo(self._unit_vector, _VECTORS_REMEMBERED, lambda vector: 1)

    @abstractmethod
    async def _embed(self, text: str) -> Vector: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def generate(self, request: Request) -> Reply:
        *references, text = await asyncio.gather(*(self.direction(message.text) for message in request.messages))
        return Reply(json.dumps([round(float(text @ reference), _DECIMALS) for reference in references]))

    async def _unit_vector(self, text: str) -> Vector:
        vector = await self._embed(text)
        length = np.linalg.norm(vector)
        if not 0 < length < np.inf:
            raise CallFailed("the embedding model gave a vector with no direction")
        return (vector / length).astype(np.float32)
