"""CUDA graphs. Python needs longer to launch the kernels of a decoding step than a GPU needs to run them."""

import gc
import logging
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import torch

log = logging.getLogger(__name__)

Inputs = dict[str, torch.Tensor]


class Graphs:
    """Records a function's kernels once for each key, and replays them from then on.

    For one key, the function must launch the same kernels on the same memory, apart from its inputs.
    """

    def __init__(self, device: torch.device) -> None:
        self.is_possible = True
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, Inputs, torch.Tensor]] = {}
        self._outputs: dict[torch.Size, torch.Tensor] = {}
        self._memory = torch.cuda.graph_pool_handle()

    def forget(self) -> None:
        """Call it when memory that the function uses has moved."""
        self._recorded, self._outputs, self._memory = {}, {}, torch.cuda.graph_pool_handle()

    def run(self, key: Hashable, function: Callable[[Inputs], torch.Tensor], inputs: Inputs) -> torch.Tensor:
        """The function's result, which the next call may overwrite."""
        key = (key, *((name, tensor.shape) for name, tensor in inputs.items()))
        with torch.cuda.device(self._device):
            if key not in self._recorded:
                return self._record(key, function, inputs)
            graph, fixed_inputs, output = self._recorded[key]
            for name, tensor in inputs.items():
                fixed_inputs[name].copy_(tensor)
            graph.replay()
        return output

    def _record(self, key: Hashable, function: Callable[[Inputs], torch.Tensor], inputs: Inputs) -> torch.Tensor:
        """Recording runs nothing, so an ordinary call gives the result. That call also compiles what it needs."""
        fixed_inputs = {name: tensor.clone() for name, tensor in inputs.items()}
        result, waits = _watched(function, inputs)
        if waits:
            log.warning("the model waits for the GPU within a step, so it runs without CUDA graphs, and slower")
            self.is_possible = False
            return result
        # Graphs never run side by side, so they share their working memory and, where the shape agrees, their output.
        graph, output = torch.cuda.CUDAGraph(), self._outputs.setdefault(result.shape, torch.empty_like(result))
        with torch.cuda.stream(self._stream), _no_garbage_collection():
            graph.capture_begin(self._memory, capture_error_mode="thread_local")
            try:
                output.copy_(function(fixed_inputs))
            finally:
                graph.capture_end()
        self._recorded[key] = graph, fixed_inputs, output
        return result


def _watched(function: Callable[[Inputs], torch.Tensor], inputs: Inputs) -> tuple[torch.Tensor, bool]:
    """The function's result, and whether the host waited for the GPU, which a recording cannot do."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            result = function(inputs)
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return result, any("synchronizing CUDA operation" in str(warning.message) for warning in caught)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Destroying an old graph would spoil the one that is being recorded."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
