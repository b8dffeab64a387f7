"""Triton versions of the vocoder's step and of the waveform chain, each in one pass over memory.

Triton launches on the current GPU, wherever the tensors lie, so each launch first selects theirs.
"""

import torch
import triton
import triton.language as tl

from harness_kernels.waveform import TONE_AMPLITUDE, Shaping

_BINS_AT_ONCE = 128
_SAMPLES_AT_ONCE = 1024


@triton.jit
def _polar(spectra, places, inside):  # type: ignore[no-untyped-def]
    real = tl.load(spectra + 2 * places, inside, other=0.0) + 1e-18
    imaginary = tl.load(spectra + 2 * places + 1, inside, other=0.0)
    magnitude = tl.maximum(tl.sqrt(real * real + imaginary * imaginary), 1e-18)
    return magnitude, real / magnitude, imaginary / magnitude


@triton.jit
def _advance(spectra, before, past, result, frames, count, bins, block: tl.constexpr):  # type: ignore[no-untyped-def]
    clip = tl.program_id(0).to(tl.int64)
    own = tl.program_id(1) * block + tl.arange(0, block)
    inside = own < bins
    _, real, imaginary = _polar(spectra, clip * frames * bins + own, inside)
    row = clip * count
    while row < (clip + 1) * count:
        places = (clip * frames + tl.load(before + row)) * bins + own
        first, first_real, first_imaginary = _polar(spectra, places, inside)
        second, second_real, second_imaginary = _polar(spectra, places + bins, inside)
        magnitude = first + tl.load(past + row) * (second - first)
        tl.store(result + 2 * (row * bins + own), magnitude * real, inside)
        tl.store(result + 2 * (row * bins + own) + 1, magnitude * imaginary, inside)
        step_real = second_real * first_real + second_imaginary * first_imaginary
        step_imaginary = second_imaginary * first_real - second_real * first_imaginary
        real, imaginary = real * step_real - imaginary * step_imaginary, real * step_imaginary + imaginary * step_real
        row += 1


def advance(spectra: torch.Tensor, before: torch.Tensor, past: torch.Tensor) -> torch.Tensor:
    (clips, frames, bins), count = spectra.shape, before.shape[1]
    result = torch.empty(clips, count, bins, 2, device=spectra.device)
    inputs = (each.contiguous() for each in (torch.view_as_real(spectra), before, past))
    with torch.cuda.device_of(spectra):
        _advance[clips, triton.cdiv(bins, _BINS_AT_ONCE)](*inputs, result, frames, count, bins, _BINS_AT_ONCE)
    return torch.view_as_complex(result)


@triton.jit
def _shape(  # type: ignore[no-untyped-def]
    clips, noise, lengths, rates, gains, starts, ends, fades, hertz, result, clipped, width, peak, block: tl.constexpr
):
    clip = tl.program_id(1).to(tl.int64)
    time = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    length, rate, fade = tl.load(lengths + clip), tl.load(rates + clip), tl.load(fades + clip)
    inside, places = time < length, clip * width + time
    ramp = tl.minimum(time, length - time).to(tl.float32) / tl.maximum(fade, 1).to(tl.float32)
    value = tl.load(clips + places, inside, other=0.0) * tl.load(gains + clip)
    value *= tl.where(fade > 0, tl.minimum(ramp, 1.0), 1.0)
    value = tl.where((time >= tl.load(starts + clip)) & (time < tl.load(ends + clip)), 0.0, value)
    turn = (time * tl.load(hertz + clip) % rate).to(tl.float32) / rate.to(tl.float32)
    value += tl.load(noise + places, inside, other=0.0) + peak * tl.sin(6.283185307179586 * turn)
    tl.atomic_add(clipped + clip, tl.sum(((tl.abs(value) > 1.0) & inside).to(tl.int32), axis=0))
    tl.store(result + places, tl.minimum(tl.maximum(value, -1.0), 1.0), inside)


def shape(clips: torch.Tensor, noise: torch.Tensor, shaping: Shaping) -> tuple[torch.Tensor, torch.Tensor]:
    count, width = clips.shape
    result, clipped = torch.zeros_like(clips), torch.zeros(count, dtype=torch.int32, device=clips.device)
    grid = (triton.cdiv(width, _SAMPLES_AT_ONCE), count)
    with torch.cuda.device_of(clips):
        _shape[grid](clips, noise, *shaping, result, clipped, width, TONE_AMPLITUDE, _SAMPLES_AT_ONCE)
    return result, clipped
