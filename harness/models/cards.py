"""A model's card: the README.md beside its weights."""

import logging
from pathlib import Path

from harness.common.errors import InputError
from harness.models.deployment import Deployment
from harness.models.files import checkpoint
from harness.models.files.hub import asking_the_hub, hub

log = logging.getLogger(__name__)

_FILE = "README.md"
_HUB_SECONDS = 10


def card_of(model: Deployment) -> str:
    """It never uses the network, so all machines with one model cache read the same. Empty if there is no card."""
    try:
        return (model.folder / _FILE).read_text(encoding="utf-8", errors="replace") if model.folder else ""
    except OSError:
        return ""


def can_fetch_card(model: Deployment) -> bool:
    """Whether it is a model from the hub whose card is not here yet."""
    return model.spec.is_local and not Path(model.spec.model).is_absolute() and not card_of(model)


def fetch_card(model: Deployment) -> None:
    """The card of the very commit whose weights are here. The model runs without it, so a failure is only logged."""
    name = model.spec.model
    try:
        commit = checkpoint.fetch(name, model.spec.revision).name
        with asking_the_hub(name):
            # This call fails at once without a network, where a download would be tried again for a long time.
            hub().model_info(name, revision=commit, timeout=_HUB_SECONDS)
        checkpoint.fetch_file(name, _FILE, commit)
    except InputError as error:
        log.warning("the card of %s, which holds its prompt, was not downloaded: %s", model.spec.label, error)
