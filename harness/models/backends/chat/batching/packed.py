"""What the runners that compute a whole batch in one forward pass have in common."""

from typing import Any

import torch

from harness.models.backends.chat.batching.attention import PackedStep, ShapeProbe, Unsupported
from harness.models.backends.chat.batching.inputs import content_of, positions_of
from harness.models.backends.chat.batching.sequence import Sequence


class PackedRunner:
    """The base of a `Runner`. The running and the remembered sequences may hold `capacity` positions together."""

    def __init__(self, model: Any, cache_bytes: int) -> None:
        self.running: list[Sequence] = []
        self._model = model
        self._windows = _sliding_windows(model.config.get_text_config())
        probe = ShapeProbe()
        model(torch.zeros(1, 1, dtype=torch.long, device=model.device), use_cache=False, packed_step=probe)
        if sorted(probe.shapes) != list(range(len(self._windows))):
            raise Unsupported("not every layer is an attention layer")
        self._shapes = [probe.shapes[layer] for layer in range(len(self._windows))]
        self._bytes_per_position = sum(shape.bytes_per_position for shape in self._shapes)
        self.capacity = cache_bytes // self._bytes_per_position

    def _logits(self, step: PackedStep, counts: list[int], last_tokens: torch.Tensor) -> torch.Tensor:
        chunks = list(zip(self.running, counts, strict=True))
        inputs = {"position_ids": positions_of(chunks, self._model.device), **content_of(self._model, chunks)}
        output = self._model(**inputs, logits_to_keep=last_tokens, use_cache=False, packed_step=step)
        logits: torch.Tensor = output.logits[0]
        # A model that ignores `logits_to_keep` gives the logits of every token.
        return logits if len(logits) == len(last_tokens) else logits[last_tokens.to(logits.device)]


def _sliding_windows(config: Any) -> list[int | None]:
    window = getattr(config, "sliding_window", None)
    default = "sliding_attention" if window else "full_attention"
    kinds = getattr(config, "layer_types", None) or [default] * config.num_hidden_layers
    if other := set(kinds) - {"full_attention", "sliding_attention"}:
        raise Unsupported(f"it has {min(other)} layers")
    rope = str(getattr(config, "rope_parameters", None))
    if "'dynamic'" in rope or "'longrope'" in rope:
        raise Unsupported("its position encoding depends on the longest sequence in the batch")
    return [window if kind == "sliding_attention" else None for kind in kinds]
