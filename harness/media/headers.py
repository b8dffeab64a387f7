"""What a file's header says, and the one way in which containers are opened."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal

Kind = Literal["audio", "image", "video"]
LONGEST_SECONDS = 3600
PADDING_SECONDS = 0.3  # an encoder may add this much silence
MOST_PIXELS = 80_000_000
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
# FFmpeg is limited to these, since it would also read playlists, which name other files and addresses.
_CONTAINERS = "mov,matroska,avi,ogg,mp3,aac,wav,flac,mpeg,mpegts,flv,asf,gif"


class MediaError(Exception):
    """The file is missing or cannot be decoded."""


@contextmanager
def container(file: IO[bytes]) -> Iterator[Any]:
    import av

    file.seek(0)
    try:
        with av.open(file, "r", options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore") as opened:
            yield opened
    except (av.FFmpegError, EOFError, ValueError):
        raise MediaError("it is damaged, or not in a known format") from None


def read_header(kind: Kind, file: IO[bytes]) -> tuple[float, bool]:
    """The file's length in seconds, and whether it has sound."""
    if kind == "image":
        with opened_image(file):
            return 0.0, False
    seconds, has_sound = _duration(kind, file)
    if not 0 < seconds <= LONGEST_SECONDS:
        raise MediaError(f"it lasts {seconds:g} s, and must last more than 0 and at most {LONGEST_SECONDS}")
    return round(seconds, 3), has_sound


def _duration(kind: Kind, file: IO[bytes]) -> tuple[float, bool]:
    if kind == "audio":
        import soundfile

        with suppress(soundfile.SoundFileError):
            # A stream that was written without its length declares none, or an endless one.
            if 0 < (info := soundfile.info(file)).duration <= LONGEST_SECONDS:
                return _by_packets(file, info.duration) if info.format in ("MP3", "OGG") else info.duration, True
    with container(file) as opened:
        streams = getattr(opened.streams, kind)
        if not streams:
            raise MediaError(f"it holds no {kind}")
        if opened.duration:
            return opened.duration / 1e6, bool(opened.streams.audio)
        ends = (((packet.pts or 0) + (packet.duration or 0)) * packet.time_base for packet in opened.demux(streams[0]))
        return float(max(ends, default=0)), bool(opened.streams.audio)


def _by_packets(file: IO[bytes], declared: float) -> float:
    """A header's length is a guess for a streamed MP3, and covers only the first of joined files."""
    with container(file) as opened:
        lengths = ((packet.duration or 0) * packet.time_base for packet in opened.demux(audio=0))
        seconds = float(sum(each for each in lengths if each < LONGEST_SECONDS))  # a length can overflow at a join
    return declared if abs(seconds - declared) <= PADDING_SECONDS else seconds


@contextmanager
def opened_image(file: IO[bytes]) -> Iterator[Any]:
    from PIL import Image

    try:
        with Image.open(file, formats=IMAGE_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise MediaError(f"it has more than {MOST_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise MediaError(f"it is damaged, or not one of {', '.join(IMAGE_FORMATS)}") from None
