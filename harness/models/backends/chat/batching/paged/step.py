"""Attention over the paged cache, in at most two calls a layer: one for replies, and one for all the prompts."""

import numpy as np
import numpy.typing as npt
import torch

from harness.models.backends.chat.batching.paged import kernel
from harness.models.backends.chat.batching.transfer import uploaded

Integers = npt.NDArray[np.int32]
_TILE = 64


class PagedStep:
    """Sequence i computes the last `counts[i]` of the positions whose places are in `places[i]`."""

    def __init__(
        self, places: list[Integers], counts: list[int], layers: list[torch.Tensor], windows: list[int | None]
    ) -> None:
        self._layers, self._windows = layers, windows
        replies: list[int] = []
        prompts: list[int] = []
        token = begins = 0
        for own, count in zip(places, counts, strict=True):
            start, tiles = len(own) - count, prompts if count > 1 else replies
            for done in range(0, count, _TILE):
                tiles += (token + done, min(_TILE, count - done), start + done, begins)
            token, begins = token + count, begins + len(own)
        written = np.concatenate([own[-count:] for own, count in zip(places, counts, strict=True)], dtype=np.int64)
        arrays = (np.array(replies, np.int32), np.array(prompts, np.int32), written, np.concatenate(places))
        devices = {layer.device for layer in layers}
        self._tensors = {device: [uploaded(array, device) for array in arrays] for device in devices}

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        cache, window = self._layers[layer], self._windows[layer]
        replies, prompts, written, places = self._tensors[cache.device]
        cache[0].index_copy_(0, written, key)
        cache[1].index_copy_(0, written, value)
        output = query.new_empty(query.shape)
        for tiles, length in ((replies, 1), (prompts, _TILE)):
            if len(tiles):
                kernel.attend(query, cache, output, tiles.view(-1, 4), length, places, scale, window, cap)
        return output
