"""Language models that no engine can load as they are published. Their families write a plain copy of them, once."""

from harness.common.errors import InputError
from harness.models.deployment import Deployment


def may_convert(deployment: Deployment) -> bool:
    """False if the model certainly needs no copy. Unlike `converts`, this does not import torch."""
    return bool(deployment.family and not deployment.family.is_native)


def converts(deployment: Deployment) -> bool:
    if not may_convert(deployment):
        return False
    from harness.models.families.listener import Listener

    stock = vars(Listener)["language_model"].__func__
    return getattr(deployment.encoder_class.language_model, "__func__", None) is not stock


def convert(deployment: Deployment) -> None:
    """Write the copy, unless the model needs none or has it already."""
    if not may_convert(deployment):
        return
    try:
        deployment.encoder_class.language_model(deployment)
    except Exception as error:  # the libraries that read and write weights have many types of error
        raise InputError(f"cannot convert the weights of {deployment.spec.label}: {error}") from None
