"""The language model inside a multimodal one, in the form that runners expect of a causal model."""

from types import SimpleNamespace
from typing import Any

import torch


class TextStack(torch.nn.Module):
    def __init__(self, whole: Any) -> None:
        super().__init__()
        self.decoder, self.head = whole.get_decoder(), whole.get_output_embeddings()
        self.config, self.device, self.dtype = self.decoder.config, self.decoder.device, self.decoder.dtype
        self._supports_attention_backend = self.decoder._supports_attention_backend
        self.get_input_embeddings = self.decoder.get_input_embeddings
        self.set_attn_implementation = self.decoder.set_attn_implementation

    def per_layer_inputs(self, token_ids: torch.Tensor) -> torch.Tensor:
        """What a Gemma model looks up for each layer when it is given tokens, and must be handed with embeddings."""
        shape = (self.config.num_hidden_layers, self.config.hidden_size_per_layer_input)
        looked_up: torch.Tensor = self.decoder.embed_tokens_per_layer(token_ids)
        return looked_up.unflatten(-1, shape)

    def forward(self, input_ids: Any = None, *, logits_to_keep: torch.Tensor | int = 0, **others: Any) -> Any:
        output = self.decoder(input_ids=input_ids, **others)
        kept = slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep
        caches = {name: output[name] for name in ("cache", "past_key_values") if name in output}
        return SimpleNamespace(logits=self.head(output.last_hidden_state[:, kept]), **caches)
