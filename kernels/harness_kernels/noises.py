"""Synthetic stand-ins for the four natural noises. They have the rough spectrum and rhythm of the real thing."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
_SECONDS = 8


@cache
def synthetic(kind: str) -> NDArray[np.float32]:
    time, rng = np.arange(_SECONDS * RATE) / RATE, np.random.default_rng(0)
    if kind == "rain":
        hiss = np.fft.irfft(
            np.fft.rfft(rng.normal(size=len(time))) / np.sqrt(1 + np.fft.rfftfreq(len(time), 1 / RATE) / 2000)
        )
        drop = np.exp(-time[:160] * 600) * np.sin(2 * np.pi * 2500 * time[:160])
        sound = hiss + np.convolve((rng.random(len(time)) < 0.004) * rng.exponential(2, len(time)), drop, "same")
    elif kind == "cry":
        wail = np.clip(np.sin(2 * np.pi * 0.75 * time) + 0.5, 0, 1)
        sound = wail * _harmonics(380 + 120 * wail + 15 * np.sin(2 * np.pi * 7 * time), 8)
    elif kind == "horn":
        blast = np.clip(20 * np.sin(2 * np.pi * 0.5 * time), 0, 1)
        sound = blast * (_harmonics(np.full_like(time, 420), 10) + _harmonics(np.full_like(time, 500), 10))
    elif kind == "music":
        notes = 220 * 2 ** (rng.choice([0, 3, 5, 7, 10, 12], 4 * _SECONDS) / 12).repeat(RATE // 4)
        bass = 110 * 2 ** (rng.choice([0, 5, 7], _SECONDS) / 12).repeat(RATE)
        sound = np.exp(-8 * (time % 0.25)) * _harmonics(notes, 5) + 0.5 * _harmonics(bass, 3)
    else:
        raise ValueError(f"no such noise: {kind!r}")
    return np.asarray(sound / np.abs(sound).max(), np.float32)


def _harmonics(hertz: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return np.asarray(np.sum([np.sin(number * phase) / number for number in range(1, count + 1)], axis=0))
