"""Runners hold the running sequences and their cache, and compute one step of them."""

import logging
from typing import Any, Protocol

import torch

from harness.models.backends.batching.attention import IMPLEMENTATION, PackedStep, ShapeProbe, Unsupported
from harness.models.backends.batching.inputs import content_of, positions_of
from harness.models.backends.batching.prefix_cache import PrefixCache
from harness.models.backends.batching.sequence import Sequence
from harness.models.backends.batching.slots import Slots, padded_width
from harness.models.calls import Decoding

log = logging.getLogger(__name__)

_ROW_STEP = 4


class Runner(Protocol):
    running: list[Sequence]

    def cached_length(self, sequence: Sequence) -> int: ...

    def admit(self, sequence: Sequence) -> bool:
        """Add a sequence to the batch, if there is room for its prompt and longest reply."""

    def forward(self, counts: list[int]) -> torch.Tensor:
        """Compute `counts[i]` more positions of `running[i]`, and return the logits after the last of each."""

    def remember(self, sequence: Sequence) -> None:
        """Offer what a running sequence has computed to later ones."""

    def remove(self, sequence: Sequence) -> None: ...

    def reset(self) -> None:
        """Drop every sequence and free all cache."""


class PackedRunner:
    """One forward pass for the whole batch, with no padding. Slots and prefix cache share one memory bound."""

    def __init__(self, model: Any, cache_bytes: int) -> None:
        self.running: list[Sequence] = []
        self._model = model
        self._windows = _sliding_windows(model.config.get_text_config())
        probe = ShapeProbe()
        model(torch.zeros(1, 1, dtype=torch.long, device=model.device), use_cache=False, packed_step=probe)
        if sorted(probe.shapes) != list(range(len(self._windows))):
            raise Unsupported("not every layer is an attention layer")
        shapes = [probe.shapes[layer] for layer in range(len(self._windows))]
        self.capacity = cache_bytes // sum(shape.bytes_per_position for shape in shapes)
        self._slots = Slots(shapes)
        self._prefixes = PrefixCache()

    @property
    def positions_held(self) -> int:
        return self._slots.positions + self._prefixes.positions

    def cached_length(self, sequence: Sequence) -> int:
        return self._prefixes.length_of(sequence.keys)

    def admit(self, sequence: Sequence) -> bool:
        row = len(self.running)
        width = padded_width(max(other.longest for other in (*self.running, sequence)))
        if (row + 1) * width > self.capacity:
            return False
        # The last position is always computed, because its logits are needed.
        spans = self._prefixes.lookup(sequence.keys[:-1])
        self._reserve(row + 1, len(sequence.keys))
        sequence.computed = 0
        for span in spans:
            self._slots.write(row, sequence.computed, span)
            sequence.computed += span[0].shape[2]
        self.running.append(sequence)
        return True

    def forward(self, counts: list[int]) -> torch.Tensor:
        starts = [sequence.computed for sequence in self.running]
        step = PackedStep(self._slots, starts, counts, self._windows)
        self._reserve(len(counts), step.longest)
        chunks = list(zip(self.running, counts, strict=True))
        logits: torch.Tensor = self._model(
            **content_of(self._model, chunks),
            position_ids=positions_of(chunks, self._model.device),
            logits_to_keep=step.last_tokens,
            use_cache=False,
            packed_step=step,
        ).logits[0]
        return logits if len(logits) == len(counts) else logits[step.last_tokens]

    def remember(self, sequence: Sequence) -> None:
        room = self.capacity - self._slots.positions
        keys = sequence.keys[: sequence.computed]
        if len(keys) <= room:
            row = self.running.index(sequence)
            self._prefixes.insert(keys, lambda start, end: self._slots.read(row, start, end))
            self._prefixes.shrink_to(room)

    def remove(self, sequence: Sequence) -> None:
        row = self.running.index(sequence)
        last = self.running.pop()
        if last is not sequence:
            self.running[row] = last
            self._slots.move(len(self.running), row, last.computed)

    def reset(self) -> None:
        self.running = []
        self._slots.release()
        self._prefixes = PrefixCache()

    def _reserve(self, rows: int, length: int) -> None:
        """Grow the slots as sequences do, since most replies end far below their cap."""
        slots = self._slots
        if rows <= slots.rows and length <= slots.width:
            return
        width = padded_width(max([length, *(len(sequence.keys) for sequence in self.running)]))
        # Spare room saves copies later, but only while it is within the bound.
        roomy = max(slots.rows, rows + rows // 4 + -rows % _ROW_STEP), max(slots.width, width)
        rows, width = roomy if roomy[0] * roomy[1] <= self.capacity else (rows, width)
        self._prefixes.shrink_to(self.capacity - rows * width)
        slots.resize(rows, width)


class SerialRunner:
    """One sequence at a time on the model's own cache, for architectures that cannot be packed."""

    def __init__(self, model: Any) -> None:
        self.running: list[Sequence] = []
        self._model = model
        self._state: dict[str, Any] = {}

    def cached_length(self, sequence: Sequence) -> int:
        return 0

    def admit(self, sequence: Sequence) -> bool:
        if self.running:
            return False
        sequence.computed = 0
        self.running = [sequence]
        return True

    def forward(self, counts: list[int]) -> torch.Tensor:
        inputs = content_of(self._model, [(self.running[0], counts[0])])
        output = self._model(**inputs, **self._state, use_cache=True, logits_to_keep=1)
        name = next(
            name for name in ("cache", "past_key_values", "cache_params") if getattr(output, name, None) is not None
        )
        self._state = {name: getattr(output, name)}
        logits: torch.Tensor = output.logits[:, -1]
        return logits

    def remember(self, sequence: Sequence) -> None:
        return

    def remove(self, sequence: Sequence) -> None:
        self.reset()

    def reset(self) -> None:
        self.running, self._state = [], {}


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


@torch.inference_mode()
def runner_for(model: Any, cache_bytes: int) -> Runner:
    """The packed runner if it reproduces the model's own forward pass, and else the serial one."""
    own_attention = model.config._attn_implementation
    tokens = [3, 1, 4, 1, 5, 9, 2, 6]
    expected = model(torch.tensor([tokens], device=model.device), use_cache=False).logits[0, -1].float()
    try:
        if not model._supports_attention_backend:
            raise Unsupported("its attention cannot be replaced")
        model.set_attn_implementation(IMPLEMENTATION)
        if not agrees(_trial_logits(model, tokens), expected, model.dtype):
            raise Unsupported("packed attention gives other logits than the model's own")
        return PackedRunner(model, cache_bytes)
    except (Unsupported, AttributeError, TypeError, ValueError) as reason:
        log.warning("%s runs one request at a time, because %s", type(model).__name__, reason)
        model.set_attn_implementation(own_attention)
        return SerialRunner(model)


def rounding_of(dtype: torch.dtype) -> float:
    """How far apart, as a share of their length, two computations of the same logits may be."""
    return 1e-3 if dtype == torch.float32 else 0.1


def agrees(logits: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    logits, expected = logits.float().cpu(), expected.float().cpu()  # a split model leaves them on different GPUs
    return bool((logits - expected).norm() <= rounding_of(dtype) * expected.norm())


def _trial_logits(model: Any, tokens: list[int]) -> torch.Tensor:
    """The logits after `tokens`, computed in two steps and behind another sequence."""
    runner = PackedRunner(model, cache_bytes=1 << 40)
    for keys in (tokens[::-1], tokens):
        runner.admit(Sequence(list(keys), {}, Decoding(1), 0, frozenset()))
    runner.forward([len(tokens) - 1] * 2)
    for sequence in runner.running:
        sequence.computed = len(tokens) - 1
    return runner.forward([1, 1])[1]
