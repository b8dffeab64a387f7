"""Things to download from the hub, and which of them a model needs beside its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.models.files import checkpoint
from harness.models.files.hub import asking_the_hub, hub


@dataclass(frozen=True)
class Wanted:
    """One `file` of a repository, or else its checkpoint. The files that match `patterns` come with either."""

    repository: str
    revision: str | None = None
    file: str = ""
    patterns: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.repository}:{self.file}" if self.file else self.repository

    def fetch(self) -> None:
        if self.file and not self.patterns:
            checkpoint.fetch_file(self.repository, self.file, self.revision)
        elif self.file:
            checkpoint.fetch_matching(self.repository, [self.file, *self.patterns], self.revision)
        else:
            checkpoint.fetch(self.repository, self.revision, also=self.patterns)

    def bytes_to_fetch(self) -> int:
        """Raises as `fetch` would if the hub refuses the weights, but downloads at most their index."""
        if self.file:
            return self._size_of(self.file)
        sizes = checkpoint.files_to_fetch(self.repository, self.revision, self.patterns)
        self._size_of(max(sizes, key=sizes.__getitem__))  # anyone may list a gated repository, but not read its weights
        absent = [name for name in sizes if not checkpoint.find_file(self.repository, name, self.revision)]
        return sum(sizes[name] for name in absent)

    def _size_of(self, file: str) -> int:
        with asking_the_hub(str(self)):
            address = hub().hf_hub_url(self.repository, file, revision=self.revision)
            return int(hub().get_hf_file_metadata(address).size or 0)


def missing_named_models(config: Mapping[str, Any]) -> list[Wanted]:
    """Ultravox holds no language model, and takes its feature extractor from a Whisper. Its config names both."""
    if not config.get("text_model_id"):
        return []
    whisper = config.get("audio_model_id") or (config.get("audio_config") or {}).get("_name_or_path")
    return [Wanted(model) for model in (config["text_model_id"], whisper) if model and not checkpoint.find(model)]


def own_modules(config: Mapping[str, Any]) -> list[str]:
    """The files of code that a checkpoint's config names in its own repository."""
    classes = (config.get("auto_map") or {}).values()
    # A class in another repository is written `owner/name--module.Class`, and transformers fetches that itself.
    return sorted({f"{name.partition('.')[0]}.py" for name in classes if isinstance(name, str) and "--" not in name})
