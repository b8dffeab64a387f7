"""One generation, from its prompt to its last token."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING

import torch

from harness.models.calls import Decoding, Finish

if TYPE_CHECKING:
    from llguidance import LLMatcher

ADAPTED = 1 << 40
"""Added to a sequence's first token id, times its adapter's number, so that two adapters never share cache."""
_BELOW_EVERY_HASH = 1 << 100


@dataclass(frozen=True, eq=False)
class Segment:
    """What stands for a clip or a picture in a prompt.

    Qwen's models place each row in time, height and width: `positions` has those, from the segment's start, and the
    text after it goes on at `span`. `deep` has what is added to each row after each of the first layers.
    Gemma's models give every layer an input of its own beside the embedding: `per_layer` has those of each row.
    """

    embeddings: torch.Tensor
    positions: torch.Tensor | None = None
    span: float = 0
    deep: torch.Tensor | None = None
    per_layer: torch.Tensor | None = None

    def __len__(self) -> int:
        return len(self.embeddings)

    @cached_property
    def first_key(self) -> int:
        tensors = (each for each in (self.embeddings, self.positions, self.deep, self.per_layer) if each is not None)
        values = b"".join(each.float().numpy().tobytes() for each in tensors)
        return -1 - int.from_bytes(blake2b(values, digest_size=12).digest())


PromptPart = list[int] | torch.Tensor | Segment
"""Token ids, or input embeddings of shape (positions, hidden size)."""


@dataclass(frozen=True)
class LogitsProbe(Decoding):
    """A request that is decoded with this gets one token, and the logits that follow its prompt go into `logits`."""

    max_new_tokens: int = 1
    logits: list[torch.Tensor] = field(default_factory=list)


@dataclass(eq=False)
class Sequence:
    """`keys` has one entry a position: a token id, or a negative hash of an embedding. Equal keys share cache.

    `rows` has the segment and the row that each negative key stands for. The keys and values of the first `computed`
    positions are in the runner's cache. `positions` is set if the prompt's are not a plain count.
    `forced` tokens are taken in place of the model's choices, and `log_probability` adds up theirs. If
    `alternatives` is a list, it receives the likeliest tokens at each step, with their log-probabilities.
    `adapter` is the number of the LoRA that it runs with, or 0.
    """

    prompt: list[PromptPart]
    decoding: Decoding
    seed: int = 0
    stop_ids: frozenset[int] = frozenset()
    constraint: "LLMatcher | None" = None
    reached_stop_text: Callable[[list[int]], bool] | None = None

    forced: list[int] | None = None
    log_probability: float = 0.0
    alternatives: list[dict[int, float]] | None = None

    computed: int = 0
    reused: int = 0
    finish: Finish | None = None
    error: Exception | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    abandoned: bool = False
    adapter: int = 0

    def __post_init__(self) -> None:
        self.keys: list[int] = []
        self.rows: dict[int, tuple[Segment, int]] = {}
        for part in self.prompt:
            if isinstance(part, list):
                self.keys += part
            else:
                segment = part if isinstance(part, Segment) else Segment(part.detach().cpu())
                keys = [segment.first_key - row for row in range(len(segment))]
                self.keys += keys
                self.rows |= {key: (segment, row) for row, key in enumerate(keys)}
        self.prompt_length = len(self.keys)
        self.positions = _positions_of(self.prompt)

    def adapt(self, number: int = 1) -> None:
        """Run this sequence with a LoRA: the model's own for audio, or one of those that share the model."""
        self.adapter, first = number, self.keys[0]
        self.keys[0] += number * (ADAPTED if first >= 0 else -_BELOW_EVERY_HASH)
        if first < 0:
            self.rows[self.keys[0]] = self.rows[first]

    @property
    def generated(self) -> list[int]:
        return self.keys[self.prompt_length :]

    @property
    def pending(self) -> int:
        return len(self.keys) - self.computed

    @property
    def longest(self) -> int:
        return self.prompt_length + self.decoding.max_new_tokens

    def next_positions(self, count: int) -> torch.Tensor:
        """The next `count` positions, each as its time, height and width."""
        places = torch.arange(self.computed, self.computed + count)
        if self.positions is None:
            return places.expand(3, -1).double()
        last = self.prompt_length - 1
        return self.positions[:, places.clamp_max(last)] + (places - last).clamp_min(0)

    def append(self, token: int) -> None:
        self.keys.append(token)
        if self.constraint:
            self.constraint.consume_token(token)
        if (
            token in self.stop_ids
            or (self.constraint and self.constraint.is_stopped())
            or (self.reached_stop_text and self.reached_stop_text(self.generated))
        ):
            self.finish = "stop"
        elif len(self.keys) >= self.longest:
            self.finish = "length"


def _positions_of(parts: list[PromptPart]) -> torch.Tensor | None:
    if not any(isinstance(part, Segment) and part.positions is not None for part in parts):
        return None
    spans, start = [], 0.0
    for part in parts:
        if isinstance(part, Segment) and part.positions is not None:
            own, span = part.positions, part.span
        else:
            own, span = torch.arange(len(part)).expand(3, -1).double(), len(part)
        spans.append(start + own)
        start += span
    return torch.cat(spans, dim=1)


def common_prefix(first: list[int], second: list[int]) -> int:
    """The length of the common prefix. It is found by bisection, because comparing slices runs in C."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
