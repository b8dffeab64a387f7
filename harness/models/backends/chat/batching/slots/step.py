"""Attention over the slots, in at most two calls a layer: one for replies, and one for all the prompts."""

from itertools import accumulate

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from harness.models.backends.chat.batching.transfer import uploaded

_TILE_COST = 10  # copying a row's keys for a tile takes about as long as attending with this many more queries


class SlotStep:
    """Row i adds `counts[i]` tokens after its `starts[i]` cached ones. `windows` has each layer's sliding window.

    A row that adds several tokens is prefilling a prompt. Those tokens are cut into tiles of one length, which
    make up a batch with little padding however much the prompts differ.
    """

    def __init__(
        self, starts: list[int], counts: list[int], layers: list[torch.Tensor], windows: list[int | None]
    ) -> None:
        self._layers, self._windows = layers, windows
        ends = [start + count for start, count in zip(starts, counts, strict=True)]
        offsets = [0, *accumulate(counts)]
        prefilling = [row for row, count in enumerate(counts) if count > 1]
        self._longest = max(ends)
        self._longest_prompt = max((ends[row] for row in prefilling), default=0)
        self._has_replies = len(prefilling) < len(counts)
        arrays = {
            "positions": np.array([at for span in zip(starts, ends, strict=True) for at in range(*span)]),
            "rows": np.repeat(np.arange(len(ends)), counts),
            "last_tokens": np.array(offsets[1:]) - 1,
        }
        if prefilling:
            arrays |= _tiles(prefilling, offsets)
        devices = {layer.device for layer in layers}
        self._indexes = {device: {name: uploaded(each, device) for name, each in arrays.items()} for device in devices}
        self._masks: dict[object, torch.Tensor] = {}

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        cache, window, index = self._layers[layer], self._windows[layer], self._indexes[query.device]
        cache[0][index["rows"], :, index["positions"]] = key
        cache[1][index["rows"], :, index["positions"]] = value

        output = query.new_empty(query.shape)
        if self._has_replies:
            last, batch = index["last_tokens"], len(index["last_tokens"])
            # The query heads that share a key head stand in for query positions, so keys are never repeated.
            grouped = query[last].view(batch, key.shape[1], -1, query.shape[2])
            keys, values = cache[:, :batch, :, : self._longest]
            mask = self._mask("last_tokens", self._longest, window, query)
            output[last] = _attention(grouped, keys, values, mask, scale, cap).reshape(batch, *query.shape[1:])
        if self._longest_prompt:
            tiled = query[index["tile_tokens"]].transpose(1, 2)
            keys, values = (each[:, :, : self._longest_prompt].index_select(0, index["tile_rows"]) for each in cache)
            mask = self._mask("tile_tokens", self._longest_prompt, window, query)
            attended = _attention(tiled, keys, values, mask, scale, cap).transpose(1, 2).flatten(0, 1)
            output[index["prompt_tokens"]] = attended[index["unpadded"]]
        return output

    def _mask(self, tokens: str, length: int, window: int | None, like: torch.Tensor) -> torch.Tensor:
        """An additive mask over `length` keys, for the queries that the index named `tokens` picks."""
        name, index = (tokens, window, like.device), self._indexes[like.device]
        if name not in self._masks:
            queries = index["positions"][index[tokens]]
            distance = queries.view(len(queries), 1, -1, 1) - torch.arange(length, device=like.device)
            hidden = distance < 0 if window is None else (distance < 0) | (distance >= window)
            self._masks[name] = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self._masks[name]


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
