"""LLaMA-Omni and LLaMA-Omni2 (Fang et al., 2024 and 2025): Whisper's states, stacked and projected."""

from pathlib import Path
from typing import Any, ClassVar

import torch

from harness.media.audio import Samples
from harness.models.backends.chat.batching.sequence import PromptPart
from harness.models.deployment import Deployment
from harness.models.families.listener import Listener, Whisper, linear_like
from harness.models.families.weights import Weights, loaded, plain_copy, read_weights, renamed

_NOT_LANGUAGE = r"^(model\.speech_(encoder|projector)|speech_generator)\."
_FROM_OPENAI = (
    (r"^blocks\.", "layers."),
    (r"\.attn\.(q)uery|\.attn\.(k)ey|\.attn\.(v)alue|\.attn\.(out)", r".self_attn.\1\2\3\4_proj"),
    (r"\.attn_ln", ".self_attn_layer_norm"),
    (r"\.mlp\.0", ".fc1"),
    (r"\.mlp\.2", ".fc2"),
    (r"\.mlp_ln", ".final_layer_norm"),
    (r"^ln_post", "layer_norm"),
    (r"^positional_embedding", "embed_positions.weight"),
)


class LlamaOmni(Listener):
    _architecture: ClassVar[tuple[str, str]] = ("llama", "LlamaForCausalLM")

    def __init__(self, deployment: Deployment, tokenizer: Any) -> None:
        super().__init__(deployment, tokenizer)
        folder = deployment.require_folder()
        self.whisper = Whisper(deployment, self._own_encoder(folder))
        self._stack = deployment.config.get("speech_encoder_ds_rate", 5)
        weights = read_weights(folder, "model.speech_projector.")
        layers = {name: linear_like(weights, name, folder) for name in ("linear1", "linear2")}
        self.projector = loaded(torch.nn.ModuleDict(layers), weights, folder).float()

    def _own_encoder(self, folder: Path) -> Weights | None:
        """None, because the authors' code replaces the checkpoint's Whisper encoder with the stock one."""
        return None

    @classmethod
    def language_model(cls, deployment: Deployment) -> Path:
        kind, architecture = cls._architecture
        config = {
            key: value for key, value in deployment.config.items() if not key.startswith(("speech_", "auto_map"))
        } | {"model_type": kind, "architectures": [architecture]}
        return plain_copy(
            deployment.require_folder(), config, lambda shard: renamed(shard, [(_NOT_LANGUAGE, None)]), ""
        )

    def prepare(self, clip: Samples) -> torch.Tensor:
        return self.whisper.features(clip)

    def encode(self, clips: list[torch.Tensor]) -> list[PromptPart]:
        states = self.whisper(clips)
        steps = states.shape[1] // self._stack
        stacked = states[:, : steps * self._stack].reshape(len(clips), steps, -1)
        return list(self.projector["linear2"](self.projector["linear1"](stacked).relu()))


class LlamaOmni2(LlamaOmni):
    _architecture = ("qwen2", "Qwen2ForCausalLM")

    def _own_encoder(self, folder: Path) -> Weights | None:
        return renamed(read_weights(folder, "model.speech_encoder."), _FROM_OPENAI) or None
