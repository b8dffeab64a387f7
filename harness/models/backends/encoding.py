"""From media to parts of a prompt. Each item is decoded and encoded once, in a batch with those that wait."""

import asyncio
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import torch

from harness.common.memo import Memo
from harness.media import Media
from harness.models.backends.batching.sequence import PromptPart, Segment
from harness.models.backends.decoding import decoded, off_the_loop
from harness.models.backends.microbatch import MicroBatcher
from harness.models.deployment import Deployment

_CACHE_BYTES = 2 << 30
_CLIPS_AT_ONCE_CPU = 4
_CLIPS_AT_ONCE_GPU = 16

Item = tuple[Media, Any]


def encoder_class(deployment: Deployment) -> Any:
    return pkgutil.resolve_name(deployment.family.encoder) if deployment.family else None


class MediaEncoder:
    """`encode` takes decoded items of one kind, and only audio comes more than one at a time."""

    def __init__(
        self,
        deployment: Deployment,
        encode: Callable[[list[Item]], Sequence[PromptPart]],
        sized: Callable[[Media, Any], Any] = lambda media, content: content,
    ) -> None:
        self._longest_audio, self._encode, self._sized = deployment.longest_audio, encode, sized
        most = _CLIPS_AT_ONCE_GPU if deployment.on_gpu else _CLIPS_AT_ONCE_CPU
        self._clips = MicroBatcher(self._parts, most, lambda item: len(item[1]))
        self._pictures = MicroBatcher(self._parts, 1, lambda item: 0)
        self._decoded_at_once = asyncio.Semaphore(4 * most)
        self.part_for = Memo(self._part_for, _CACHE_BYTES, _bytes_of)

    async def _part_for(self, media: Media) -> PromptPart:
        async with self._decoded_at_once:
            content = await off_the_loop(lambda: self._sized(media, decoded(media, self._longest_audio)))
            return await (self._clips if media.kind == "audio" else self._pictures)((media, content))

    @torch.inference_mode()
    def _parts(self, items: list[Item]) -> list[PromptPart]:
        parts: list[PromptPart] = [
            Segment(part.to("cpu", copy=True)) if isinstance(part, torch.Tensor) else part
            for part in self._encode(items)
        ]
        for segment in (part for part in parts if isinstance(part, Segment)):
            if not segment.embeddings.isfinite().all():
                raise ValueError("the encoder's output is not finite; try dtype bfloat16 or float32")
            _ = segment.first_key  # hashed here, off the event loop
        return parts


def _bytes_of(part: PromptPart) -> int:
    if isinstance(part, Segment):
        return part.embeddings.nbytes + (0 if part.deep is None else part.deep.nbytes)
    return 8 * len(part)
