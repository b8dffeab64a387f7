"""What the runners that compute a whole batch in one forward pass have in common."""

from abc import abstractmethod
from itertools import accumulate
from typing import Any

import torch

from harness.models.backends.chat.batching.attention import PackedStep, Unsupported
from harness.models.backends.chat.batching.base import Runner
from harness.models.backends.chat.batching.transfer import uploaded


class PackedRunner(Runner):
    """The running and the remembered sequences may hold `capacity` positions together.

    Each layer's cache takes its dtype, device and (heads, head size) from that layer's key in `_sample_keys`.
    """

    def __init__(self, model: Any, cache_bytes: int) -> None:
        self._windows = _sliding_windows(model.config.get_text_config())
        probe = _KeyProbe()
        model(torch.zeros(1, 1, dtype=torch.long, device=model.device), use_cache=False, packed_step=probe)
        if sorted(probe.keys) != list(range(len(self._windows))):
            raise Unsupported("not every layer is an attention layer")
        self._sample_keys = [probe.keys[layer] for layer in range(len(self._windows))]
        self._bytes_per_position = sum(2 * key.nbytes for key in self._sample_keys)
        self.capacity = cache_bytes // self._bytes_per_position
        super().__init__(model)

    @abstractmethod
    def _step(self, counts: list[int]) -> PackedStep:
        """Make room in the cache for the new positions, and lay out their attention."""

    def forward(self, counts: list[int]) -> torch.Tensor:
        step = self._step(counts)
        last_tokens = uploaded([end - 1 for end in accumulate(counts)], self._sample_keys[-1].device)
        inputs = {"position_ids": uploaded(self._positions(counts), self._model.device), **self._content(counts)}
        output = self._model(**inputs, logits_to_keep=last_tokens, use_cache=False, packed_step=step)
        logits: torch.Tensor = output.logits[0]
        # A model that ignores `logits_to_keep` gives the logits of every token.
        return logits if len(logits) == len(last_tokens) else logits[last_tokens.to(logits.device)]

    def _positions(self, counts: list[int]) -> list[list[int]] | torch.Tensor:
        """A plain count for each position or, if any prompt has them, its time, height and width."""
        chunks = zip(self.running, counts, strict=True)
        if all(sequence.positions is None for sequence in self.running):
            return [[at for sequence, count in chunks for at in range(sequence.computed, sequence.computed + count)]]
        return torch.cat([sequence.next_positions(count) for sequence, count in chunks], 1)[:, None].float()


class _KeyProbe:
    """Stands in for a step once, to learn what each layer caches and where."""

    def __init__(self) -> None:
        self.keys: dict[int, torch.Tensor] = {}

    def attend(self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any) -> torch.Tensor:
        if key.shape != value.shape or layer in self.keys:
            raise Unsupported("keys and values differ in shape, or a layer attends twice")
        self.keys[layer] = key[0]
        return torch.zeros_like(query)


def _sliding_windows(config: Any) -> list[int | None]:
    window = getattr(config, "sliding_window", None)
    default = "sliding_attention" if window else "full_attention"
    kinds = getattr(config, "layer_types", None) or [default] * config.num_hidden_layers
    if other := set(kinds) - {"full_attention", "sliding_attention"}:
        raise Unsupported(f"it has {min(other)} layers")
    rope = str(getattr(config, "rope_parameters", None))
    if "'dynamic'" in rope or "'longrope'" in rope:
        raise Unsupported("its position encoding depends on the longest sequence in the batch")
    return [window if kind == "sliding_attention" else None for kind in kinds]
