"""Whether the base that an adapter's configuration names is the model that it is applied to."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.common.errors import InputError
from harness.models.deployment import Deployment
from harness.models.files import checkpoint

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_MARKS_OF_A_COPY = re.compile(r"^meta-|(-(unsloth|bnb|[48]bit|int[48]|awq|gptq|fp8|bf16|hf))+$")


def check_named_bases(sweep: Iterable[Deployment]) -> None:
    """Raise if an adapter was trained on another base, as when a pattern also matches another training's adapters.

    A named base that is not here to compare proves nothing, and passes. But if other adapters of the sweep name the
    model itself, a base with an unlike name is taken for another model.
    """
    verdicts = [(each, named, _is_the_model(named, each)) for each in sweep if (named := _named_base(each))]
    is_named_by_some = any(is_same for _, _, is_same in verdicts)
    for deployment, named, is_same in verdicts:
        if is_same is False or (is_same is None and is_named_by_some and not _is_named_alike(named, deployment)):
            spec = deployment.spec
            raise InputError(
                f"{spec.adapter} is for another base than {spec.model}: it was trained on {named}. "
                "To apply it all the same, make it a target of its own, outside any list or pattern of adapters"
            )


def note_on_base(deployment: Deployment) -> str | None:
    """A note for the user if the adapter seems to have been trained on another base.

    An adapter fits any checkpoint of the right shape, such as the pretrained one in place of the chat model.
    """
    spec, named = deployment.spec, _named_base(deployment)
    if not named:
        return None
    # A path in the hub's cache has the model's name after `--`.
    has_its_name = Path(spec.model).name.casefold() in re.split(r"/|--", named.casefold())
    if has_its_name and _is_the_model(named, deployment) is not False:
        return None
    return f"{spec.label}: its adapter was trained on {named}, and is applied to {spec.model}"


def _named_base(deployment: Deployment) -> str | None:
    adapter = deployment.saved_adapter
    named = adapter.config.get("base_model_name_or_path") if adapter and not deployment.has_listener else None
    return named if isinstance(named, str) else None


def _is_the_model(named: str, deployment: Deployment) -> bool | None:
    """Whether the named base is the deployment's model. None if that base is not here, or cannot be read."""
    try:
        return _compared(named, deployment)
    except (OSError, InputError):
        return None


def _compared(named: str, deployment: Deployment) -> bool | None:
    """Hub ids are compared by name, and folders by their weights."""
    is_folder = Path(named).is_dir()
    is_hub_id = not is_folder and bool(_HUB_ID.fullmatch(named))
    if is_hub_id and _is_named_alike(named, deployment):
        return True
    if is_hub_id and not Path(deployment.spec.model).is_absolute():
        return False
    folder = Path(named) if is_folder else checkpoint.find(named) if is_hub_id else None
    if not (folder and deployment.folder and checkpoint.weight_files(folder)):
        return None
    return folder.resolve() == deployment.folder.resolve() or _weights_of(folder) == _weights_of(deployment.folder)


def _is_named_alike(named: str, deployment: Deployment) -> bool:
    """Whether the two names match, apart from the owner and from what mirrors and quantised copies add."""
    name = re.sub(r".*--(.+)/snapshots/.*", r"\1", named)  # a path in the hub's cache
    return len({_MARKS_OF_A_COPY.sub("", Path(each).name.casefold()) for each in (name, deployment.spec.model)}) == 1


def _weights_of(folder: Path) -> list[str]:
    return [checkpoint.fingerprint(path) for path in checkpoint.weight_files(folder)]
