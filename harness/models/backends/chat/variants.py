"""The models that one loaded copy answers as: the base with each of its adapters, or with none."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.models.backends.chat.adapting import has_diverged
from harness.models.backends.chat.formatting import ChatFormat
from harness.models.deployment import Deployment
from harness.models.files.adapter import SavedAdapter


@dataclass(frozen=True)
class Variant:
    """Adapters are numbered from 1. One that `has_diverged` is never run, since its NaN would reach the cache."""

    chat: ChatFormat
    adapter: SavedAdapter | None = None
    number: int = 0
    has_diverged: bool = False


def variants_of(
    deployment: Deployment, first: ChatFormat, format_of: Callable[[Deployment], ChatFormat]
) -> dict[str | None, Variant]:
    """The variants, keyed by `Request.adapter`. `first` is the deployment's own chat format.

    Variants with equal tokenizers share a format, so each tokenizer is loaded once.
    """
    formats, variants = {_format_files(deployment): first}, {}
    for number, each in enumerate(deployment.sharers, 1):
        if (files := _format_files(each)) not in formats:
            formats[files] = format_of(each)
        chat, adapter = formats[files], each.saved_adapter
        variants[each.spec.adapter] = (
            Variant(chat, adapter, number, has_diverged(adapter)) if adapter else Variant(chat)
        )
    return variants


def _format_files(deployment: Deployment) -> str | None:
    own = deployment.tokenizer.adapter
    return own.files_digest if own else None
