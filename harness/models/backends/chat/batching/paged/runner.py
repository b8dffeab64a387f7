"""The packed runner for GPUs: a paged cache and a ragged attention kernel."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.models.backends.chat.batching.packed import PackedRunner
from harness.models.backends.chat.batching.paged.pool import NOWHERE, PLACE_BITS, Pool
from harness.models.backends.chat.batching.paged.step import Integers, PagedStep
from harness.models.backends.chat.batching.sequence import Sequence

_FIRST_CACHE_BYTES = 256 << 20
_GROWTH = 4


@dataclass
class _Held:
    """A sequence's places in the cache. It has taken the first `taken`, and the first `remembered` can be shared."""

    places: Integers
    taken: int
    remembered: int


class PagedRunner(PackedRunner):
    def __init__(self, model: Any, cache_bytes: int) -> None:
        super().__init__(model, cache_bytes)
        self.capacity = min(self.capacity, (1 << PLACE_BITS) - 1, *_positions_that_fit(self._sample_keys))

    def cached_length(self, sequence: Sequence) -> int:
        return len(self._pool.lookup(sequence.keys))

    def admit(self, sequence: Sequence) -> bool:
        # The last position is always computed, because its logits are needed.
        cached = self._pool.lookup(sequence.keys[:-1])
        wanted = sequence.longest - len(cached)
        if self._pool.in_use + self._pool.count_idle(cached) + self._promised + wanted > self.capacity:
            return False
        self._pool.hold(cached)
        self._promised += wanted
        self._held[sequence] = _Held(np.array(cached + [NOWHERE] * wanted, np.int32), len(cached), len(cached))
        sequence.computed = len(cached)
        self.running.append(sequence)
        return True

    def _step(self, counts: list[int]) -> PagedStep:
        self._make_room(sum(counts))
        chunks = zip(self.running, counts, strict=True)
        places = [self._places(sequence, sequence.computed + count) for sequence, count in chunks]
        return PagedStep(places, counts, self._layers, self._windows)

    def remember(self, sequence: Sequence) -> None:
        held = self._held[sequence]
        new = slice(held.remembered, sequence.computed)
        before = int(held.places[held.remembered - 1]) if held.remembered else NOWHERE
        held.places[new] = self._pool.remember(sequence.keys[new], held.places[new].tolist(), before)
        held.remembered = sequence.computed

    def remove(self, sequence: Sequence) -> None:
        held = self._held.pop(sequence)
        self._pool.release(held.places[: held.taken].tolist())
        self._promised -= len(held.places) - held.taken
        self.running.remove(sequence)

    def reset(self) -> None:
        self.running = []
        self._held: dict[Sequence, _Held] = {}
        self._promised = 0  # places that running sequences may still take, before they reach their caps
        self._pool = Pool()
        self._layers = [_allocated(key, 0) for key in self._sample_keys]

    def _places(self, sequence: Sequence, length: int) -> Integers:
        held = self._held[sequence]
        for position in range(held.taken, length):
            held.places[position] = self._pool.take()
        self._promised -= length - held.taken
        held.taken = length
        return held.places[:length]

    def _make_room(self, positions: int) -> None:
        """Up to its capacity, the cache grows instead of forgetting."""
        pool = self._pool
        if positions <= pool.free or pool.size == self.capacity:
            return
        size = pool.size * _GROWTH or max(1, _FIRST_CACHE_BYTES // self._bytes_per_position)
        size = min(self.capacity, max(size, pool.size + positions))
        # One layer at a time, each handed back to the driver, so that the peak is one layer above the new size.
        for index, key in enumerate(self._sample_keys):
            grown = _allocated(key, size)
            grown[:, : pool.size + 1] = self._layers[index]
            self._layers[index] = grown
            if pool.size:
                torch.cuda.empty_cache()
        pool.grow_to(size)


def _allocated(key: torch.Tensor, places: int) -> torch.Tensor:
    """One layer's cache, keys before values. It has one extra place, since the pool counts from 1."""
    return key.new_empty(2, places + 1, *key.shape)


def _positions_that_fit(sample_keys: list[torch.Tensor]) -> list[int]:
    """How many positions fit in nine tenths of each GPU's free memory.

    The GPUs can differ, since layers may be spread unevenly and a GPU may have other users.
    """
    needs: Counter[torch.device] = Counter()
    for key in sample_keys:
        needs[key.device] += 2 * key.nbytes
    torch.cuda.empty_cache()
    return [int(0.9 * torch.cuda.mem_get_info(gpu)[0] / need) for gpu, need in needs.items() if gpu.type == "cuda"]
