"""The arguments of a forward pass over the next positions of some sequences, laid end to end in one row."""

from typing import Any

import torch

from harness.models.backends.chat.batching.sequence import ADAPTED, Sequence
from harness.models.backends.chat.batching.transfer import uploaded

Chunk = tuple[Sequence, int]
"""A sequence, and how many of its positions the step computes."""


def content_of(model: Any, chunks: list[Chunk]) -> dict[str, Any]:
    """Token ids, or embeddings if any position is not a token."""
    keys = [key for sequence, count in chunks for key in sequence.keys[sequence.computed : sequence.computed + count]]
    token_ids = uploaded([[max(key, 0) % ADAPTED for key in keys]], model.device)
    inputs: dict[str, Any] = {}
    if getattr(model, "adapter_gate", None):
        adapted = [sequence.is_adapted for sequence, count in chunks for _ in range(count)]
        inputs["adapted"] = uploaded([adapted], model.device)
    if min(keys) >= 0:
        return inputs | {"input_ids": token_ids}
    owners = [sequence for sequence, count in chunks for _ in range(count)]

    def overwritten(row: torch.Tensor, field: str) -> torch.Tensor:
        """`row`, with what each sequence holds in `field` for its positions that are not tokens."""
        found = {at: getattr(owners[at], field).get(key) for at, key in enumerate(keys) if key < 0}
        if given := {at: value for at, value in found.items() if value is not None}:
            values = uploaded(torch.stack(list(given.values())), row.device)
            row[0, uploaded(list(given), row.device)] = values.to(row)
        return row

    embeddings = inputs["inputs_embeds"] = overwritten(model.get_input_embeddings()(token_ids), "embeddings")
    if any(sequence.per_layer for sequence, _ in chunks):
        inputs["per_layer_inputs"] = overwritten(model.per_layer_inputs(token_ids), "per_layer")
    if (deep := next((row for sequence, _ in chunks for row in sequence.deep.values()), None)) is not None:
        # The model adds these where its mask is set. A real mask would make the host wait for the GPU to count
        # its entries, so an index picks the whole row instead, and text gets zeros.
        added = overwritten(embeddings.new_zeros(1, len(keys), *deep.shape), "deep")
        inputs |= {"visual_pos_masks": token_ids.new_zeros(1), "deepstack_visual_embeds": added.movedim(2, 0)}
    return inputs


def positions_of(chunks: list[Chunk], device: torch.device) -> torch.Tensor:
    """A plain count for each position or, if any prompt has them, its time, height and width."""
    if all(sequence.positions is None for sequence, _ in chunks):
        counted = [at for sequence, count in chunks for at in range(sequence.computed, sequence.computed + count)]
        return uploaded([counted], device)
    positions = torch.cat([sequence.next_positions(count) for sequence, count in chunks], 1)[:, None].float()
    return uploaded(positions, device)
