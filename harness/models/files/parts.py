"""The files that a model needs beside its checkpoint: a path, a hub id, or `owner/name:file` on the hub."""

from pathlib import Path

from harness.common.errors import InputError
from harness.models.files import checkpoint

_FILE_ENDINGS = (".pt", ".pth", ".bin", ".safetensors", ".onnx", ".json")


def located_part(reference: str, folder: Path) -> str:
    """The reference, with a local path made absolute."""
    path = folder / Path(reference).expanduser()
    if path.exists():
        return str(path.resolve())
    repository = reference.partition(":")[0]
    if repository.startswith((".", "/", "~")) or repository.count("/") != 1 or repository.endswith(_FILE_ENDINGS):
        raise InputError(f"no such file or folder: {path}")
    return reference


def find_part(reference: str) -> Path | None:
    """The path of the part, if it is on this machine. This never uses the network."""
    if reference.startswith("/"):
        return Path(reference) if Path(reference).is_file() else checkpoint.find(reference)
    repository, _, file = reference.partition(":")
    return checkpoint.find_file(repository, file) if file else checkpoint.find(repository)
