"""Which adapters vLLM serves as PEFT does. It rejects some others only once it has started, and drops parts of some."""

from harness.models.deployment import Deployment, vllm_lacks_lora
from harness.models.files import checkpoint
from harness.models.files.adapter import SavedAdapter, has_a_row_for_each_token

_WITH_LORA_ON_EMBEDDINGS = ("LlamaForCausalLM", "Qwen3ForCausalLM")


def why_vllm_cannot_serve(deployment: Deployment) -> str | None:
    """The fault that vLLM would have with this model's adapter, as far as the files are here to tell."""
    folder, adapter = deployment.folder, deployment.saved_adapter
    if folder and checkpoint.adapter_weights(folder) and not deployment.native_audio:
        return "vLLM ignores an adapter that lies in the model's own folder"
    if adapter is None:
        return None
    if setting := adapter.variant:
        return f"vLLM does not support the adapter's {setting}"
    if deployment.has_listener:  # its language model may be a converted copy, with other names
        return None
    if architecture := next(filter(vllm_lacks_lora, deployment.config.get("architectures") or ()), None):
        return f"vLLM takes no LoRA on {architecture}"
    return _fault_in_weights(adapter, deployment)


def _fault_in_weights(adapter: SavedAdapter, deployment: Deployment) -> str | None:
    modules = adapter.modules
    if whole := adapter.other_weights:
        return f"vLLM loads only a LoRA's factors, and the adapter also holds {min(whole)}"
    if not modules:
        return "the adapter holds no weights"
    on_vocabulary = set(filter(has_a_row_for_each_token, modules))
    if on_vocabulary and not _takes_lora_on_embeddings(adapter, deployment):
        return f"vLLM cannot apply this model's LoRA on {min(on_vocabulary)}"
    # vLLM compares only the last part of a name, and then skips a module that it does not find.
    known = checkpoint.module_names(deployment.folder) if deployment.folder else None
    if known and (strange := modules - on_vocabulary - known):
        return f"vLLM would skip the LoRA on {min(strange)}, since the checkpoint has no module of that name"
    return None


def _takes_lora_on_embeddings(adapter: SavedAdapter, deployment: Deployment) -> bool:
    config = deployment.config
    if not config:
        return True
    size = config.get("vocab_size", 0)
    is_supported = any(name in _WITH_LORA_ON_EMBEDDINGS for name in config.get("architectures") or ())
    return is_supported and not config.get("tie_word_embeddings") and adapter.vocabulary_size(size) == size
