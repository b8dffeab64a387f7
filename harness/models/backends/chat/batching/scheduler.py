"""Decides what runs in each step, and shrinks the batch when memory runs out."""

import logging
from collections import deque
from contextlib import nullcontext

import torch

from harness.models.backends.chat.batching.base import Runner
from harness.models.backends.chat.batching.loras import LoraBank
from harness.models.backends.chat.batching.sampling import next_tokens
from harness.models.backends.chat.batching.sequence import Sequence, common_prefix
from harness.models.backends.chat.batching.transfer import uploaded
from harness.models.calls import CallFailed

log = logging.getLogger(__name__)

_WORTH_WAITING_FOR = 32
_SMALLEST_STEP = 16
_STEPS_BEFORE_GROWING = 256


class Scheduler:
    def __init__(self, runner: Runner, max_batch: int, step_tokens: int, loras: LoraBank | None = None) -> None:
        self.waiting: deque[Sequence] = deque()
        self._runner, self._loras = runner, loras
        self._configured = (max_batch, step_tokens)
        self.max_batch, self._step_tokens = self._configured
        self._calm_steps = 0
        self._done: list[Sequence] = []

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self._runner.running)

    @torch.inference_mode()
    def step(self) -> list[Sequence]:
        """Run one forward pass, and return the sequences that ended, each with its `finish` or `error`."""
        self._done = []
        exhausted = False
        try:
            self._admit()
            if self._runner.running:
                self._advance()
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error):
                raise
            exhausted = True
        # Outside the handler, whose traceback keeps the failed step's tensors alive.
        if exhausted:
            self._shrink()
        else:
            self._recover()
        return self._done

    def _admit(self) -> None:
        runner = self._runner
        for sequence in [sequence for sequence in runner.running if sequence.abandoned]:
            runner.remove(sequence)
        room = self._step_tokens - sum(sequence.pending for sequence in runner.running)
        for sequence in list(self.waiting):
            if room <= 0 or len(runner.running) >= self.max_batch:
                break
            if sequence.abandoned:
                self.waiting.remove(sequence)
            elif self._lacks_its_adapter(sequence) or self._prefix_is_on_its_way(sequence):
                continue
            elif runner.admit(sequence):
                self.waiting.remove(sequence)
                sequence.reused = min(sequence.computed, sequence.prompt_length)
                room -= sequence.pending
            elif runner.running:
                break
            else:
                self.waiting.remove(sequence)
                self._fail(sequence, f"{sequence.longest} tokens do not fit the cache; raise cache_gb")

    def _lacks_its_adapter(self, sequence: Sequence) -> bool:
        return self._loras is not None and not self._loras.has_room_for(sequence, self._runner.running)

    def _prefix_is_on_its_way(self, sequence: Sequence) -> bool:
        """Whether a running sequence is still computing a long prefix of this one, which should then wait for it.

        Requests with one system prompt arrive together. The first computes it, and the rest reuse its cache.
        """
        prefilling = [other for other in self._runner.running if other.computed < other.prompt_length]
        shared = max((common_prefix(other.keys, sequence.keys) for other in prefilling), default=0)
        return shared >= _WORTH_WAITING_FOR and shared - self._runner.cached_length(sequence) >= _WORTH_WAITING_FOR

    def _advance(self) -> None:
        runner = self._runner
        running = list(runner.running)
        spare = max(0, self._step_tokens - len(running))
        counts = []
        for sequence in running:
            extra = min(sequence.pending - 1, spare)
            spare -= extra
            counts.append(1 + extra)
        with self._loras.applied(running, counts) if self._loras else nullcontext():
            logits = runner.forward(counts)
        for sequence, count in zip(running, counts, strict=True):
            sequence.computed += count

        rows = [row for row, sequence in enumerate(running) if not sequence.pending]
        ready = [running[row] for row in rows]
        tokens = next_tokens(
            logits if len(rows) == len(running) else logits[uploaded(rows, logits.device, torch.long)], ready
        )
        for sequence, token in zip(ready, tokens, strict=True):
            if token is None:
                # Its cache holds NaN too, which would spoil whichever sequence got the row next.
                self._fail(sequence, "the model's logits are not finite; try dtype bfloat16 or float32")
            else:
                sequence.append(token)
                if sequence.finish:
                    self._done.append(sequence)
        if None in tokens:
            self.forget()
            return
        # From the last row down, so that no finished sequence is moved.
        for sequence in reversed(ready):
            if sequence.finish or sequence.computed == sequence.prompt_length:
                runner.remember(sequence)
            if sequence.finish:
                runner.remove(sequence)

    def _fail(self, sequence: Sequence, message: str) -> None:
        sequence.error = CallFailed(message)
        self._done.append(sequence)

    def forget(self) -> None:
        """Free all cache. Unfinished sequences keep the tokens that they have, and recompute the rest."""
        unfinished = [sequence for sequence in self._runner.running if not (sequence.finish or sequence.error)]
        self.waiting.extendleft(reversed(unfinished))
        self._runner.reset()

    def _shrink(self) -> None:
        alone = self.max_batch == 1 and self._step_tokens == _SMALLEST_STEP
        self.max_batch = max(1, len(self._runner.running) // 2)
        self._step_tokens = max(_SMALLEST_STEP, self._step_tokens // 2)
        self._calm_steps = 0
        self.forget()
        torch.cuda.empty_cache()
        if alone and self.waiting:
            self._fail(self.waiting.popleft(), "out of memory, even with this request alone")
        else:
            log.warning("out of memory; going on with at most %d requests at a time", self.max_batch)

    def _recover(self) -> None:
        """Grow the batch back, so that one long request does not slow the rest of the run."""
        self._calm_steps += 1
        if self._calm_steps % _STEPS_BEFORE_GROWING == 0:
            max_batch, step_tokens = self._configured
            self.max_batch = min(max_batch, self.max_batch + 1 + self.max_batch // 8)
            self._step_tokens = min(step_tokens, self._step_tokens + self._step_tokens // 4)


def _is_out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
