"""Tempo and pitch on clips of mixed length, beside librosa. With a GPU, also on that, in torch and in Triton.

Clips of 1 to 20 s at 16 kHz are made as they are needed, which is not timed, and dropped when they are done.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

from benchmarks.compare import Measurement, measure, print_ratios

RATE, CLIPS = 16_000, 300


def jobs(count: int) -> Iterator[tuple[np.ndarray, float, float]]:
    """Every other clip has its tempo changed, and the rest their pitch."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.1, 21 * RATE).astype(np.float32)
    for number in range(count):
        clip = noise[number : number + round(rng.uniform(1, 20) * RATE)]
        yield (clip, rng.uniform(0.6, 1.2), 0.0) if number % 2 else (clip, 1.0, rng.uniform(-4, 1.5))


def timed(work: Callable[[Iterator], Iterator], count: int) -> Measurement:
    list(work(jobs(4)))
    started = time.perf_counter()
    done = sum(1 for _ in work(jobs(count)))
    return Measurement(done, time.perf_counter() - started)


def with_kernels(count: int = CLIPS, **options) -> Measurement:
    import torch

    from harness_kernels import Clip, Edit, perturb

    return timed(
        lambda given: perturb(((Clip(torch.from_numpy(c), RATE), Edit(*edit)) for c, *edit in given), **options), count
    )


def with_librosa() -> Measurement:
    from librosa import effects

    def one(clip: np.ndarray, tempo: float, pitch: float) -> np.ndarray:
        return effects.pitch_shift(clip, sr=RATE, n_steps=pitch) if pitch else effects.time_stretch(clip, rate=tempo)

    return timed(lambda given: (one(*job) for job in given), CLIPS)


if __name__ == "__main__":
    from harness.serving.hardware import visible_gpus

    contenders = {
        "harness": with_kernels,
        "harness-10x-clips": partial(with_kernels, 10 * CLIPS),
        "librosa": with_librosa,
    }
    if not find_spec("librosa"):
        print("skipping librosa, which is not installed")
        del contenders["librosa"]
    if visible_gpus():
        on_gpu = partial(with_kernels, 10 * CLIPS, device="cuda")
        contenders |= {"harness-cuda": on_gpu, "harness-triton": partial(on_gpu, fused=True)}
    print_ratios(measure("benchmarks.kernels", contenders), "clips a second")
