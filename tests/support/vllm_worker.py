"""Mends the CPU build of vLLM inside its workers, which import this module when it is their `worker_extension_cls`.

That build's matrix product refuses a transposed input. Gemma 4's audio encoder gives it one in a step with one clip.
"""

from vllm import _custom_ops

_product = _custom_ops.onednn_mm
_custom_ops.onednn_mm = lambda handler, rows, bias: _product(handler, rows.contiguous(), bias)


class AnyStrides:
    """vLLM needs a class to name."""
