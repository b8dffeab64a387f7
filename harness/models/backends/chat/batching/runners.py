"""Choosing the fastest runner that reproduces a model's own logits, and the serial one that is the last resort."""

import logging
from typing import Any

import torch

from harness.models.backends.chat.batching.attention import IMPLEMENTATION, Unsupported
from harness.models.backends.chat.batching.base import Runner
from harness.models.backends.chat.batching.packed import PackedRunner
from harness.models.backends.chat.batching.sequence import Sequence
from harness.models.backends.chat.batching.slots.runner import SlotRunner
from harness.models.calls import Decoding

log = logging.getLogger(__name__)


class SerialRunner(Runner):
    """One sequence at a time on the model's own cache, for architectures that cannot be packed."""

    def reset(self) -> None:
        self.running = []
        self._state: dict[str, Any] = {}

    def admit(self, sequence: Sequence) -> bool:
        if self.running:
            return False
        sequence.computed = 0
        self.running = [sequence]
        return True

    def forward(self, counts: list[int]) -> torch.Tensor:
        output = self._model(**self._content(counts), **self._state, use_cache=True, logits_to_keep=1)
        name = next(
            name for name in ("cache", "past_key_values", "cache_params") if getattr(output, name, None) is not None
        )
        self._state = {name: getattr(output, name)}
        logits: torch.Tensor = output.logits[:, -1]
        return logits

    def remove(self, sequence: Sequence) -> None:
        self.reset()


@torch.inference_mode()
def runner_for(model: Any, cache_bytes: int) -> Runner:
    """The packed runner if it reproduces the model's own forward pass, and else the serial one."""
    own_attention = model.config._attn_implementation
    tokens = [3, 1, 4, 1, 5, 9, 2, 6]
    try:
        if not model._supports_attention_backend:
            raise Unsupported("its attention cannot be replaced")
        model.set_attn_implementation("eager")  # the default leaves out Gemma 2's cap on scores in some versions
        expected = model(torch.tensor([tokens], device=model.device), use_cache=False).logits[0, -1].float()
        model.set_attn_implementation(IMPLEMENTATION)
        if not agrees(_trial_logits(SlotRunner, model, tokens), expected, model.dtype):
            raise Unsupported("packed attention gives other logits than the model's own")
        paged = _paged_runner(model, tokens, expected) if model.device.type == "cuda" else None
        return (paged or SlotRunner)(model, cache_bytes)
    except (Unsupported, AttributeError, TypeError, ValueError) as reason:
        log.warning("%s runs one request at a time, because %s", type(model).__name__, reason)
        model.set_attn_implementation(own_attention)
        return SerialRunner(model)


def _paged_runner(model: Any, tokens: list[int], expected: torch.Tensor) -> type[PackedRunner] | None:
    """The runner for GPUs, if it works here. Triton needs a C compiler, which some compute nodes lack."""
    try:
        from harness.models.backends.chat.batching.paged.runner import PagedRunner

        if agrees(_trial_logits(PagedRunner, model, tokens), expected, model.dtype):
            return PagedRunner
        reason = "it gives other logits than the model's own attention"
    except Exception as error:  # Triton and the compiler that it calls have many kinds of error
        reason = f"{type(error).__name__}: {error}"
    log.warning("%s runs slower, without the Triton kernel for attention (%s)", type(model).__name__, reason)
    return None


def rounding_of(dtype: torch.dtype) -> float:
    """How far apart, as a share of their length, two computations of the same logits may be."""
    return 1e-3 if dtype == torch.float32 else 0.1


def agrees(logits: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    logits, expected = logits.float().cpu(), expected.float().cpu()  # a split model leaves them on different GPUs
    return bool((logits - expected).norm() <= rounding_of(dtype) * expected.norm())


def _trial_logits(kind: type[PackedRunner], model: Any, tokens: list[int]) -> torch.Tensor:
    """The logits after `tokens`, computed in two steps and behind another sequence."""
    runner = kind(model, 1 << 40)
    for keys in (tokens[::-1], tokens):
        runner.admit(Sequence([keys], Decoding(1)))
    runner.forward([len(tokens) - 1] * 2)
    for sequence in runner.running:
        sequence.computed = len(tokens) - 1
    return runner.forward([1, 1])[1]
