"""A sentence-embedding checkpoint, run by transformers in this process."""

import asyncio

import numpy as np
import torch
import transformers

from harness.models.backends.chat.loading import whole_model
from harness.models.backends.embedding.similarity import SimilarityBackend, Vector
from harness.models.backends.heap import release_model
from harness.models.backends.microbatch import LoadsOnComputeThread, MicroBatcher
from harness.models.deployment import Deployment

_BATCH_CPU = 16
_BATCH_GPU = 128


class Embedder(SimilarityBackend, LoadsOnComputeThread):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__()
        folder, trusted = deployment.require_folder(), deployment.spec.trust_remote_code
        self._pooling = deployment.pooling
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trusted)
        self._window = min(deployment.context or self._tokenizer.model_max_length, self._tokenizer.model_max_length)
        unused = None if self._pooling == "pooler" else "pooler."
        model = whole_model(transformers.AutoModel, folder, unused, dtype=deployment.dtype, trust_remote_code=trusted)
        self._model = model.to(deployment.torch_device).eval()
        self._batched = MicroBatcher(self._pool, _BATCH_GPU if deployment.on_gpu else _BATCH_CPU, len)

    async def close(self) -> None:
        del self._model
        release_model()

    async def _embed(self, text: str) -> Vector:
        """A long text is not cut short: it is embedded in windows, which are averaged with their lengths as weights."""
        windows = self._windows(text)
        vectors = await asyncio.gather(*map(self._batched, windows))
        return np.asarray(np.average(vectors, axis=0, weights=[len(window) for window in windows]), np.float32)

    def _windows(self, text: str) -> list[list[int]]:
        encoded = self._tokenizer(text, return_special_tokens_mask=True, verbose=False)
        ids, framing = encoded["input_ids"], encoded["special_tokens_mask"]
        if len(ids) <= self._window:
            return [ids]
        start, end = framing.index(0), len(ids) - framing[::-1].index(0)
        room = self._window - (len(ids) - (end - start))
        return [ids[:start] + ids[at : min(at + room, end)] + ids[end:] for at in range(start, end, room)]

    def _padded(self, windows: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """The token ids in rows of equal length, and which of them are not padding."""
        device, longest = self._model.device, max(map(len, windows))
        padding = [self._tokenizer.pad_token_id or 0] * longest
        ids = torch.tensor([(window + padding)[:longest] for window in windows], device=device)
        lengths = torch.tensor([len(window) for window in windows], device=device)
        return ids, torch.arange(longest, device=device) < lengths[:, None]

    @torch.inference_mode()
    def _pool(self, windows: list[list[int]]) -> list[Vector]:
        ids, mask = self._padded(windows)
        lengths = mask.sum(1)
        output = self._model(input_ids=ids, attention_mask=mask.long())
        states = output.last_hidden_state.float()
        match self._pooling:
            case "pooler":
                pooled = output.pooler_output.float()
            case "cls":
                pooled = states[:, 0]
            case "last":
                pooled = states[torch.arange(len(windows), device=ids.device), lengths - 1]
            case _:
                pooled = (states * mask[..., None]).sum(1) / lengths[:, None]
        return list(pooled.cpu().numpy())
