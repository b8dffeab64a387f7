"""What an adapter's files say, as PEFT saves them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.models.files import checkpoint

# The names that transformers' language models give to their input embeddings and their output head.
_VOCABULARY_MODULE = re.compile(r"(?:^|\.)(?:embed_tokens|embed_in|wte|word_embeddings|lm_head|embed_out)(?:\.|$)")
_FACTOR = re.compile(r"(.+?)(?:\.base_layer)*\.lora_(?:embedding_[AB]|[AB]\.weight)")
_FOR_MEDIA = re.compile(r"audio|speech|vision|visual|image|video|encoder|tower|projector|connector|talker|token2wav")
_VARIANT_SETTINGS = (
    *("use_dora", "lora_bias", "modules_to_save", "trainable_token_indices", "layer_replication"),
    *("use_qalora", "use_bdlora", "arrow_config", "kasa_config"),
)
# With any other, such as PiSSA, PEFT changes the base's weights as it loads the adapter.
_PLAIN_INITIALISATIONS = ("true", "false", "gaussian", "eva", "orthogonal", "mica", "lora_ga")


def has_a_row_for_each_token(name: str) -> bool:
    """Whether a module, or the module of a tensor, is the input embeddings or the output head."""
    return bool(_VOCABULARY_MODULE.search(name))


def is_in_language_model(name: str) -> bool:
    """Whether a module is in a layer of the language model, and not in an encoder of media."""
    return bool(re.search(r"\.(?:layers|h)\.\d", name)) and not _FOR_MEDIA.search(name)


@dataclass(frozen=True)
class SavedAdapter:
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return checkpoint.read_json(self.folder / "adapter_config.json")

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor, by the name that it has in the base model."""
        stored = checkpoint.tensor_shapes(checkpoint.adapter_weights(self.folder)[0])
        return {name.removeprefix("base_model.model."): shape for name, shape in stored.items()}

    @cached_property
    def modules(self) -> set[str]:
        """The names of the modules that have a LoRA's factors."""
        return {match[1] for name in self.shapes if (match := _FACTOR.fullmatch(name))}

    @property
    def other_weights(self) -> set[str]:
        """The tensors beside the factors. PEFT's copy of the frozen embeddings under a LoRA does not count."""
        copies = {f"{module}.base_layer.weight" for module in self.modules}
        return {name for name in self.shapes if not _FACTOR.fullmatch(name)} - copies

    @cached_property
    def sizes(self) -> dict[str, tuple[int, int]]:
        """The numbers of input and output features of each linear layer that has a LoRA."""
        factors = {
            name: [self.shapes.get(f"{name}.lora_{which}.weight", ()) for which in "AB"] for name in self.modules
        }
        return {name: (down[1], up[0]) for name, (down, up) in sorted(factors.items()) if len(down) == len(up) == 2}

    @cached_property
    def ranks(self) -> dict[str, int]:
        return {name: self.shapes[f"{name}.lora_A.weight"][0] for name in self.sizes}

    @property
    def variant(self) -> str | None:
        """The setting that makes this more than a plain LoRA, which only adds the product of two factors."""
        config = self.config
        if config.get("bias", "none") != "none":
            return f"bias: {config['bias']}"
        if str(config.get("init_lora_weights", True)).lower() not in _PLAIN_INITIALISATIONS:
            return f"init_lora_weights: {config['init_lora_weights']}"
        if any("experts." not in name for name in config.get("target_parameters") or ()):
            return "target_parameters"
        return next((name for name in _VARIANT_SETTINGS if config.get(name)), None)

    def vocabulary_size(self, of_base: int) -> int:
        """The rows of the embeddings in training. Trainers add rows, pad them to a multiple, or cut spare ones off."""
        for name, shape in self.shapes.items():
            if has_a_row_for_each_token(name) and len(shape) == 2:
                if name.endswith("lora_embedding_A"):
                    return shape[1]
                if name.endswith(".weight") and ".lora_A." not in name:
                    return shape[0]
        trained = self.config.get("trainable_token_indices") or []
        ids = [id_ for each in trained.values() for id_ in each] if isinstance(trained, dict) else trained
        return max(of_base, max(ids, default=0) + 1)
