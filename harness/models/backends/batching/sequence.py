"""One generation, from its prompt to its last token."""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Protocol

import torch

from harness.models.calls import Decoding, Finish

PromptPart = list[int] | torch.Tensor
"""Token ids, or input embeddings of shape (positions, hidden size)."""


class Constraint(Protocol):
    def allowed(self) -> torch.Tensor:
        """A boolean mask of the tokens that may come next."""

    def accept(self, token: int) -> bool:
        """Take the next token, and say whether the output is now complete."""


@dataclass(eq=False)
class Sequence:
    """`keys` has one entry a position: a token id, or a negative hash of an embedding in `embeddings`.

    The keys and values of the first `computed` positions are in the runner's cache.
    """

    keys: list[int]
    embeddings: dict[int, torch.Tensor]
    decoding: Decoding
    seed: int
    stop_ids: frozenset[int]
    constraint: Constraint | None = None
    reached_stop_text: Callable[[list[int]], bool] | None = None

    prompt_length: int = field(init=False)
    computed: int = 0
    reused: int = 0
    finish: Finish | None = None
    error: Exception | None = None
    abandoned: bool = False

    def __post_init__(self) -> None:
        self.prompt_length = len(self.keys)

    @property
    def generated(self) -> list[int]:
        return self.keys[self.prompt_length :]

    @property
    def pending(self) -> int:
        return len(self.keys) - self.computed

    @property
    def longest(self) -> int:
        return self.prompt_length + self.decoding.max_new_tokens

    def append(self, token: int) -> None:
        self.keys.append(token)
        if (
            token in self.stop_ids
            or (self.constraint and self.constraint.accept(token))
            or (self.reached_stop_text and self.reached_stop_text(self.generated))
        ):
            self.finish = "stop"
        elif len(self.keys) >= self.longest:
            self.finish = "length"


def flatten(parts: list[PromptPart]) -> tuple[list[int], dict[int, torch.Tensor]]:
    """A prompt as the `keys` and `embeddings` of a sequence. Equal embeddings get equal keys, so they share cache."""
    keys: list[int] = []
    embeddings: dict[int, torch.Tensor] = {}
    for part in parts:
        if isinstance(part, list):
            keys += part
            continue
        for row, values in zip(part, part.detach().to("cpu", torch.float32).numpy(), strict=True):
            key = -1 - int.from_bytes(blake2b(values.tobytes(), digest_size=12).digest())
            keys.append(key)
            embeddings[key] = row
    return keys, embeddings


def common_prefix(first: list[int], second: list[int]) -> int:
    """By bisection, because comparing slices runs in C."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
