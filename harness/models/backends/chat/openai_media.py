"""Media as the content parts of OpenAI's chat protocol. A video goes as its frames."""

from base64 import b64encode
from io import BytesIO
from typing import Any

from harness.media import Media


def content_part(media: Media) -> dict[str, Any]:
    if media.kind == "audio":
        from harness.media.audio import load_sound

        data = b64encode(load_sound(media).encoded("WAV")).decode()
        return {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}
    from harness.media.pictures import load_picture

    buffer = BytesIO()
    load_picture(media).save(buffer, "PNG")
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"}}


def size_of(part: dict[str, Any]) -> int:
    return sum(map(len, part[part["type"]].values()))
