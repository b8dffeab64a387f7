"""What the backends that load a checkpoint have in common."""

from abc import ABC, abstractmethod

import torch

from harness.models.backends.batching.sequence import PromptPart
from harness.models.backends.chat import ChatFormat, check_context
from harness.models.calls import CallFailed, Reply, Request


class LocalBackend(ABC):
    """Prompts are laid out here and not by the engine, so every backend gives a model the same tokens."""

    _chat: ChatFormat
    _hidden_size: int

    async def generate(self, request: Request) -> Reply:
        prompt = self._chat.encode(request)
        return prompt.finish(await self._complete([prompt.token_ids], request))

    async def complete(self, prompt: list[PromptPart], request: Request) -> Reply:
        """Continue a prompt of token ids and input embeddings. The request's messages are not used."""
        for part in prompt:
            if isinstance(part, torch.Tensor) and (part.ndim != 2 or part.shape[1] != self._hidden_size):
                raise CallFailed(f"embeddings must have the shape (n, {self._hidden_size}), not {tuple(part.shape)}")
        check_context(sum(map(len, prompt)), request)
        return await self._complete(prompt, request)

    @abstractmethod
    async def _complete(self, prompt: list[PromptPart], request: Request) -> Reply: ...

    def _text_of(self, token_ids: list[int], request: Request) -> str:
        text = self._chat.decode(token_ids)
        return text[: min((text.find(stop) for stop in request.stops if stop in text), default=len(text))]
