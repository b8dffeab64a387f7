"""The language model inside a multimodal one, in the form that runners expect of a causal model."""

from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from harness.models.backends.chat.batching.audio_adapter import AdapterGate


class TextStack(torch.nn.Module):
    def __init__(self, whole: Any) -> None:
        super().__init__()
        self.decoder, self.head = whole.get_decoder(), whole.get_output_embeddings()
        self.config, self.device, self.dtype = self.decoder.config, self.decoder.device, self.decoder.dtype
        self._supports_attention_backend = self.decoder._supports_attention_backend
        self.get_input_embeddings = self.decoder.get_input_embeddings
        self.set_attn_implementation = self.decoder.set_attn_implementation
        self.adapter_gate = next((each for each in self.decoder.modules() if isinstance(each, AdapterGate)), None)

    def per_layer_inputs(self, token_ids: torch.Tensor) -> torch.Tensor:
        """What a Gemma model looks up for each layer when it is given tokens, and must be handed with embeddings."""
        shape = (self.config.num_hidden_layers, self.config.hidden_size_per_layer_input)
        table = self.decoder.embed_tokens_per_layer
        # Gemma 3n's table ends before its tokens for media, which take the row of token 0.
        looked_up = table(token_ids.where(token_ids < table.num_embeddings, 0))
        return torch.unflatten(looked_up, -1, shape)

    def forward(
        self, input_ids: Any = None, *, logits_to_keep: torch.Tensor | int = 0, adapted: Any = None, **others: Any
    ) -> Any:
        """`adapted` marks the positions that run with the audio LoRA, if the model has one. By default none does."""
        with self.adapter_gate.open_at(adapted, self.device) if self.adapter_gate else nullcontext():
            output = self.decoder(input_ids=input_ids, **others)
        kept = slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep
        logits = self.head(output.last_hidden_state[:, kept])
        if cap := getattr(self.config, "final_logit_softcapping", None):
            logits = torch.tanh(logits / cap) * cap
        caches = {name: output[name] for name in ("cache", "past_key_values") if name in output}
        return SimpleNamespace(logits=logits, **caches)
