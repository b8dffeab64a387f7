"""Media as backends need them, decoded off the event loop."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from harness.media import Media, MediaError
from harness.models.calls import CallFailed, ContextOverflow, Request

T = TypeVar("T")
_SHORTEST_SECONDS = 0.1  # below this, some encoders give no token at all
_HEADER_ERROR_SECONDS = 0.1


async def off_the_loop(work: Callable[..., T], *arguments: Any) -> T:
    try:
        return await asyncio.to_thread(work, *arguments)
    except MediaError as error:
        raise CallFailed(str(error)) from None


def decoded(media: Media, longest_audio: float | None = None) -> Any:
    """Samples at 16 kHz, a picture, or a video's pictures."""
    if media.kind != "audio":
        from harness.media import pictures

        return pictures.load_picture(media) if media.kind == "image" else pictures.load_frames(media)
    import numpy as np

    from harness.media.audio import MODEL_RATE, load_sound

    sound = load_sound(media).at(MODEL_RATE)
    # Episodes go by a file's header, which may understate its length. A feature extractor would cut it silently.
    if longest_audio and sound.seconds > longest_audio + _HEADER_ERROR_SECONDS:
        raise ContextOverflow(f"a clip of {sound.seconds:.1f} s exceeds the model's window of {longest_audio:g} s")
    samples = sound.samples[: round(longest_audio * MODEL_RATE) if longest_audio else None]
    return np.pad(samples, (0, max(0, round(_SHORTEST_SECONDS * MODEL_RATE) - len(samples))))


def with_frames_as_images(request: Request) -> Request:
    if not any(media.kind == "video" for media in request.media):
        return request
    messages = [
        replace(message, media=tuple(image for media in message.media for image in media.as_images()))
        for message in request.messages
    ]
    return replace(request, messages=tuple(messages))
