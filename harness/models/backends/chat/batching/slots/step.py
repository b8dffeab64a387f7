"""Attention over the slots, in at most two calls a layer: one for replies, and one for all the prompts."""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from harness.models.backends.chat.batching.slots.cache import Slots
from harness.models.backends.chat.batching.transfer import uploaded

_TILE_COST = 10  # copying a row's keys for a tile takes about as long as attending with this many more queries


@dataclass
class SlotStep:
    """Row i adds `counts[i]` tokens after its `starts[i]` cached ones. `windows` has each layer's sliding window.

    A row that adds several tokens is prefilling a prompt. Those tokens are cut into tiles of one length, which
    make up a batch with little padding however much the prompts differ.
    """

    slots: Slots
    starts: list[int]
    counts: list[int]
    windows: list[int | None]
    _tensors: dict[object, torch.Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ends = [start + count for start, count in zip(self.starts, self.counts, strict=True)]
        offsets = [0, *accumulate(self.counts)]
        prefilling = [row for row, count in enumerate(self.counts) if count > 1]
        self.longest = max(ends)
        self._longest_prompt = max((ends[row] for row in prefilling), default=0)
        self._has_replies = len(prefilling) < len(self.counts)
        self._indexes = {
            "positions": np.array([at for span in zip(self.starts, ends, strict=True) for at in range(*span)]),
            "rows": np.repeat(np.arange(len(ends)), self.counts),
            "last_tokens": np.array(offsets[1:]) - 1,
        }
        if prefilling:
            self._indexes |= _tiles(prefilling, offsets)

    def index(self, name: str, device: torch.device) -> torch.Tensor:
        if (name, device) not in self._tensors:
            self._tensors[name, device] = uploaded(self._indexes[name], device)
        return self._tensors[name, device]

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        cache, window, device = self.slots.layers[layer], self.windows[layer], query.device
        rows, positions = self.index("rows", device), self.index("positions", device)
        cache[0][rows, :, positions] = key.transpose(0, 1)
        cache[1][rows, :, positions] = value.transpose(0, 1)

        query = query.transpose(0, 1)
        output = query.new_empty(query.shape)
        if self._has_replies:
            last, batch = self.index("last_tokens", device), len(self.counts)
            # The query heads that share a key head stand in for query positions, so keys are never repeated.
            grouped = query[last].view(batch, key.shape[0], -1, query.shape[2])
            keys, values = cache[:, :batch, :, : self.longest]
            mask = self._mask("last_tokens", self.longest, window, query)
            output[last] = _attention(grouped, keys, values, mask, scale, cap).reshape(batch, *query.shape[1:])
        if self._longest_prompt:
            tiled = query[self.index("tile_tokens", device)].transpose(1, 2)
            tile_rows = self.index("tile_rows", device)
            keys, values = (each[:, :, : self._longest_prompt].index_select(0, tile_rows) for each in cache)
            mask = self._mask("tile_tokens", self._longest_prompt, window, query)
            attended = _attention(tiled, keys, values, mask, scale, cap).transpose(1, 2).flatten(0, 1)
            output[self.index("prompt_tokens", device)] = attended[self.index("unpadded", device)]
        return output

    def _mask(self, tokens: str, length: int, window: int | None, like: torch.Tensor) -> torch.Tensor:
        """An additive mask over `length` keys, for the queries that the index named `tokens` picks."""
        name = (tokens, window, like.device)
        if name not in self._tensors:
            queries = self.index("positions", like.device)[self.index(tokens, like.device)]
            distance = queries.view(len(queries), 1, -1, 1) - torch.arange(length, device=like.device)
            hidden = distance < 0 if window is None else (distance < 0) | (distance >= window)
            self._tensors[name] = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self._tensors[name]


def _tiles(rows: list[int], offsets: list[int]) -> dict[str, np.ndarray]:
    """The tokens of `rows` in tiles of the cheapest length. The last tile of a row is padded with its last token."""
    counts = [offsets[row + 1] - offsets[row] for row in rows]
    lengths = {*counts, sum(counts) // len(counts)}
    length = min(lengths, key=lambda length: (length + _TILE_COST) * sum(-(-count // length) for count in counts))
    tiles = [(row, at, offsets[row + 1] - 1) for row in rows for at in range(offsets[row], offsets[row + 1], length)]
    tile_rows, firsts, lasts = map(np.array, zip(*tiles, strict=True))
    tokens = firsts[:, None] + np.arange(length)
    unpadded = np.flatnonzero(tokens <= lasts[:, None])
    return {
        "tile_rows": tile_rows,
        "tile_tokens": np.minimum(tokens, lasts[:, None]),
        "unpadded": unpadded,
        "prompt_tokens": tokens.flat[unpadded],
    }


def _attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, mask: torch.Tensor, scale: float, cap: float | None
) -> torch.Tensor:
    repeats = query.shape[1] // keys.shape[1]
    # CUDA's memory-efficient kernel, the one that takes a mask, needs as many key heads as query heads.
    if repeats > 1 and (cap is not None or query.is_cuda):
        keys, values, repeats = keys.repeat_interleave(repeats, 1), values.repeat_interleave(repeats, 1), 1
    if cap is None:
        return scaled_dot_product_attention(query, keys, values, mask, scale=scale, enable_gqa=repeats > 1)
    scores = torch.tanh(query @ keys.mT * (scale / cap)) * cap + mask
    return scores.softmax(-1, dtype=torch.float32).to(values.dtype) @ values
