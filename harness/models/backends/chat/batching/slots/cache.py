"""Keys and values of the running batch.

Sequence i lies in row i of one tensor per layer, so attention reads the cache where it is. On a CPU, a paged
layout would need a gather at every step, which triples the memory traffic that bounds decoding.
"""

import torch

from harness.models.backends.chat.batching.attention import LayerShape
from harness.models.backends.chat.batching.slots.prefix_cache import Span
from harness.models.backends.heap import release_freed_memory

_WIDTH_STEP = 64


def padded_width(positions: int) -> int:
    return -(-positions // _WIDTH_STEP) * _WIDTH_STEP


class Slots:
    """`layers[n]` has the shape (2, rows, heads, width, head size), keys before values."""

    def __init__(self, shapes: list[LayerShape]) -> None:
        self._shapes = shapes
        self.release()

    @property
    def positions(self) -> int:
        return self.rows * self.width

    def release(self) -> None:
        self.rows = self.width = 0
        self.layers = [self._allocate(shape, 0, 0) for shape in self._shapes]

    def resize(self, rows: int, width: int) -> None:
        kept_rows, kept_width = min(rows, self.rows), min(width, self.width)
        # One layer at a time, so that the peak is one layer above the larger of the two sizes.
        for index, shape in enumerate(self._shapes):
            resized = self._allocate(shape, rows, width)
            resized[:, :kept_rows, :, :kept_width] = self.layers[index][:, :kept_rows, :, :kept_width]
            self.layers[index] = resized
        self.rows, self.width = rows, width
        release_freed_memory()

    def read(self, row: int, start: int, end: int) -> Span:
        return [layer[:, row, :, start:end].clone() for layer in self.layers]

    def write(self, row: int, start: int, span: Span) -> None:
        for layer, part in zip(self.layers, span, strict=True):
            layer[:, row, :, start : start + part.shape[2]] = part

    def move(self, source: int, destination: int, length: int) -> None:
        for layer in self.layers:
            layer[:, destination, :, :length] = layer[:, source, :, :length]

    @staticmethod
    def _allocate(shape: LayerShape, rows: int, width: int) -> torch.Tensor:
        # Zeros: a masked position still enters the sums, and a NaN left in memory would spoil its row.
        return torch.zeros(2, rows, shape.heads, width, shape.head_size, dtype=shape.dtype, device=shape.device)
