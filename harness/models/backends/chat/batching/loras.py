"""Several LoRAs on one loaded model, in a batch in which each sequence has its own, or none."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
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
        if len(loras) <= slots:  # none will ever give up its slot
            self._bring_in(list(loras))
            loras.clear()

    def parameters(self) -> list[torch.Tensor]:
        return [tensor for stack in self._stacks.values() for tensor in stack]

    def attach(self) -> None:
        """Call this once the model's layers are final, since a layer that replaces another would lack the hook."""
        for name, stack in self._stacks.items():
            self._model.get_submodule(name).register_forward_hook(partial(self._add_update, stack))

    def has_room_for(self, sequence: Sequence, running: list[Sequence]) -> bool:
        return len({each.adapter for each in (sequence, *running)} - {0}) <= self._slots

    @contextmanager
    def applied(self, sequences: list[Sequence], counts: list[int]) -> Iterator[None]:
        """Inside, the model takes `counts[i]` tokens of `sequences[i]`, end to end. A lone sequence may have any."""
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

    def _add_update(self, stack: Factors, _: Any, arguments: tuple[torch.Tensor, ...], output: torch.Tensor) -> Any:
        """As in PEFT, the update is computed and added in float32, whatever the model's precision."""
        if self._tiles is None and self._only_slot is None:
            return output
        inputs = _like(arguments[0], stack.down).flatten(0, -2)
        if self._tiles:
            update = self._tiles.update(inputs, stack)
        else:
            update = inputs @ stack.down[self._only_slot] @ stack.up[self._only_slot]
        if update.device != output.device:
            update = update.to(output.device)
        return _like(update.view_as(output).add_(output), output)


def _like(tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Even a `to` that changes nothing has a cost, and this runs hundreds of times a step."""
    return tensor if tensor.dtype == other.dtype and tensor.device == other.device else tensor.to(other)


@dataclass(frozen=True)
class _Indexes:
    """`slots` is None if the tiles use every slot once, in order, as they do in most steps."""

    slots: torch.Tensor | slice | None
    tokens: torch.Tensor
    places: torch.Tensor
    is_bare: torch.Tensor | None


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
        self._length = length = max(counts) if max(counts) <= 2 * mean else math.ceil(mean / 2)
        self._is_bare = [slot is None for slot in slot_of_token]
        self._slots: list[int] = []
        self._tokens: list[int] = []
        self._places = [0] * len(slot_of_token)
        for slot, tokens in sorted(by_slot.items()):
            for place, token in enumerate(tokens, len(self._tokens)):
                self._places[token] = place
            self._slots += [slot] * -(-len(tokens) // length)
            self._tokens += tokens + tokens[-1:] * (-len(tokens) % length)
        self._indexes: dict[torch.device, _Indexes] = {}

    def update(self, inputs: torch.Tensor, stack: Factors) -> torch.Tensor:
        if len(inputs) != len(self._places):
            raise ValueError("a layer with a LoRA does not take each token once; merge the adapters into the model")
        index = self._on(inputs.device, stack)
        tiled = inputs.index_select(0, index.tokens).view(len(self._slots), self._length, -1)
        down, up = stack if index.slots is None else (stack.down[index.slots], stack.up[index.slots])
        update = tiled.bmm(down).bmm(up).flatten(0, 1).index_select(0, index.places)
        return update if index.is_bare is None else update.masked_fill_(index.is_bare, 0)

    def _on(self, device: torch.device, stack: Factors) -> _Indexes:
        if device not in self._indexes:
            first, after = self._slots[0], self._slots[-1] + 1
            slots = slice(first, after) if self._slots == list(range(first, after)) else uploaded(self._slots, device)
            self._indexes[device] = _Indexes(
                None if self._slots == list(range(len(stack.down))) else slots,
                uploaded(self._tokens, device),
                uploaded(self._places, device),
                uploaded(self._is_bare, device)[:, None] if any(self._is_bare) else None,
            )
        return self._indexes[device]
