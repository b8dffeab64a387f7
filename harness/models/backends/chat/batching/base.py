"""What every runner does: it holds the running sequences and their cache, and computes one step of them."""

from abc import ABC, abstractmethod
from typing import Any

import torch

from harness.models.backends.chat.batching.sequence import ADAPTED, Sequence
from harness.models.backends.chat.batching.transfer import uploaded


class Runner(ABC):
    running: list[Sequence]

    def __init__(self, model: Any) -> None:
        self._model = model
        self.reset()

    @abstractmethod
    def reset(self) -> None:
        """Start afresh, with no sequence and no cache."""

    @abstractmethod
    def admit(self, sequence: Sequence) -> bool:
        """Add a sequence to the batch, if there is room for its prompt and longest reply."""

    @abstractmethod
    def forward(self, counts: list[int]) -> torch.Tensor:
        """Compute `counts[i]` more positions of `running[i]`, and return the logits after the last of each."""

    @abstractmethod
    def remove(self, sequence: Sequence) -> None: ...

    def remember(self, sequence: Sequence) -> None:
        """Offer what a running sequence has computed to later ones. By default nothing is kept."""
        return

    def cached_length(self, sequence: Sequence) -> int:
        return 0

    def _content(self, counts: list[int]) -> dict[str, Any]:
        """The step's positions end to end in one row: as token ids, or as embeddings if any is not a token."""
        model, chunks = self._model, list(zip(self.running, counts, strict=True))
        keys = [key for each, count in chunks for key in each.keys[each.computed : each.computed + count]]
        owners = [sequence for sequence, count in chunks for _ in range(count)]
        token_ids = uploaded([[max(key, 0) % ADAPTED for key in keys]], model.device)
        inputs: dict[str, Any] = {}
        if getattr(model, "adapter_gate", None):
            inputs["adapted"] = uploaded([[bool(owner.adapter) for owner in owners]], model.device)
        if min(keys) >= 0:
            return inputs | {"input_ids": token_ids}
        spliced = {at: owners[at].rows[key] for at, key in enumerate(keys) if key < 0}

        def overwritten(row: torch.Tensor, field: str) -> torch.Tensor:
            """`row`, with what each segment holds in `field` at that segment's positions."""
            found = {at: (getattr(segment, field), index) for at, (segment, index) in spliced.items()}
            if given := {at: values[index] for at, (values, index) in found.items() if values is not None}:
                values = uploaded(torch.stack(list(given.values())), row.device)
                row[0, uploaded(list(given), row.device)] = values.to(row)
            return row

        segments = {segment for segment, _ in spliced.values()}
        embeddings = inputs["inputs_embeds"] = overwritten(model.get_input_embeddings()(token_ids), "embeddings")
        if any(segment.per_layer is not None for segment in segments):
            inputs["per_layer_inputs"] = overwritten(model.per_layer_inputs(token_ids), "per_layer")
        if deep := [segment.deep for segment in segments if segment.deep is not None]:
            # The model adds these where its mask is set. A real mask would make the host wait for the GPU to count
            # its entries, so an index picks the whole row instead, and text gets zeros.
            added = overwritten(embeddings.new_zeros(1, len(keys), *deep[0].shape[1:]), "deep")
            inputs |= {"visual_pos_masks": token_ids.new_zeros(1), "deepstack_visual_embeds": added.movedim(2, 0)}
        return inputs
