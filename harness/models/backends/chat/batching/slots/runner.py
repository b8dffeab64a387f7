"""The packed runner for CPUs, and for a GPU on which Triton does not work."""

from typing import Any

import torch

from harness.models.backends.chat.batching.packed import PackedRunner
from harness.models.backends.chat.batching.sequence import Sequence
from harness.models.backends.chat.batching.slots.cache import Slots, padded_width
from harness.models.backends.chat.batching.slots.prefix_cache import PrefixCache
from harness.models.backends.chat.batching.slots.step import SlotStep

_ROW_STEP = 4


class SlotRunner(PackedRunner):
    """Running sequences lie in the slots, and finished ones are copied to the prefix cache."""

    def __init__(self, model: Any, cache_bytes: int) -> None:
        super().__init__(model, cache_bytes)
        self._slots = Slots(self._shapes)
        self._prefixes = PrefixCache()

    def cached_length(self, sequence: Sequence) -> int:
        return self._prefixes.length_of(sequence.keys)

    def admit(self, sequence: Sequence) -> bool:
        row = len(self.running)
        width = padded_width(max(other.longest for other in (*self.running, sequence)))
        if (row + 1) * width > self.capacity:
            return False
        # The last position is always computed, because its logits are needed.
        spans = self._prefixes.lookup(sequence.keys[:-1])
        self._reserve(row + 1, len(sequence.keys))
        sequence.computed = 0
        for span in spans:
            self._slots.write(row, sequence.computed, span)
            sequence.computed += span[0].shape[2]
        self.running.append(sequence)
        return True

    def forward(self, counts: list[int]) -> torch.Tensor:
        step = SlotStep(self._slots, [sequence.computed for sequence in self.running], counts, self._windows)
        self._reserve(len(counts), step.longest)
        return self._logits(step, counts, step.index("last_tokens", self._shapes[-1].device))

    def remember(self, sequence: Sequence) -> None:
        room = self.capacity - self._slots.positions
        keys = sequence.keys[: sequence.computed]
        if len(keys) <= room:
            row = self.running.index(sequence)
            self._prefixes.insert(keys, lambda start, end: self._slots.read(row, start, end))
            self._prefixes.shrink_to(room)

    def remove(self, sequence: Sequence) -> None:
        row = self.running.index(sequence)
        last = self.running.pop()
        if last is not sequence:
            self.running[row] = last
            self._slots.move(len(self.running), row, last.computed)

    def reset(self) -> None:
        self.running = []
        self._slots.release()
        self._prefixes = PrefixCache()

    def _reserve(self, rows: int, length: int) -> None:
        """Grow the slots as sequences do, since most replies end far below their cap."""
        slots = self._slots
        if rows <= slots.rows and length <= slots.width:
            return
        width = padded_width(max([length, *(len(sequence.keys) for sequence in self.running)]))
        # Spare room saves copies later, but only while it is within the bound.
        roomy = max(slots.rows, rows + rows // 4 + -rows % _ROW_STEP), max(slots.width, width)
        rows, width = roomy if roomy[0] * roomy[1] <= self.capacity else (rows, width)
        self._prefixes.shrink_to(self.capacity - rows * width)
        slots.resize(rows, width)
