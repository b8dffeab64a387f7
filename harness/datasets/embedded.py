"""Clips and pictures that lie inside a goal file. Each is written out once, under a name that is its hash."""

from pathlib import Path

from harness.common.errors import InputError
from harness.common.writing import replacing
from harness.media.item import content_hash

PREFIX = "embedded:"


def extract(data: bytes) -> str:
    """The name by which a goal refers to the data. It is the same on every machine."""
    path = path_of(name := PREFIX + content_hash(data))
    try:
        if not (path.is_file() and path.read_bytes() == data):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(data)
    except OSError as error:
        raise InputError(
            f"its media cannot be unpacked into {path.parent}: {error.strerror}; set HF_ASSETS_CACHE to another folder"
        ) from None
    return name


def path_of(name: str) -> Path:
    """Where an extracted file lies: in Hugging Face's cache, which a cluster's nodes already share for the models."""
    from huggingface_hub import constants  # slow to import

    return Path(constants.HF_ASSETS_CACHE, "omni-harness", "goal-media", name.removeprefix(PREFIX)).absolute()
