"""Audio of any rate and channel count, as mono samples that keep their rate with them."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from harness.media.headers import container
from harness.media.item import Media, MediaError

Samples = NDArray[np.float32]
MODEL_RATE = 16_000
_MP3_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_BLOCK = 1 << 16


@dataclass(frozen=True)
class Sound:
    samples: Samples
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def at(self, rate: int) -> "Sound":
        return self if rate == self.rate else Sound(soxr.resample(self.samples, self.rate, rate), rate)

    def encoded(self, container: str = "FLAC") -> bytes:
        """WAV and FLAC have 16 bits a sample. MP3 has only some rates."""
        buffer = BytesIO()
        sound = self.at(48_000) if container == "MP3" and self.rate not in _MP3_RATES else self
        with soundfile.SoundFile(buffer, "w", sound.rate, 1, format=container) as file:
            for start in range(0, len(sound.samples), _BLOCK):  # libsndfile's Vorbis encoder crashes on a long write
                file.write(sound.samples[start : start + _BLOCK].clip(-1, 1))
        return buffer.getvalue()


def load_sound(media: Media) -> Sound:
    try:
        sound = decode_sound(media.read())
    except MediaError as error:
        raise MediaError(f"the audio in {media.path} is unusable: {error}") from None
    return sound if media.until is None else Sound(sound.samples[: round(media.until * sound.rate)], sound.rate)


def decode_sound(data: bytes) -> Sound:
    try:
        with soundfile.SoundFile(BytesIO(data)) as file:
            blocks = iter(lambda: file.read(1 << 20, "float32", always_2d=True).mean(axis=1).tobytes(), b"")
            sound = Sound(np.frombuffer(bytearray().join(blocks), np.float32), file.samplerate)
    except soundfile.SoundFileError:
        sound = _from_container(data)
    if not len(sound.samples) or not np.isfinite(sound.samples).all():
        raise MediaError("it holds no samples, or some that are not numbers")
    return sound


def _from_container(data: bytes) -> Sound:
    """M4A, and the sound of a video."""
    import av

    with container(BytesIO(data)) as opened:
        if not opened.streams.audio:
            raise MediaError("it holds no audio")
        rate = opened.streams.audio[0].rate
        to_floats = av.AudioResampler(format="fltp", rate=rate)
        frames = (each for frame in (*opened.decode(audio=0), None) for each in to_floats.resample(frame))
        blocks = [frame.to_ndarray().mean(axis=0) for frame in frames]
    return Sound(np.concatenate([np.zeros(0, np.float32), *blocks]), rate)
