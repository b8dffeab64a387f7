"""What our own speech families have in common: an encoder in torch, in front of a stock language model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from harness.media.audio import MODEL_RATE, Samples
from harness.models.backends.chat.batching.sequence import PromptPart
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

    def prepare(self, clip: Samples) -> Any:
        """What `encode` needs of a clip, such as its spectrogram. Worker threads call this, several at once."""
        return clip

    @abstractmethod
    def encode(self, clips: list[Any]) -> list[PromptPart]:
        """What stands for each prepared clip in a prompt. It must not depend on the other clips."""


class Whisper(torch.nn.Module):
    """The encoder alone. It gives 1,500 states for every clip, silence included."""

    def __init__(self, deployment: Deployment, weights: Weights | None = None) -> None:
        super().__init__()
        folder = deployment.require_part("whisper")
        self.config = transformers.WhisperConfig.from_pretrained(folder)
        self.config._attn_implementation = "sdpa"
        self._extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
        with torch.device("meta"):
            encoder = WhisperEncoder(self.config)
        source = deployment.folder if weights else folder
        self.encoder = loaded(encoder, weights or read_weights(folder, "model.encoder."), source)
        self.encoder.to(getattr(torch, deployment.dtype or "float32"))

    def features(self, clip: Samples) -> torch.Tensor:
        """The log-mel spectrogram of the clip, padded with silence to 30 s."""
        extractor = self._extractor
        # Every silent frame is the same, so only the first few are computed.
        length = min(extractor.n_samples, len(clip) + 2 * extractor.n_fft)
        frames = extractor(clip, sampling_rate=MODEL_RATE, max_length=length, return_tensors="pt").input_features[0]
        return torch.nn.functional.pad(frames, (0, extractor.nb_max_frames - frames.shape[1]), "replicate")

    def forward(self, clips: Sequence[torch.Tensor | Samples]) -> torch.Tensor:
        """Each clip is given as its `features`, or as samples."""
        features = torch.stack([clip if isinstance(clip, torch.Tensor) else self.features(clip) for clip in clips])
        states: torch.Tensor = self.encoder(features.to(self.encoder.conv1.weight)).last_hidden_state
        return states.float()


def linear_like(weights: Weights, name: str, source: object) -> torch.nn.Linear:
    if f"{name}.weight" not in weights:
        raise ValueError(f"{source} lacks weights, such as {name}.weight")
    outputs, inputs = weights[f"{name}.weight"].shape
    return torch.nn.Linear(inputs, outputs, device="meta")
