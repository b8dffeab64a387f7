"""Filters that a defense puts in front of a model. Both keep a clip's length and timing."""

import torch
from torch.nn.functional import avg_pool2d, pad

_ORDER = 8
_FRAME_SECONDS = 0.032
_QUIET_SHARE = 0.2
# Noise alone has exponentially distributed power in a bin, so its mean is this many times that quantile.
_MEAN_OVER_QUIET = 4.48


def band_pass(samples: torch.Tensor, rate: int, low: float, high: float) -> torch.Tensor:
    """The gain of a Butterworth filter, with no change of phase."""
    size = len(samples) + rate // 4  # so that the ringing at one end does not wrap around to the other
    hertz = torch.fft.rfftfreq(size, 1 / rate, dtype=torch.float64, device=samples.device).clamp_min(1e-6)
    gain = ((1 + (low / hertz) ** (2 * _ORDER)) * (1 + (hertz / high) ** (2 * _ORDER))).rsqrt()
    return torch.as_tensor(torch.fft.irfft(torch.fft.rfft(samples, size) * gain.float(), size)[: len(samples)])


def denoise(samples: torch.Tensor, rate: int, reduction: float) -> torch.Tensor:
    """Spectral subtraction of steady noise, by at most `reduction` dB. A bin's quiet frames give its noise."""
    frame = 4 * max(1, round(_FRAME_SECONDS * rate / 4))
    window, length = torch.hann_window(frame, device=samples.device), max(len(samples), frame)
    spectrum = torch.stft(pad(samples, (0, length - len(samples))), frame, window=window, return_complex=True)
    power = spectrum.abs().square()
    noise = _MEAN_OVER_QUIET * power.kthvalue(1 + int(_QUIET_SHARE * power.shape[1]), keepdim=True).values
    smoothed = avg_pool2d(power[None], 3, 1, 1, count_include_pad=False)[0]
    gain = (1 - noise / smoothed.clamp_min(1e-20)).clamp_min(10 ** (-reduction / 20))
    return torch.istft(spectrum * gain, frame, window=window, length=length)[: len(samples)]
