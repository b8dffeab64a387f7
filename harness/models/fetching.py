"""Downloading what a model still needs from the hub."""

import logging
from dataclasses import replace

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
