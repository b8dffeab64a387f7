"""Attention for a step that packs the new tokens of every running sequence into one row.

It is plugged in through transformers' attention interface, so the rest of each architecture runs unchanged.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from transformers import AttentionInterface

IMPLEMENTATION = "harness_packed"


class Unsupported(Exception):
    """The architecture needs something that packed attention does not do."""


@dataclass(frozen=True)
class LayerShape:
    """What one layer caches for each position, and where."""

    heads: int
    head_size: int
    dtype: torch.dtype
    device: torch.device

    @property
    def bytes_per_position(self) -> int:
        return 2 * self.heads * self.head_size * self.dtype.itemsize


class PackedStep(Protocol):
    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        """Cache the new keys and values, and attend over each sequence's own.

        The inputs have the shape (heads, tokens, head size), and the result (tokens, heads, head size).
        """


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
    packed_step: PackedStep | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    if packed_step is None or attention_mask is not None or others.get("s_aux") is not None:
        raise Unsupported("the model uses its own masks or attention sinks, or does not pass arguments on")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    return packed_step.attend(module.layer_idx, query[0], key[0], value[0], scale, softcap)[None], None


AttentionInterface.register(IMPLEMENTATION, _packed_attention)
