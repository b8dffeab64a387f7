"""Linear layers with weights laid out for oneDNN once, instead of at every call.

A decoding step multiplies a few rows by every weight, so on a CPU that repacking is much of its cost.
"""

import torch

from harness.models.backends.heap import release_freed_memory

_TYPICAL_ROWS = 32


class PrepackedLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def prepack_linears(model: torch.nn.Module) -> None:
    """Does nothing on a build of torch that lacks these private operators."""
    if not (torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")):
        return
    # Names and not modules, so that each original weight is freed as soon as it is replaced.
    names = [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]
    for name in names:
        linear = model.get_submodule(name)
        assert isinstance(linear, torch.nn.Linear)
        if linear.weight.dtype == torch.float32 and linear.weight.is_cpu:
            model.set_submodule(name, PrepackedLinear(linear))
            release_freed_memory()
