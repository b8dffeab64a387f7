"""Getting a model's files ready to load: downloading those that it lacks, and converting its weights if need be."""

import logging
from dataclasses import replace

from harness.common.errors import InputError
from harness.models.deployment import Deployment
from harness.models.files import checkpoint
from harness.models.files.wanted import Wanted, missing_named_models

log = logging.getLogger(__name__)


def download(deployment: Deployment) -> None:
    log.info("downloading %s", deployment.spec.label)
    for wanted in deployment.wanted:
        wanted.fetch()
    if deployment.native_audio and not deployment.folder:  # its config, which is here now, may name more models
        folder = checkpoint.fetch(deployment.spec.model, deployment.spec.revision)
        download(replace(deployment, folder=folder, config=checkpoint.read_json(folder / "config.json")))


def wanted_after(deployment: Deployment) -> list[Wanted]:
    """The models that `wanted` will list only once the checkpoint is here. It fetches config.json to learn them."""
    if deployment.folder or not deployment.native_audio:
        return []
    return missing_named_models(checkpoint.read_config(deployment.spec.model, deployment.spec.revision))


def converts(deployment: Deployment) -> bool:
    """Whether no engine can load the language model as it is published, so that its family writes a plain copy."""
    if not deployment.has_listener:
        return False
    from harness.models.families.listener import Listener

    stock = vars(Listener)["language_model"].__func__
    return getattr(deployment.encoder_class.language_model, "__func__", None) is not stock


def convert(deployment: Deployment) -> None:
    """Write the plain copy, unless the model needs none or has it already."""
    if not deployment.has_listener:
        return
    try:
        deployment.encoder_class.language_model(deployment)
    except Exception as error:  # the libraries that read and write weights have many types of error
        raise InputError(f"cannot convert the weights of {deployment.spec.label}: {error}") from None
