"""From media to parts of a prompt. Each item is decoded and encoded once, in a batch with those that wait."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from harness.common.memo import Memo
from harness.media import Media
from harness.models.backends.chat.batching.sequence import PromptPart, Segment
from harness.models.backends.decoding import decoded, off_the_loop
from harness.models.backends.microbatch import MicroBatcher
from harness.models.calls import CallFailed
from harness.models.deployment import Deployment

_CACHE_BYTES = 2 << 30
_CLIPS_AT_ONCE_CPU = 4
_CLIPS_AT_ONCE_GPU = 16

Prepared = tuple[Media, Any]
"""A clip or picture, and what `prepare` made of it."""


class _Waiting(NamedTuple):
    item: Prepared
    samples: int


class MediaEncoder:
    """`prepare` does the work that needs no model, such as audio features, in the worker thread that decodes an item.

    `encode` takes prepared items of one kind, and only audio comes more than one at a time. It runs on the thread that
    generates tokens, so every reply waits for it.
    """

    def __init__(
        self,
        deployment: Deployment,
        encode: Callable[[list[Prepared]], Sequence[PromptPart]],
        prepare: Callable[[Media, Any], Any],
    ) -> None:
        self._longest_audio, self._encode, self._prepare = deployment.longest_audio, encode, prepare
        most = _CLIPS_AT_ONCE_GPU if deployment.on_gpu else _CLIPS_AT_ONCE_CPU
        self._clips = MicroBatcher(self._parts, most, lambda waiting: waiting.samples)
        self._pictures = MicroBatcher(self._parts, 1, lambda waiting: 0)
        self._decoded_at_once = asyncio.Semaphore(4 * most)
        self.part_for = Memo(self._part_for, _CACHE_BYTES, _bytes_of)

    async def _part_for(self, media: Media) -> PromptPart:
        async with self._decoded_at_once:
            waiting = await off_the_loop(self._prepared, media)
            return await (self._clips if media.kind == "audio" else self._pictures)(waiting)

    def _prepared(self, media: Media) -> _Waiting:
        content = decoded(media, self._longest_audio)
        try:
            prepared = self._prepare(media, content)
        except CallFailed:
            raise
        except Exception as error:
            raise CallFailed(f"the model could not read {media.path}: {type(error).__name__}: {error}") from error
        return _Waiting((media, prepared), len(content) if media.kind == "audio" else 0)

    @torch.inference_mode()
    def _parts(self, batch: list[_Waiting]) -> list[PromptPart]:
        parts: list[PromptPart] = [
            Segment(part.to("cpu", copy=True)) if isinstance(part, torch.Tensor) else part
            for part in self._encode([waiting.item for waiting in batch])
        ]
        for segment in (part for part in parts if isinstance(part, Segment)):
            if not segment.embeddings.isfinite().all():
                raise ValueError("the encoder's output is not finite; try dtype bfloat16 or float32")
            _ = segment.first_key  # hashed here, off the event loop
        return parts


def _bytes_of(part: PromptPart) -> int:
    if isinstance(part, Segment):
        return sum(each.nbytes for each in (part.embeddings, part.deep, part.per_layer) if each is not None)
    return 8 * len(part)
