"""Resampling by any ratio, with the low-pass filter that keeps high frequencies from folding down."""

import math

import soxr
import torch

_ZERO_CROSSINGS = 32
_PASSED = 0.94
_TAPS_AT_ONCE = 1 << 24


def resample(clip: torch.Tensor, ratio: float, length: int) -> torch.Tensor:
    """`ratio` is the new rate over the old. The result is cut or padded to `length`."""
    if not clip.is_cpu:
        return windowed_sinc(clip, ratio, length)
    resampled = torch.from_numpy(soxr.resample(clip.numpy(), 1.0, ratio))
    return torch.nn.functional.pad(resampled, (0, length - len(resampled)))


def windowed_sinc(clip: torch.Tensor, ratio: float, length: int) -> torch.Tensor:
    """For a GPU, where soxr would need the clip to be copied back and forth."""
    cutoff = _PASSED * min(1.0, ratio)
    reach = math.ceil(_ZERO_CROSSINGS / cutoff)
    padded = torch.nn.functional.pad(clip, (reach, reach + 1 + max(0, math.ceil(length / ratio) - len(clip))))
    neighbours = padded.unfold(0, 2 * reach + 1, 1)
    offsets = torch.arange(-reach, reach + 1, device=clip.device)
    pieces = []
    for places in (torch.arange(length, device=clip.device, dtype=torch.float64) / ratio).split(_TAPS_AT_ONCE // reach):
        distances = offsets - places.frac().float()[:, None]
        angle = math.pi * distances / (reach + 1)
        blackman = 0.42 + 0.5 * angle.cos() + 0.08 * (2 * angle).cos()
        pieces.append((neighbours[places.long()] * torch.sinc(cutoff * distances) * blackman).sum(1) * cutoff)
    return torch.cat(pieces)
