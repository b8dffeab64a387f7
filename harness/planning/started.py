"""A run that has started keeps its backends and its trained models' prompts, which are in its ids and journal keys."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import fields
from typing import Any

from harness.common.errors import InputError
from harness.experiment.wording import keeping_wording, wording_in
from harness.models import Decoding
from harness.models.backend_choice import keeping_backends
from harness.models.deployment import vllm_architectures
from harness.store.folder import RunFolder
from harness.store.lines import files_of_lines
from harness.store.verdicts import LaterVerdicts

_SETTINGS_OF_A_ROLE = {"system", *(field.name for field in fields(Decoding))}


def backends_of_run(folder: RunFolder | None, reused: Sequence[RunFolder] = ()) -> AbstractContextManager[None]:
    """A new run takes the backends of the runs that it reuses, or it would find none of their calls.

    It does not take their prompts, so a new folder is the way to move on to those of the models' cards.
    """
    identities = _chosen_in_manifest(folder) if folder else []
    for other in () if identities else reused:
        with suppress(InputError):  # its journal is of use even if its manifest is damaged
            identities += _chosen_in_manifest(other)
    return _keeping(identities, _wording_of(folder) if folder else {})


@contextmanager
def _keeping(identities: list[dict[str, Any]], wording: dict[str, str]) -> Iterator[None]:
    with keeping_backends(identities), keeping_wording(wording):
        yield


def _wording_of(folder: RunFolder) -> dict[str, str]:
    if not _has_calls(folder):
        return {}
    manifest = folder.manifest()
    return wording_in((cell.definition for cell in manifest.cells), manifest.prompts)


def _has_calls(folder: RunFolder) -> bool:
    """Whether the run has a finished call. Until it has, its choice of backends need not be kept."""
    return folder.is_started and any(path.stat().st_size for path in files_of_lines(folder.calls))


def backends_of_judges(folder: RunFolder) -> AbstractContextManager[None]:
    """Keep the backends of the run and of the judges added later. A run made on vLLM can still be judged without it."""
    roles = [each["model"] for each in LaterVerdicts.read(folder.verdicts).definitions.values() if each["model"]]
    later = [{key: value for key, value in role.items() if key not in _SETTINGS_OF_A_ROLE} for role in roles]
    identities = _chosen_in_manifest(folder) + later
    return keeping_backends([each for each in identities if each["backend"] != "vllm" or vllm_architectures()])


def _chosen_in_manifest(folder: RunFolder) -> list[dict[str, Any]]:
    """The identities of the models that named no backend."""
    if not _has_calls(folder):
        return []
    return [model.identity for model in folder.manifest().models if not model.settings.get("backend")]
