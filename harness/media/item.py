"""A reference to encoded media. It is small, so requests carry it between processes and only a backend reads it."""

import struct
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any, BinaryIO

from harness.common.errors import InputError
from harness.media.headers import Kind, MediaError, read_header

_LARGEST_FILE = 2 << 30
_VIEW = ("until", "frames", "frame", "pixels")


def content_hash(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


@dataclass(frozen=True, slots=True)
class Media:
    """Two references are equal if a model would get the same input from both, wherever their files are.

    A model gets the audio up to `until` seconds, `frames` frames of a video or only its `frame`th of those, and at
    most `pixels` pixels of each. As audio, a video stands for its sound.
    """

    kind: Kind
    hash: str
    path: str = field(compare=False)
    offset: int = field(compare=False)
    size: int = field(compare=False)
    seconds: float = field(default=0.0, compare=False)
    has_sound: bool = field(default=False, compare=False)
    until: float | None = None
    frames: int | None = None
    frame: int | None = None
    pixels: int | None = None

    @classmethod
    def of_file(cls, kind: Kind, path: Path) -> "Media":
        """Checks the header and that the file is not cut short. Other damage shows when the file is decoded."""
        try:
            size = path.stat().st_size
            if not path.is_file() or not 0 < size <= _LARGEST_FILE:
                raise MediaError("it is not a file of between 1 byte and 2 GiB")
            with path.open("rb") as file:
                seconds, has_sound = read_header(kind, file)
                file.seek(0)
                hashed = file_digest(file, lambda: blake2b(digest_size=16)).hexdigest()
        except OSError as error:
            raise MediaError(error.strerror or str(error)) from None
        return cls(kind, hashed, str(path.absolute()), 0, size, seconds, has_sound)

    def read(self, opened: BinaryIO | None = None) -> bytes:
        """A caller that reads many items of one file can pass that file, `opened`."""
        if self.hash == SILENCE.hash:
            return _SILENT_SECOND
        try:
            with nullcontext(opened) if opened else Path(self.path).open("rb") as file:
                file.seek(self.offset)
                data = file.read(self.size)
        except OSError as error:
            raise MediaError(f"{self.path}: {error.strerror}") from None
        if content_hash(data) != self.hash:
            raise MediaError(f"{self.path} has changed since the run began")
        return data

    def described(self) -> dict[str, Any]:
        view = {name: value for name in _VIEW if (value := getattr(self, name)) is not None}
        return {"kind": self.kind, "hash": self.hash, **view}

    def as_images(self) -> tuple["Media", ...]:
        """A video's frames, for a model that takes no video. Other media stay as they are."""
        if self.kind != "video":
            return (self,)
        return tuple(replace(self, kind="image", frame=number) for number in range(self.frames or 1))


def audio_file(path: Path) -> Media:
    """A recording that the user named. If it is unusable, the command ends with an error that names the file."""
    try:
        return Media.of_file("audio", path)
    except MediaError as error:
        raise InputError(f"{path}: {error}") from None


_WAV_HEADER = (b"RIFF", 32_036, b"WAVEfmt ", 16, 1, 1, 16_000, 32_000, 2, 16, b"data", 32_000)
_SILENT_SECOND = struct.pack("<4sI8sIHHIIHH4sI", *_WAV_HEADER) + bytes(32_000)
SILENCE = Media("audio", content_hash(_SILENT_SECOND), "silence", 0, len(_SILENT_SECOND), 1.0, has_sound=True)
