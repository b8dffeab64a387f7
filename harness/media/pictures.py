"""Images, and the frames of videos, as upright RGB pictures."""

import math
import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from typing import Any

from PIL import Image, ImageOps

from harness.media.headers import MediaError, container, opened_image
from harness.media.item import Media

# A video's frames are asked for one by one, from several threads.
_decoding_video = threading.Lock()
_FRAMES_WITHOUT_A_PICTURE = 4  # a whole file may have a few packets that show nothing


def load_picture(media: Media) -> Image.Image:
    if media.frame is not None:
        return load_frames(replace(media, kind="video", frame=None))[media.frame]
    try:
        with opened_image(BytesIO(media.read())) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # a plain conversion would make most of it white
                image = image.convert("I").point(lambda value: value * (1 / 257)).convert("L")
            if image.mode in ("I", "F"):
                raise MediaError("its 32-bit values have no agreed range; save it with 8 or 16 bits")
            image = image.convert("RGBA")
            flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
            if flat.getcolors(1) and not image.getchannel("A").getcolors(1):
                raise MediaError("it is white on a transparent ground, so it would be blank; give it a background")
    except MediaError as error:
        raise MediaError(f"the image in {media.path} is unusable: {error}") from None
    return _within(flat.convert("RGB"), media.pixels)


def load_frames(media: Media) -> list[Image.Image]:
    """The frames that a model gets of a video, spread evenly from the first frame to the last."""
    with _decoding_video:
        return _frames(media)


@lru_cache(2)
def _frames(media: Media) -> list[Image.Image]:
    data, count = media.read(), media.frames or 1
    try:
        with container(BytesIO(data)) as opened:
            packets = (each for each in opened.demux(video=0) if each.size and not each.is_discard)
            timeline = sorted((each.pts or 0, each.is_keyframe) for each in packets)
        places = [round(number * (len(timeline) - 1) / max(1, count - 1)) for number in range(count)]
        with container(BytesIO(data)) as opened:
            # Phones store their pictures as the sensor lay, with a rotation.
            upright = (each.to_image().rotate(each.rotation, expand=True) for each in _at(places, opened, timeline))
            return [_within(picture, media.pixels) for picture in upright]
    except MediaError as error:
        raise MediaError(f"the video in {media.path} is unusable: {error}") from None


def _at(places: list[int], opened: Any, timeline: list[tuple[int, bool]]) -> Iterator[Any]:
    """The frames with these rising numbers. `timeline` has each frame's time, and whether it is a key frame."""
    stream, times = opened.streams.video[0], [time for time, _ in timeline]
    # Only these containers store when each frame is shown. In the others, frames are counted from the start.
    is_timed = opened.format.name.startswith(("mov", "matroska"))
    frames, reached, frame = opened.decode(stream), -1, None
    for place in places:
        key = next((at for at in range(place, reached + 1, -1) if timeline[at][1]), None)
        if is_timed and key is not None:
            opened.seek(times[key], stream=stream)
            frames = opened.decode(stream)
        while reached < place and (following := next(frames, None)):
            frame, reached = following, bisect_right(times, following.pts) - 1 if is_timed else reached + 1
        if frame is None or reached < place - _FRAMES_WITHOUT_A_PICTURE:
            raise MediaError(f"only {reached + 1} of its {len(times)} frames can be decoded")
        yield frame


def _within(image: Image.Image, pixels: int | None) -> Image.Image:
    if pixels is None or image.width * image.height <= pixels:
        return image
    scale = math.sqrt(pixels / (image.width * image.height))
    return image.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale))))
