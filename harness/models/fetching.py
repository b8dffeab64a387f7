"""What a model still needs from the hub: its checkpoint, its adapter and its parts."""

from dataclasses import dataclass

from harness.models.deployment import Deployment
from harness.models.files import checkpoint
from harness.models.files.companions import companion_files, named_models
from harness.models.files.hub import asking_the_hub, hub


@dataclass(frozen=True)
class Wanted:
    """One `file` of a repository, or else its checkpoint and the files that match `patterns`."""

    repository: str
    revision: str | None = None
    file: str = ""
    patterns: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.repository}:{self.file}" if self.file else self.repository

    def fetch(self) -> None:
        if self.file.endswith(".py"):  # with the modules that it imports
            with asking_the_hub(str(self)):
                hub().snapshot_download(self.repository, revision=self.revision, allow_patterns="*.py")
        elif self.file:
            checkpoint.fetch_file(self.repository, self.file, self.revision)
        else:
            checkpoint.fetch(self.repository, self.revision, also=self.patterns)

    def bytes_to_fetch(self) -> int:
        """Raises as `fetch` would if the hub refuses the weights, but downloads at most their index."""
        if self.file:
            return self._size_of(self.file)
        sizes = checkpoint.files_to_fetch(self.repository, self.revision, self.patterns)
        self._size_of(max(sizes, key=sizes.__getitem__))  # anyone may list a gated repository, but not read its weights
        cached = {name: hub().try_to_load_from_cache(self.repository, name, revision=self.revision) for name in sizes}
        return sum(size for name, size in sizes.items() if not isinstance(cached[name], str))

    def _size_of(self, file: str) -> int:
        with asking_the_hub(str(self)):
            address = hub().hf_hub_url(self.repository, file, revision=self.revision)
            return int(hub().get_hf_file_metadata(address).size or 0)


def wanted_by(deployment: Deployment) -> list[Wanted]:
    """The checkpoint comes first, if it is among them."""
    spec, wanted = deployment.spec, []
    if deployment.has_checkpoint and not deployment.folder:
        facts = deployment.native_audio
        patterns = companion_files(facts, deployment.backend, deployment.config) if facts else []
        wanted.append(Wanted(spec.model, spec.revision, patterns=(*patterns, *["*.py"] * spec.trust_remote_code)))
    for repository, file in deployment.missing_companions:
        # A folder is named after its commit, and the file of a newer commit would go into another folder.
        wanted.append(Wanted(repository, deployment.folder.name if deployment.folder and file else None, file))
    for name, reference in spec.parts.items():
        if not deployment.parts.get(name):
            repository, _, file = reference.partition(":")
            wanted.append(Wanted(repository, file=file))
    return wanted + ([Wanted(spec.adapter)] if spec.adapter and not deployment.adapter else [])


def wanted_after(deployment: Deployment) -> list[Wanted]:
    """The models that `wanted_by` will list only once the checkpoint is here. It fetches config.json to learn them."""
    if deployment.folder or not deployment.native_audio:
        return []
    config = checkpoint.read_config(deployment.spec.model, deployment.spec.revision)
    return [Wanted(name) for name in named_models(config) if checkpoint.find(name) is None]
