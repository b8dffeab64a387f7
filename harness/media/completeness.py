"""Whether a file ends before its own headers say that it should. Decoders play what is left, and report no fault."""

import re
from collections.abc import Sequence
from io import SEEK_CUR, SEEK_END
from itertools import pairwise
from typing import IO, NamedTuple

# A program that writes to a pipe cannot go back to fill in a size, and declares about 2 or 4 GiB.
_PLACEHOLDER_BYTES = 0x7F00_0000
_SLACK_SECONDS = 0.3
_SLACK_BYTES = 64  # some writers count the header as data
# libsndfile shortens a size that exceeds the file, and says so only in its log. The second form is RF64's and W64's.
_SHORTENED = re.compile(r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_LONGEST_MP3_FRAME = 1441
_MP3_FRAME_COUNT = re.compile(rb"(?:(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f]|VBRI.{10})(.{4})", re.DOTALL)
_MP3_SLACK_FRAMES = 2  # encoders differ on whether the frame that holds the count is counted
_LONGEST_FRAME_HEADER = 9
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_OGG_PAGE_HEADER = 27
_OGG_LAST_PAGE = 0x04
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_HEADER_BYTES = 1 << 16
_MATROSKA_SEGMENT = 0x0853_8067


class Packet(NamedTuple):
    """Times are in seconds. `position` is in bytes, and `opening` is the first three of them."""

    stream: int
    start: float
    seconds: float
    position: int
    size: int
    opening: bytes
    is_partial: bool


def pcm_is_cut(log: str) -> bool:
    """For WAV, AIFF and their relatives, from libsndfile's `log` of the header."""
    sizes = ((int(declared), int(found)) for declared, found in _SHORTENED.findall(log))
    return any(found + _SLACK_BYTES < declared < _PLACEHOLDER_BYTES for declared, found in sizes)


def is_cut(file: IO[bytes], demuxer: str, packets: Sequence[Packet], declared_seconds: float) -> bool:
    """For a file that FFmpeg has read into `packets`."""
    match demuxer.partition(",")[0]:
        case "mp3":
            return _mp3_is_cut(file, packets) or _ends_inside_a_header(file, packets[-1])
        case "ogg":
            return _ogg_is_cut(file)
        case "wav" | "avi":
            return _riff_is_cut(file)
        case "asf":
            return _asf_is_cut(file)
        case "aac":
            return _adts_is_cut(file, packets[-1]) or _ends_inside_a_header(file, packets[-1])
        case "mpegts" if all(file.seek(0, SEEK_END) % size for size in _TRANSPORT_PACKET_SIZES):
            return True
        case "matroska":
            return _matroska_is_cut(file)
        case "mov" | "flac" | "flv" if _ends_early(packets, declared_seconds):
            return True
    return packets[-1].is_partial


def _ends_early(packets: Sequence[Packet], declared_seconds: float) -> bool:
    # A picture may stay until the end without its packet saying so.
    pauses = (after - before for before, after in pairwise(sorted(each.start for each in packets)))
    return max(each.start + each.seconds for each in packets) < declared_seconds - max([_SLACK_SECONDS, *pauses])


def _mp3_is_cut(file: IO[bytes], frames: Sequence[Packet]) -> bool:
    """Most encoders state the number of frames in the first one. Without it, only a partial last frame shows a cut."""
    file.seek(start := max(0, frames[0].position - _LONGEST_MP3_FRAME))
    count = _MP3_FRAME_COUNT.search(file.read(max(0, frames[0].position - start)))
    if count and (declared := int.from_bytes(count[1])):
        return len(frames) < declared - _MP3_SLACK_FRAMES
    # A frame's first three bytes decide its size.
    last = frames[-1]
    return last.size < min((each.size for each in frames[:-1] if each.opening == last.opening), default=0)


def _ends_inside_a_header(file: IO[bytes], last: Packet) -> bool:
    """FFmpeg drops the first few bytes of a frame of MP3 or AAC, or passes them on as a packet."""
    file.seek(last.position + (last.size if last.size > _LONGEST_FRAME_HEADER else 0))
    rest = file.read(_LONGEST_FRAME_HEADER + 1)
    return rest.startswith(b"\xff") and len(rest) <= _LONGEST_FRAME_HEADER


def _ogg_is_cut(file: IO[bytes]) -> bool:
    """Ogg states no length, but each page states its size, and whether it is the last."""
    size, position, has_ended = file.seek(0, SEEK_END), 0, False
    while position < size:
        file.seek(position)
        header = file.read(_OGG_PAGE_HEADER)
        if not b"OggS".startswith(header[:4]):  # a tag after the last page, or the zeros of an unfinished download
            return not has_ended
        if len(header) < _OGG_PAGE_HEADER:
            return True
        has_ended = bool(header[5] & _OGG_LAST_PAGE)
        position += _OGG_PAGE_HEADER + header[-1] + sum(file.read(header[-1]))
    return position > size


def _riff_is_cut(file: IO[bytes]) -> bool:
    """For an AVI, and for a WAV whose codec libsndfile lacks."""
    file.seek(4)
    declared = int.from_bytes(file.read(4), "little")
    return file.seek(0, SEEK_END) + _SLACK_BYTES < declared < _PLACEHOLDER_BYTES


def _asf_is_cut(file: IO[bytes]) -> bool:
    """The file's properties have its size, 24 bytes after their id. A broadcast leaves it at 0."""
    file.seek(0)
    properties = file.read(_ASF_HEADER_BYTES).partition(_ASF_FILE_PROPERTIES)[2]
    return file.seek(0, SEEK_END) + _SLACK_BYTES < int.from_bytes(properties[24:32], "little") < _PLACEHOLDER_BYTES


def _adts_is_cut(file: IO[bytes], last: Packet) -> bool:
    """Bare AAC states no length, but 13 bits of each frame's header state its size."""
    file.seek(last.position + 3)
    return last.opening.startswith(b"\xff") and last.size < int.from_bytes(file.read(3)) >> 5 & 0x1FFF


def _matroska_is_cut(file: IO[bytes]) -> bool:
    """A browser's WebM states no length, but the blocks within its segment and its clusters state their sizes."""

    def number() -> tuple[int, bool]:
        """Read a variable-length integer, and whether it stands for "unknown".

        Its leading zeros count its further bytes. It is "unknown" if all the bits of its value are set.
        """
        first = int.from_bytes(file.read(1))
        more = min(7, 8 - first.bit_length())
        rest, mask = file.read(more), (1 << 7 * (more + 1)) - 1
        file.seek(more - len(rest), SEEK_CUR)
        value = int.from_bytes(bytes([first]) + rest) & mask
        return value, value == mask

    size, position = file.seek(0, SEEK_END), file.seek(0)
    while position < size:
        (name, _), (length, is_unknown) = number(), number()
        position = file.seek(0 if is_unknown else min(length, size), SEEK_CUR)
        if name == _MATROSKA_SEGMENT and not is_unknown:  # padding may follow it
            break
    return position > size
