"""Random weights that are the same on every machine and with every version of torch and transformers.

A layout maps each weight's name to its shape. Reference outputs are stored for checkpoints drawn this way.
"""

import math
import zlib

import numpy as np
import torch


def noise(name, shape):
    """Standard normal values that depend only on the name and shape. numpy has frozen `RandomState`'s stream."""
    return np.random.RandomState(zlib.crc32(f"{name} {tuple(shape)}".encode())).standard_normal(shape)


def drawn(layout, dtype="float32", gain=1.6):
    """The default gain is large, so that outputs depend on the whole input and a fault anywhere changes them."""

    def values(name, shape):
        if len(shape) > 1:
            return gain * noise(name, shape) / math.sqrt(math.prod(shape[1:]))
        is_scale_of_a_norm = name.endswith(".weight")
        return is_scale_of_a_norm + 0.1 * noise(name, shape)

    return {
        name: torch.from_numpy(values(name, shape).astype(np.float32)).to(getattr(torch, dtype))
        for name, shape in layout.items()
    }


def linear(name, outputs, inputs, bias=True):
    return {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if bias else {})


def norm(name, width):
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


def prefixed(prefix, weights):
    return {prefix + name: value for name, value in weights.items()}


def repeated(prefix, count, layer):
    return {f"{prefix}.{number}.{name}": shape for number in range(count) for name, shape in layer.items()}
