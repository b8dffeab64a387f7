"""Attention for a step that packs the new tokens of every running sequence into one row.

It is plugged in through transformers' attention interface, so the rest of each architecture runs unchanged.
"""

from typing import Any, Protocol

import torch
from transformers import AttentionInterface

IMPLEMENTATION = "harness_packed"


class Unsupported(Exception):
    """The architecture needs something that packed attention does not do."""


class PackedStep(Protocol):
    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, cap: float | None
    ) -> torch.Tensor:
        """Cache the new keys and values, and attend over each sequence's own.

        The inputs and the result have the shape (tokens, heads, head size).
        """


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
    query, key, value = (each[0].transpose(0, 1) for each in (query, key, value))
    return packed_step.attend(module.layer_idx, query, key, value, scale, softcap)[None], None


AttentionInterface.register(IMPLEMENTATION, _packed_attention)
