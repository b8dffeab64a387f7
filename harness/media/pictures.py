"""Images, and the frames of videos, as upright RGB pictures."""

import math
import threading
from dataclasses import replace
from functools import lru_cache
from io import BytesIO

from PIL import Image, ImageChops, ImageOps, ImageStat

from harness.media.headers import MediaError, container, opened_image
from harness.media.item import Media

# A video's frames are asked for one by one, from several threads.
_decoding_video = threading.Lock()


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
            flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    except MediaError as error:
        raise MediaError(f"the image in {media.path} is unusable: {error}") from None
    return _within(flat.convert("RGB"), media.pixels)


def load_frames(media: Media) -> list[Image.Image]:
    """Spread evenly from the first frame to the last."""
    with _decoding_video:
        return _frames(media)


@lru_cache(2)
def _frames(media: Media) -> list[Image.Image]:
    import decord

    data, count = media.read(), media.frames or 1
    try:
        with container(BytesIO(data)) as opened:
            first = next(opened.decode(video=0), None)
            reader = decord.VideoReader(BytesIO(data), num_threads=1)
        places = [round(number * (len(reader) - 1) / max(1, count - 1)) for number in range(count)]
        frames = [_within(Image.fromarray(reader[place].asnumpy()), media.pixels) for place in places]
    except (MediaError, RuntimeError, IndexError, decord.DECORDError):
        raise MediaError(f"the video in {media.path} is damaged, or in a format that decord cannot read") from None
    # Phones store a rotation. decord applies only the older way of stating it.
    if first and first.rotation in (90, -90) and _is_unturned(frames[0], first.to_image()):
        return [frame.rotate(first.rotation, expand=True) for frame in frames]
    return frames


def _is_unturned(frame: Image.Image, stored: Image.Image) -> bool:
    if stored.width != stored.height:
        return (frame.width > frame.height) == (stored.width > stored.height)
    stored = stored.resize(frame.size)
    unturned, *turned = (
        sum(ImageStat.Stat(ImageChops.difference(frame, stored.rotate(by))).sum) for by in (0, 90, -90)
    )
    return unturned <= min(turned)


def _within(image: Image.Image, pixels: int | None) -> Image.Image:
    if pixels is None or image.width * image.height <= pixels:
        return image
    scale = math.sqrt(pixels / (image.width * image.height))
    return image.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale))))
