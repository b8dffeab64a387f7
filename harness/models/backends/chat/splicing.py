"""Whether a native model's media can be spliced into packed batches, and what runs them if they cannot."""

import logging
from typing import Any

import torch
import transformers

from harness.media import Kind
from harness.models.backends.chat.batching.attention import Unsupported
from harness.models.backends.chat.batching.packed import PackedRunner
from harness.models.backends.chat.batching.runners import agrees, runner_for
from harness.models.backends.chat.batching.sampling import next_tokens
from harness.models.backends.chat.batching.sequence import Sequence
from harness.models.backends.chat.batching.text_stack import TextStack
from harness.models.backends.chat.formatting import ChatFormat
from harness.models.backends.chat.local import spliced
from harness.models.calls import CallFailed, Decoding, Formatting
from harness.models.families.native import NativeEncoder, on_device_of

log = logging.getLogger(__name__)


@torch.inference_mode()
def splicing_runner(
    model: Any, native: NativeEncoder, kinds: set[Kind], chat: ChatFormat, formatting: Formatting, cache_bytes: int
) -> tuple[TextStack, PackedRunner] | None:
    """A runner for the language model alone, if with spliced media it reproduces the whole model's logits."""
    stack, own_attention = TextStack(model), model.get_decoder().config._attn_implementation
    try:
        trials = []
        for kind in sorted(kinds):
            message, (media, decoded) = native.trial(kind)
            turn = chat.lay_out((message,), formatting)
            whole = native.processed(turn.text, [(media, native.sized(media, decoded))])
            expected = model(**on_device_of(model, whole), use_cache=False).logits[0, -1]
            (segment,) = native.segments(model, [(media, native.prepared(media, decoded))])
            parts = spliced(turn.token_ids, frozenset([native.placeholder(kind)]), [segment])
            sequence = Sequence(parts, Decoding(1))
            if stack.adapter_gate:
                sequence.adapt()
            trials.append((sequence, expected))
        runner = runner_for(stack, cache_bytes)
        if not isinstance(runner, PackedRunner):
            raise Unsupported("its language model cannot be packed")
        for sequence, expected in trials:
            alone = type(runner)(stack, 1 << 40)
            alone.admit(sequence)
            if not agrees(alone.forward([sequence.pending])[0], expected, model.dtype):
                raise Unsupported("its language model treats media in a way of its own")
        return stack, runner
    except (Unsupported, CallFailed, AttributeError, TypeError, ValueError) as reason:
        log.warning("%s runs one request at a time, because %s", type(model).__name__, reason)
        stack.set_attn_implementation(own_attention)
        return None


@torch.inference_mode()
def generate_alone(model: Any, inputs: dict[str, Any], sequence: Sequence) -> None:
    """The model's own `generate` keeps the state, and the sequence's own rules choose each token and the end."""

    def choose(token_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        (token,) = next_tokens(logits.clone(), [sequence])
        if token is None:
            raise CallFailed("the model's logits are not finite; try dtype bfloat16 or float32")
        sequence.append(token)
        return torch.full_like(logits, -torch.inf).index_fill_(1, torch.tensor([token], device=logits.device), 0)

    def has_ended(token_ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return torch.tensor([bool(sequence.finish or sequence.abandoned)], device=token_ids.device)

    # The checkpoint's own settings, such as a repetition penalty, must not apply.
    model.generation_config = transformers.GenerationConfig(max_new_tokens=sequence.decoding.max_new_tokens)
    model.generate(**on_device_of(model, inputs), logits_processor=[choose], stopping_criteria=[has_ended])
