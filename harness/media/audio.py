"""Audio of any rate and channel count, as mono samples that keep their rate with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from harness.media.headers import PADDING_SECONDS, MediaError, container
from harness.media.item import Media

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
        """WAV and FLAC have 16 bits a sample. MP3 and OGG have only some rates."""
        buffer = BytesIO()
        has_rate = {"MP3": self.rate in _MP3_RATES, "OGG": self.rate <= 192_000}.get(container, True)
        sound = self if has_rate else self.at(48_000)
        with soundfile.SoundFile(buffer, "w", sound.rate, 1, format=container) as file:
            for start in range(0, len(sound.samples), _BLOCK):  # libsndfile's Vorbis encoder crashes on a long write
                file.write(sound.samples[start : start + _BLOCK].clip(-1, 1))
        return buffer.getvalue()


def load_sound(media: Media) -> Sound:
    try:
        sound = decode_sound(media.read(), media.seconds)
    except MediaError as error:
        raise MediaError(f"the audio in {media.path} is unusable: {error}") from None
    return sound if media.until is None else Sound(sound.samples[: round(media.until * sound.rate)], sound.rate)


def decode_sound(data: bytes, seconds: float = 0.0) -> Sound:
    """`seconds` is its true length, if that is known. libsndfile stops where a header says."""
    try:
        with soundfile.SoundFile(BytesIO(data)) as file:
            blocks = iter(lambda: file.read(1 << 20, "float32", always_2d=True).mean(axis=1).tobytes(), b"")
            sound = Sound(np.frombuffer(bytearray().join(blocks), np.float32), file.samplerate)
        if seconds and abs(sound.seconds - seconds) > PADDING_SECONDS:
            sound = _from_container(data)
            if sound.seconds < seconds - PADDING_SECONDS:
                raise MediaError(f"only {sound.seconds:.1f} of its {seconds:.1f} s can be decoded")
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
        frames = (each for frame in (*_frames(opened), None) for each in to_floats.resample(frame))
        blocks = [frame.to_ndarray().mean(axis=0) for frame in frames]
    return Sound(np.concatenate([np.zeros(0, np.float32), *blocks]), rate)


def _frames(opened: Any) -> Iterator[Any]:
    import av

    for packet in opened.demux(audio=0):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            # Joined files have a second header in the middle. Real damage shows in the length.
            if opened.format.name not in ("mp3", "ogg"):
                raise
