"""Several LoRAs on one loaded model, in a batch in which each sequence has its own, or none."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch

from harness.models.backends.chat.batching.sequence import Sequence
from harness.models.backends.chat.batching.transfer import uploaded


class Factors(NamedTuple):
    """One layer's update is `inputs @ down @ up`. The adapter's scaling is part of `up`."""

    down: torch.Tensor
    up: torch.Tensor


Lora = Mapping[str, Factors]
"""By the name of each layer that it changes."""


class LoraBank:
    """The model's devices hold `slots` adapters at a time, and the others wait in main memory.

    `loras` has each adapter by the number that its sequences carry. The number 0 stands for none.
    """

    def __init__(self, model: Any, loras: dict[int, Lora], slots: int) -> None:
        self._model, self._loras, self._slots = model, loras, slots
        self._slot_of: OrderedDict[int, int] = OrderedDict()  # least recently used first
        self._stacks: dict[str, Factors] = {}
        self._tiles: _Tiles | None = None
        self._only_slot: int | None = None
        for name in {name for lora in loras.values() for name in lora}:
            down, up = max((lora[name] for lora in loras.values() if name in lora), key=lambda each: len(each.up))
            device = next(model.get_submodule(name).parameters()).device
            self._stacks[name] = Factors(*(torch.zeros(slots, *each.shape, device=device) for each in (down, up)))
        if len(loras) <= slots:  # every adapter fits, so none will ever give up its slot
            self._bring_in(list(loras))
            loras.clear()

    def parameters(self) -> list[torch.Tensor]:
        return [tensor for stack in self._stacks.values() for tensor in stack]

    def attach(self) -> None:
        """Call this once the model's layers are final, since a layer that replaces another would lack the update."""
        for name, stack in self._stacks.items():
            layer = self._model.get_submodule(name)
            layer.forward = partial(self._with_update, layer.forward, stack)  # a hook would make each call slower

    def has_room_for(self, sequence: Sequence, running: list[Sequence]) -> bool:
        return len({each.adapter for each in (sequence, *running)} - {0}) <= self._slots

    @contextmanager
    def applied(self, sequences: list[Sequence], counts: list[int]) -> Iterator[None]:
        """Within the block, the model's input is `counts[i]` tokens of each `sequences[i]`, joined end to end.

        A lone sequence may have any number of tokens.
        """
        numbers = list(dict.fromkeys(sequence.adapter for sequence in sequences))
        self._bring_in([number for number in numbers if number])
        if len(numbers) > 1:
            chunks = zip(sequences, counts, strict=True)
            self._tiles = _Tiles([self._slot_of.get(each.adapter) for each, count in chunks for _ in range(count)])
        else:
            self._only_slot = self._slot_of.get(numbers[0])
        try:
            yield
        finally:
            self._tiles = self._only_slot = None

    def _bring_in(self, numbers: list[int]) -> None:
        for number in (number for number in numbers if number in self._slot_of):
            self._slot_of.move_to_end(number)
        for number in (number for number in numbers if number not in self._slot_of):
            slot = len(self._slot_of) if len(self._slot_of) < self._slots else self._slot_of.popitem(last=False)[1]
            for name, stack in self._stacks.items():
                # Zeros stand for the layers that this adapter leaves alone, and fill up a lower rank.
                stack.down[slot], stack.up[slot] = 0, 0
                if own := self._loras[number].get(name):
                    stack.down[slot, :, : len(own.up)], stack.up[slot, : len(own.up)] = own
            self._slot_of[number] = slot

    def _with_update(self, forward: Callable[..., torch.Tensor], stack: Factors, inputs: torch.Tensor) -> torch.Tensor:
        """As in PEFT, the update is computed and added in float32, whatever the model's precision."""
        output = forward(inputs)
        if self._tiles is None and self._only_slot is None:
            return output
        rows, total = _like(inputs, stack.down).flatten(0, -2), _like(output, stack.down).contiguous()
        if self._tiles:
            self._tiles.add_update(total.flatten(0, -2), rows, stack)
        else:
            total.flatten(0, -2).addmm_(rows.mm(stack.down[self._only_slot]), stack.up[self._only_slot])
        return _like(total, output)


def _like(tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """`tensor` with the dtype and device of `other`.

    Even a `to` that changes nothing has a cost, and this runs hundreds of times a step.
    """
    return tensor if tensor.dtype == other.dtype and tensor.device == other.device else tensor.to(other)


@dataclass(frozen=True)
class _Indexes:
    """`tokens` fills the tiles, and `slots` has each tile's adapter. Each is None if it would change no order.

    `unpadded` has the places in the tiles that are not padding, or is None if all are. `owners` has their tokens.
    """

    slots: torch.Tensor | slice | None
    tokens: torch.Tensor | None
    unpadded: torch.Tensor | None
    owners: torch.Tensor


class _Tiles:
    """A step's tokens in tiles of one length and one adapter each. So a layer needs two products for any batch."""

    def __init__(self, slot_of_token: list[int | None]) -> None:
        by_slot: dict[int, list[int]] = {}
        for token, slot in enumerate(slot_of_token):
            if slot is not None:
                by_slot.setdefault(slot, []).append(token)
        counts = [len(tokens) for tokens in by_slot.values()]
        # With one tile for each adapter, the factors are read in place. A lone long prompt would make that wasteful.
        mean = sum(counts) / len(counts)
        length = max(counts) if max(counts) <= 2 * mean else math.ceil(mean / 2)
        self._token_count = len(slot_of_token)
        self._slots: list[int] = []
        self._tokens: list[int] = []
        self._unpadded: list[int] = []
        for slot, tokens in sorted(by_slot.items()):
            self._unpadded += range(len(self._tokens), len(self._tokens) + len(tokens))
            self._slots += [slot] * -(-len(tokens) // length)
            self._tokens += tokens + tokens[-1:] * (-len(tokens) % length)
        self._shape = (len(self._slots), length, -1)
        self._indexes: dict[torch.device, _Indexes] = {}

    def add_update(self, output: torch.Tensor, inputs: torch.Tensor, stack: Factors) -> None:
        if inputs.shape[0] != self._token_count:
            raise ValueError("a layer with a LoRA does not take each token once; merge the adapters into the model")
        index = self._indexes.get(inputs.device) or self._upload_indexes(inputs.device, len(stack.down))
        down, up = stack if index.slots is None else (stack.down[index.slots], stack.up[index.slots])
        if index.tokens is None:
            output.view(self._shape).baddbmm_(inputs.reshape(self._shape).bmm(down), up)
            return
        update = inputs.index_select(0, index.tokens).view(self._shape).bmm(down).bmm(up).flatten(0, 1)
        output.index_add_(0, index.owners, update if index.unpadded is None else update.index_select(0, index.unpadded))

    def _upload_indexes(self, device: torch.device, slot_count: int) -> _Indexes:
        first, after = self._slots[0], self._slots[-1] + 1
        slots = slice(first, after) if self._slots == list(range(first, after)) else uploaded(self._slots, device)
        self._indexes[device] = _Indexes(
            None if self._slots == list(range(slot_count)) else slots,
            None if self._tokens == list(range(self._token_count)) else uploaded(self._tokens, device),
            None if len(self._unpadded) == len(self._tokens) else uploaded(self._unpadded, device),
            uploaded([self._tokens[place] for place in self._unpadded], device),
        )
        return self._indexes[device]
