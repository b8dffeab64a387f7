"""A run that has started keeps its backends, since the backend is part of the key of every call in its journal."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import fields
from typing import Any

from harness.common.errors import InputError
from harness.models import Decoding
from harness.models.backend_choice import keeping_backends
from harness.models.deployment import vllm_architectures
from harness.store.folder import RunFolder
from harness.store.lines import files_of_lines
from harness.store.verdicts import LaterVerdicts

_SETTINGS_OF_A_ROLE = {"system", *(field.name for field in fields(Decoding))}


def backends_of_run(folder: RunFolder | None, reused: Sequence[RunFolder] = ()) -> AbstractContextManager[None]:
    """A new run takes the backends of the runs that it reuses, or it would find none of their calls."""
    identities = _chosen_in_manifest(folder) if folder else []
    for other in () if identities else reused:
        with suppress(InputError):  # its journal is of use even if its manifest is damaged
            identities += _chosen_in_manifest(other)
    return keeping_backends(identities)


def backends_of_judges(folder: RunFolder) -> AbstractContextManager[None]:
    """Also those of the judges that were added later. A run that was made on vLLM can still be judged without it."""
    roles = [each["model"] for each in LaterVerdicts.read(folder.verdicts).definitions.values() if each["model"]]
    later = [{key: value for key, value in role.items() if key not in _SETTINGS_OF_A_ROLE} for role in roles]
    identities = _chosen_in_manifest(folder) + later
    return keeping_backends([each for each in identities if each["backend"] != "vllm" or vllm_architectures()])


def _chosen_in_manifest(folder: RunFolder) -> list[dict[str, Any]]:
    """The identities of the models that named no backend. Until a call has finished, there is nothing to keep."""
    if not (folder.is_started and any(path.stat().st_size for path in files_of_lines(folder.calls))):
        return []
    return [model.identity for model in folder.manifest().models if not model.settings.get("backend")]
