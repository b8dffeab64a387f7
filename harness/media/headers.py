"""What a file's header says, and the one way in which containers are opened."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal

from harness.media.completeness import Packet, is_cut, pcm_is_cut

Kind = Literal["audio", "image", "video"]
LONGEST_SECONDS = 3600
PADDING_SECONDS = 0.3  # an encoder may add this much silence
MOST_PIXELS = 80_000_000
IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
# FFmpeg is limited to these, since it would also read playlists, which name other files and addresses.
_CONTAINERS = "mov,matroska,avi,ogg,mp3,aac,wav,flac,mpeg,mpegts,flv,asf,gif"


class MediaError(Exception):
    """The file is missing, cut short or silent, or cannot be decoded."""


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
            info = soundfile.info(file)
            if pcm_is_cut(info.extra_info):
                raise MediaError(f"it is cut short, after {info.duration:.1f} s")
            # A stream that was written without its length declares none, or an endless one.
            if 0 < info.duration <= LONGEST_SECONDS:
                is_in_packets = info.format in ("MP3", "OGG", "FLAC")
                return _by_packets(file, info.duration) if is_in_packets else info.duration, True
    with container(file) as opened:
        if not getattr(opened.streams, kind):
            raise MediaError(f"it holds no {kind}")
        seconds = _span(_whole_packets(file, opened))
        is_guess = not opened.duration or opened.format.name == "aac"  # FFmpeg goes by the first frames' bit rate
        return seconds if is_guess else opened.duration / 1e6, bool(opened.streams.audio)


def _by_packets(file: IO[bytes], declared: float) -> float:
    """The length in seconds, added up from the packets.

    A header's length is a guess for a streamed MP3, and covers only the first of joined files.
    """
    with container(file) as opened:
        packets = [each for each in _whole_packets(file, opened) if each.stream == opened.streams.audio[0].index]
    seconds = sum(each.seconds for each in packets if each.seconds < LONGEST_SECONDS)  # one can overflow at a join
    return declared if abs(seconds - declared) <= PADDING_SECONDS else seconds


def _whole_packets(file: IO[bytes], opened: Any) -> list[Packet]:
    """The packets of a file that is not cut short. Cover pictures are left out."""
    import av

    packets = [
        Packet(
            each.stream.index,
            float((each.pts or each.dts or 0) * each.time_base),
            float((each.duration or 0) * each.time_base),
            each.pos or 0,
            each.size,
            bytes(memoryview(each)[:3]),
            each.is_corrupt,
        )
        for each in opened.demux()
        if each.size and av.stream.Disposition.attached_pic not in each.stream.disposition
    ]
    if not packets or is_cut(file, opened.format.name, packets, (opened.duration or 0) / 1e6):
        raise MediaError(f"it is cut short, after {_span(packets):.1f} s")
    return packets


def _span(packets: list[Packet]) -> float:
    start = max(0.0, min((each.start for each in packets), default=0.0))
    return max([start, *(each.start + each.seconds for each in packets)]) - start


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
