"""Attention for a step that packs the new tokens of every running sequence into one row.

It is plugged in through transformers' attention interface, so the rest of each architecture runs unchanged.
"""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from harness.models.backends.batching.slots import LayerShape, Slots

IMPLEMENTATION = "harness_packed"


class Unsupported(Exception):
    """The architecture needs something that packed attention does not do."""


@dataclass
class PackedStep:
    """Row i adds `counts[i]` tokens after its `starts[i]` cached ones. `windows` has each layer's sliding window."""

    slots: Slots
    starts: list[int]
    counts: list[int]
    windows: list[int | None]
    _tensors: dict[object, torch.Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ends = [start + count for start, count in zip(self.starts, self.counts, strict=True)]
        self.offsets = [0, *accumulate(self.counts)]
        self.longest = max(self.ends)
        self.chunked_rows = [row for row, count in enumerate(self.counts) if count > 1]
        self.positions = torch.tensor([p for span in zip(self.starts, self.ends, strict=True) for p in range(*span)])
        self.rows = torch.tensor([row for row, count in enumerate(self.counts) for _ in range(count)])
        self.last_tokens = torch.tensor(self.offsets[1:]) - 1

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        """Inputs are (heads, tokens, head size); the result is (tokens, heads, head size)."""
        cache, window, device = self.slots.layers[layer], self.windows[layer], query.device
        rows, positions = self._on("rows", device), self._on("positions", device)
        cache[0][rows, :, positions] = key.transpose(0, 1)
        cache[1][rows, :, positions] = value.transpose(0, 1)

        heads, tokens, size = query.shape
        output = query.new_empty(tokens, heads, size)
        if len(self.chunked_rows) < len(self.counts):
            last = self._on("last_tokens", device)
            batch = len(self.counts)
            # The query heads that share a key head stand in for query positions, so keys are never repeated.
            grouped = query.transpose(0, 1)[last].view(batch, key.shape[0], -1, size)
            keys, values = cache[:, :batch, :, : self.longest]
            mask = self._mask(None, window, query)
            output[last] = _attention(grouped, keys, values, mask, scale, cap).reshape(batch, heads, size)
        for row in self.chunked_rows:
            span = slice(self.offsets[row], self.offsets[row + 1])
            keys, values = cache[:, row : row + 1, :, : self.ends[row]]
            mask = self._mask(row, window, query)
            output[span] = _attention(query[None, :, span], keys, values, mask, scale, cap)[0].transpose(0, 1)
        return output

    def _on(self, name: str, device: torch.device) -> torch.Tensor:
        if (name, device) not in self._tensors:
            self._tensors[name, device] = getattr(self, name).to(device)
        return self._tensors[name, device]

    def _mask(self, row: int | None, window: int | None, like: torch.Tensor) -> torch.Tensor:
        """An additive mask for one row's chunk or, with no row, for the last token of every row."""
        name = (row, window, like.device)
        if name not in self._tensors:
            if row is None:
                queries, length = (torch.tensor(self.ends, device=like.device) - 1).view(-1, 1, 1, 1), self.longest
            else:
                length = self.ends[row]
                queries = torch.arange(self.starts[row], length, device=like.device).view(1, 1, -1, 1)
            distance = queries - torch.arange(length, device=like.device)
            hidden = distance < 0 if window is None else (distance < 0) | (distance >= window)
            self._tensors[name] = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self._tensors[name]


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


@dataclass
class ShapeProbe:
    """Stands in for a step once, to learn what each layer caches and where."""

    shapes: dict[int, LayerShape] = field(default_factory=dict)

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        if key.shape != value.shape or layer in self.shapes:
            raise Unsupported("keys and values differ in shape, or a layer attends twice")
        self.shapes[layer] = LayerShape(key.shape[0], key.shape[2], key.dtype, key.device)
        return torch.zeros_like(query.transpose(0, 1))


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    packed_step: PackedStep | ShapeProbe | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    if packed_step is None or attention_mask is not None or others.get("s_aux") is not None:
        raise Unsupported("the model uses its own masks or attention sinks, or does not pass arguments on")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    return packed_step.attend(module.layer_idx, query[0], key[0], value[0], scale, softcap)[None], None


AttentionInterface.register(IMPLEMENTATION, _packed_attention)
