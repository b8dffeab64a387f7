"""Audio, images and video: references to them, and their decoding. Decoders are imported when they are used."""

from harness.media.headers import Kind, MediaError
from harness.media.item import Media, audio_file

__all__ = ["Kind", "Media", "MediaError", "audio_file"]
