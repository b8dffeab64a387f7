"""The packed runner for GPUs: a paged cache, a ragged attention kernel, and CUDA graphs."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.models.backends.batching.attention import LayerShape
from harness.models.backends.batching.inputs import content_of, positions_of
from harness.models.backends.batching.packed import PackedRunner
from harness.models.backends.batching.paged.graphs import Graphs, Inputs
from harness.models.backends.batching.paged.pool import PLACE_BITS, SCRATCH, Pool
from harness.models.backends.batching.paged.step import Integers, PagedStep, StepShape, described
from harness.models.backends.batching.sequence import Sequence
from harness.models.backends.batching.transfer import uploaded

# The cache grows in a few large leaps, since the graphs must be recorded again after each.
_FIRST_CACHE_BYTES = 256 << 20
_GROWTH = 8
_FIRST_ARRAY_LENGTH = 1 << 20
_MOST_GRAPHED_TOKENS = 2048  # a longer step keeps the GPU busy without a graph
_FEWEST_GRAPHED_ROWS = 256


@dataclass
class _Held:
    """A sequence has taken the first `taken` of `places`, and the pool knows the first `remembered` by name."""

    places: Integers
    taken: int
    remembered: int


class PagedRunner(PackedRunner):
    def __init__(self, model: Any, cache_bytes: int) -> None:
        super().__init__(model, cache_bytes)
        self.capacity = min(self.capacity, (1 << PLACE_BITS) - 1, *_positions_that_fit(self._shapes))
        self._devices = {shape.device for shape in self._shapes}
        is_on_one_gpu = self._devices == {model.device} and model.device.type == "cuda"
        self._graphs = Graphs(model.device) if is_on_one_gpu else None
        self.reset()

    @property
    def positions_held(self) -> int:
        return self._pool.size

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
        self._held[sequence] = _Held(np.array(cached + [SCRATCH] * wanted, np.int32), len(cached), len(cached))
        sequence.computed = len(cached)
        self.running.append(sequence)
        return True

    def forward(self, counts: list[int]) -> torch.Tensor:
        self._make_room(sum(counts))
        chunks = list(zip(self.running, counts, strict=True))
        places = [self._places(sequence, sequence.computed + count) for sequence, count in chunks]
        shape = StepShape(sum(counts), len(counts), max(counts) > 1)
        graphs = self._graphs
        if graphs and graphs.is_possible and shape.tokens <= _MOST_GRAPHED_TOKENS:
            shape = _rounded_up(shape)
        else:
            graphs = None
        self._upload(described(shape, places, counts))
        inputs = content_of(self._model, chunks, shape.tokens)
        inputs["position_ids"] = positions_of(chunks, self._model.device, shape.tokens)

        def logits(inputs: Inputs) -> torch.Tensor:
            step = PagedStep(shape, self._arrays, self._layers, self._windows)
            return self._logits(step, step.last_tokens, **inputs)

        return (graphs.run(shape, logits, inputs) if graphs else logits(inputs))[: len(counts)]

    def remember(self, sequence: Sequence) -> None:
        held = self._held[sequence]
        new = slice(held.remembered, sequence.computed)
        before = int(held.places[held.remembered - 1]) if held.remembered else SCRATCH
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
        self._layers = [_allocated(shape, 0) for shape in self._shapes]
        self._arrays: dict[torch.device, torch.Tensor] = {}
        self._forget_graphs()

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
        size = pool.size * _GROWTH or max(1, _FIRST_CACHE_BYTES // sum(s.bytes_per_position for s in self._shapes))
        size = min(self.capacity, max(size, pool.size + positions))
        self._forget_graphs()
        # One layer at a time, each handed back to the driver, so that the peak is one layer above the new size.
        for index, shape in enumerate(self._shapes):
            grown = _allocated(shape, size)
            grown[:, : pool.size + 1] = self._layers[index]
            self._layers[index] = grown
            if pool.size:
                torch.cuda.empty_cache()
        pool.grow_to(size)

    def _upload(self, array: Integers) -> None:
        """Into memory that stays where it is, since the graphs read it there."""
        for device in self._devices:
            if len(array) > len(self._arrays.get(device, ())):
                length = max(_FIRST_ARRAY_LENGTH, _GROWTH * len(array))
                self._arrays[device] = torch.empty(length, dtype=torch.int32, device=device)
                self._forget_graphs()
            self._arrays[device][: len(array)] = uploaded(array, device)

    def _forget_graphs(self) -> None:
        if self._graphs:
            self._graphs.forget()


def _allocated(shape: LayerShape, places: int) -> torch.Tensor:
    """Keys before values, with one more place for the padding."""
    return torch.empty(2, places + 1, shape.heads, shape.head_size, dtype=shape.dtype, device=shape.device)


def _positions_that_fit(shapes: list[LayerShape]) -> list[int]:
    """For each GPU, in nine tenths of its free memory. Layers may be spread unevenly, or a GPU may have other users."""
    needs: Counter[torch.device] = Counter()
    for shape in shapes:
        needs[shape.device] += shape.bytes_per_position
    torch.cuda.empty_cache()
    return [int(0.9 * torch.cuda.mem_get_info(gpu)[0] / need) for gpu, need in needs.items() if gpu.type == "cuda"]


def _rounded_up(shape: StepShape) -> StepShape:
    """One of a few dozen shapes, with at most a quarter more tokens once there are 64."""
    unit = max(16, 1 << max(0, (shape.tokens - 1).bit_length() - 3))
    tokens = -(-shape.tokens // unit) * unit
    rows = min(tokens, max(_FEWEST_GRAPHED_ROWS, 1 << (shape.rows - 1).bit_length()))
    return StepShape(tokens, rows, shape.has_prompts)
