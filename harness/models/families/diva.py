"""DiVA (Held et al., 2024): Whisper's decoder reads the clip with learned queries, for an unchanged Llama 3."""

from typing import Any

import torch
from transformers.models.whisper.modeling_whisper import WhisperDecoder

from harness.media.audio import Samples
from harness.models.backends.chat.batching.sequence import PromptPart
from harness.models.deployment import Deployment
from harness.models.families.listener import Listener, Whisper, linear_like
from harness.models.families.pickles import load_tensors
from harness.models.families.weights import loaded

# The published file also holds a frozen encoder and part of Llama. Like the authors' code, we take the stock ones.
_TRAINED = ("query_tokens", "projection", "connector")


class Diva(Listener):
    def __init__(self, deployment: Deployment, tokenizer: Any) -> None:
        super().__init__(deployment, tokenizer)
        self.whisper = Whisper(deployment)
        path, config = deployment.require_part("connector"), self.whisper.config
        weights = load_tensors(path, _TRAINED)
        if "projection.weight" in weights:  # it is stored transposed
            weights["projection.weight"] = weights["projection.weight"].T.contiguous()
        trained: Any = torch.nn.Module()
        with torch.device("meta"):
            trained.connector = WhisperDecoder(config)
            trained.projection = linear_like(weights, "projection", path)
            trained.query_tokens = torch.nn.Parameter(torch.empty(config.max_target_positions, config.d_model))
        self.trained = loaded(trained, weights, path).to(self.whisper.encoder.dtype)

    def prepare(self, clip: Samples) -> torch.Tensor:
        return self.whisper.features(clip)

    def encode(self, clips: list[torch.Tensor]) -> list[PromptPart]:
        trained = self.trained
        queries = trained.query_tokens.expand(len(clips), -1, -1)
        states = self.whisper(clips).to(queries)
        read = trained.connector(inputs_embeds=queries, encoder_hidden_states=states, use_cache=False).last_hidden_state
        # One variant joins neighbouring queries into a wider token.
        return list(trained.projection(read.reshape(len(clips), -1, trained.projection.in_features)))
