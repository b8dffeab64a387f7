"""Copies to a GPU that leave the host free to go on."""

from typing import Any

import torch


def uploaded(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Copy values to a GPU without waiting. A plain `to`, or a list used as an index, waits for all queued work."""
    tensor = torch.as_tensor(values, dtype=dtype)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" and tensor.is_cpu else tensor
