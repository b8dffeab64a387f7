"""Audio, images and video: references to them, and their decoding. Decoders are imported when they are used."""

from harness.media.item import Kind, Media, MediaError

__all__ = ["Kind", "Media", "MediaError"]
