"""The packed runner for CPUs, and for a GPU on which Triton does not work.

Sequence i lies in row i of one tensor per layer, so attention reads the cache where it is. On a CPU, a paged
layout would need a gather at every step, which triples the memory traffic that bounds decoding.
"""

import torch

from harness.models.backends.chat.batching.packed import PackedRunner
from harness.models.backends.chat.batching.sequence import Sequence
from harness.models.backends.chat.batching.slots.prefix_cache import PrefixCache, Span
from harness.models.backends.chat.batching.slots.step import SlotStep
from harness.models.backends.heap import release_freed_memory

_ROW_STEP = 4
_WIDTH_STEP = 64


class SlotRunner(PackedRunner):
    """Running sequences lie in the rows of `_layers`, and finished ones are copied to the prefix cache."""

    def reset(self) -> None:
        self.running = []
        self._rows = self._width = 0
        self._layers = [_allocated(key, 0, 0) for key in self._sample_keys]
        self._prefixes = PrefixCache()

    def cached_length(self, sequence: Sequence) -> int:
        return self._prefixes.length_of(sequence.keys)

    def admit(self, sequence: Sequence) -> bool:
        row = len(self.running)
        width = _padded_width(max(other.longest for other in (*self.running, sequence)))
        if (row + 1) * width > self.capacity:
            return False
        # The last position is always computed, because its logits are needed.
        spans = self._prefixes.lookup(sequence.keys[:-1])
        self._reserve(row + 1, len(sequence.keys))
        sequence.computed = 0
        for span in spans:
            self._write(row, sequence.computed, span)
            sequence.computed += span[0].shape[2]
        self.running.append(sequence)
        return True

    def _step(self, counts: list[int]) -> SlotStep:
        starts = [sequence.computed for sequence in self.running]
        self._reserve(len(counts), max(start + count for start, count in zip(starts, counts, strict=True)))
        return SlotStep(starts, counts, self._layers, self._windows)

    def remember(self, sequence: Sequence) -> None:
        room = self.capacity - self._rows * self._width
        keys = sequence.keys[: sequence.computed]
        if len(keys) <= room:
            self._prefixes.insert(keys, self._view(self.running.index(sequence), len(keys)))
            self._prefixes.shrink_to(room)

    def remove(self, sequence: Sequence) -> None:
        row = self.running.index(sequence)
        last = self.running.pop()
        if last is not sequence:
            self.running[row] = last
            self._write(row, 0, self._view(len(self.running), last.computed))
        # A prompt's NaN shows only at its end. Left in the row, it would fail the next sequence, of any adapter.
        if last.computed <= last.prompt_length:
            for part in self._view(len(self.running), last.computed):
                part.zero_()

    def _view(self, row: int, length: int) -> Span:
        return [layer[:, row, :, :length] for layer in self._layers]

    def _write(self, row: int, start: int, span: Span) -> None:
        for layer, part in zip(self._layers, span, strict=True):
            layer[:, row, :, start : start + part.shape[2]] = part

    def _reserve(self, rows: int, length: int) -> None:
        """Grow the rows as sequences do, since most replies end far below their cap."""
        if rows <= self._rows and length <= self._width:
            return
        width = _padded_width(max([length, *(len(sequence.keys) for sequence in self.running)]))
        # Spare room saves copies later, but only while it is within the bound.
        roomy = max(self._rows, rows + rows // 4 + -rows % _ROW_STEP), max(self._width, width)
        rows, width = roomy if roomy[0] * roomy[1] <= self.capacity else (rows, width)
        self._prefixes.shrink_to(self.capacity - rows * width)
        kept_rows, kept_width = min(rows, self._rows), min(width, self._width)
        # One layer at a time, so that the peak is one layer above the larger of the two sizes.
        for index, key in enumerate(self._sample_keys):
            resized = _allocated(key, rows, width)
            resized[:, :kept_rows, :, :kept_width] = self._layers[index][:, :kept_rows, :, :kept_width]
            self._layers[index] = resized
        self._rows, self._width = rows, width
        release_freed_memory()


def _padded_width(positions: int) -> int:
    return -(-positions // _WIDTH_STEP) * _WIDTH_STEP


def _allocated(key: torch.Tensor, rows: int, width: int) -> torch.Tensor:
    """One layer's cache, keys before values.

    It starts as zeros: a masked position still enters the sums, so a NaN there would spoil its row.
    """
    heads, head_size = key.shape
    return key.new_zeros(2, rows, heads, width, head_size)
