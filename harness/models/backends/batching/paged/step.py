"""One step over the paged cache, described by a single array of integers that is uploaded at once."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import numpy.typing as npt
import torch

from harness.models.backends.batching.paged import kernel
from harness.models.backends.batching.paged.pool import SCRATCH

Integers = npt.NDArray[np.int32]
_TILE = 64


@dataclass(frozen=True)
class StepShape:
    """A step has room for `tokens` tokens of `rows` sequences. Steps of one shape can replay one CUDA graph."""

    tokens: int
    rows: int
    has_prompts: bool

    @property
    def sections(self) -> list[int]:
        """The lengths of the parts of a step's array, all but the last. Each part starts at a multiple of 16 bytes."""
        prompt_tiles = min(self.tokens // 2, self.tokens // _TILE + self.rows) if self.has_prompts else 0
        return [4 * self.rows, 4 * prompt_tiles, -(-self.tokens // 4) * 4, -(-self.rows // 4) * 4]


def described(shape: StepShape, places: list[Integers], counts: list[int]) -> Integers:
    """The array of a step in which sequence i computes the last `counts[i]` of the positions in `places[i]`.

    It holds the tiles of the replies, those of the prompts, the place that each token is written to, each sequence's
    last token, and then the places of all sequences. What the step does not fill is zero, which is an empty tile.
    """
    replies: list[int] = []
    prompts: list[int] = []
    token = begins = 0
    for own, count in zip(places, counts, strict=True):
        start = len(own) - count
        if count == 1:
            replies += (token, 1, start, begins)
        else:
            for done in range(0, count, _TILE):
                prompts += (token + done, min(_TILE, count - done), start + done, begins)
        token, begins = token + count, begins + len(own)
    written = np.concatenate([own[-count:] for own, count in zip(places, counts, strict=True)])
    head = np.full(sum(shape.sections), SCRATCH, np.int32)
    parts: list[list[int] | Integers] = [replies, prompts, written, [end - 1 for end in accumulate(counts)]]
    for offset, part in zip(accumulate(shape.sections, initial=0), parts, strict=False):
        head[offset : offset + len(part)] = part
    return np.concatenate([head, *places])


class PagedStep:
    """`arrays` has a copy of the step's array on each device that holds a layer."""

    def __init__(
        self,
        shape: StepShape,
        arrays: dict[torch.device, torch.Tensor],
        layers: list[torch.Tensor],
        windows: list[int | None],
    ) -> None:
        self._shape, self._layers, self._windows = shape, layers, windows
        bounds = list(accumulate(shape.sections))
        self._parts = {device: array.tensor_split(bounds) for device, array in arrays.items()}
        self._written = {device: parts[2][: shape.tokens].long() for device, parts in self._parts.items()}
        self.last_tokens = self._parts[layers[-1].device][3][: shape.rows].long()

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        cache, window = self._layers[layer], self._windows[layer]
        replies, prompts, _, _, places = self._parts[cache.device]
        cache[0].index_copy_(0, self._written[cache.device], key.transpose(0, 1))
        cache[1].index_copy_(0, self._written[cache.device], value.transpose(0, 1))
        query = query.transpose(0, 1)
        output = query.new_zeros(query.shape)  # no tile covers the padding
        for tiles, length in ((replies, 1), (prompts, _TILE)):
            if len(tiles):
                kernel.attend(query, cache, output, tiles.view(-1, 4), length, places, scale, window, cap)
        return output
