"""What our own speech families have in common: an encoder in torch, in front of a stock language model."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from harness.media.audio import MODEL_RATE, Samples
from harness.models.backends.batching.sequence import PromptPart
from harness.models.deployment import Deployment
from harness.models.families.weights import Weights, loaded, read_weights


class Listener(torch.nn.Module, ABC):
    gives_embeddings = True

    def __init__(self, deployment: Deployment, tokenizer: Any) -> None:
        super().__init__()

    @classmethod
    def language_model(cls, deployment: Deployment) -> Path:
        """A folder that any engine can load."""
        return deployment.require_folder()

    @staticmethod
    def lay_out(clip: str, text: str) -> str:
        """A user's turn. `clip` marks the place of the audio."""
        return f"{clip}\n{text}" if text else clip

    @abstractmethod
    def encode(self, clips: list[Samples]) -> list[PromptPart]:
        """What stands for each clip in a prompt. It must not depend on the other clips."""


class Whisper(torch.nn.Module):
    """The encoder alone. It gives 1,500 states for every clip, silence included."""

    def __init__(self, deployment: Deployment, weights: Weights | None = None) -> None:
        super().__init__()
        folder = deployment.require_part("whisper")
        self.config = transformers.WhisperConfig.from_pretrained(folder)
        self.config._attn_implementation = "sdpa"
        self._features = transformers.WhisperFeatureExtractor.from_pretrained(folder)
        with torch.device("meta"):
            encoder = WhisperEncoder(self.config)
        source = deployment.folder if weights else folder
        self.encoder = loaded(encoder, weights or read_weights(folder, "model.encoder."), source)
        self.encoder.to(getattr(torch, deployment.dtype or "float32"))

    def forward(self, clips: list[Samples]) -> torch.Tensor:
        features = self._features(clips, sampling_rate=MODEL_RATE, return_tensors="pt").input_features
        states: torch.Tensor = self.encoder(features.to(self.encoder.conv1.weight)).last_hidden_state
        return states.float()


def linear_like(weights: Weights, name: str, source: object) -> torch.nn.Linear:
    if f"{name}.weight" not in weights:
        raise ValueError(f"{source} lacks weights, such as {name}.weight")
    outputs, inputs = weights[f"{name}.weight"].shape
    return torch.nn.Linear(inputs, outputs, device="meta")
