"""Which adapters can share one loaded copy of their base, as far as the files tell."""

import re
from pathlib import Path

from harness.models.files import checkpoint
from harness.models.files.adapter import SavedAdapter, has_a_row_for_each_token, is_in_language_model

# An expert takes only some of a step's tokens, and transformers keeps experts and routers as bare tensors.
_OF_EXPERTS = re.compile(r"expert|router|moe|\.gate$")


def why_it_cannot_share(adapter: SavedAdapter, base: Path | None, *, takes_media: bool) -> str | None:
    """Why the adapter cannot share a loaded copy of its base on transformers, or None if it can.

    A shared copy adds each sequence's own LoRA factors to the outputs of linear layers, and can do no more.
    """
    if base and checkpoint.adapter_weights(base):
        return "the model's own folder holds another adapter"
    if adapter.variant:
        return f"it is not a plain LoRA ({adapter.variant})"
    if adapter.other_weights:
        return f"it replaces weights of the model, such as {min(adapter.other_weights)}"
    if not adapter.modules:
        return "it holds no weights"
    for name in sorted(adapter.modules):
        if has_a_row_for_each_token(name) or name not in adapter.sizes or _OF_EXPERTS.search(name):
            return f"it has a LoRA on {name}, which cannot differ within a batch"
        if takes_media and not is_in_language_model(name):
            return f"it changes how the model encodes media ({name})"
    return None
