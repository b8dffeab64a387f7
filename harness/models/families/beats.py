"""BEATs (Chen et al., 2023), the encoder of sounds that SALMONN uses beside Whisper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torchaudio.compliance import kaldi
from transformers.models.t5.modeling_t5 import T5Attention

from harness.media.audio import MODEL_RATE, Samples
from harness.models.families.pickles import load_checkpoint, plain
from harness.models.families.weights import loaded, renamed, without_weight_norm

_MELS = 128
_FBANK_MEAN, _FBANK_DEVIATION = 15.41663, 6.55582
_IMPLEMENTED = {"deep_norm": True, "gru_rel_pos": True, "relative_position_embedding": True, "activation_fn": "gelu"}
_RENAMING = (
    (r"^predictor\.", None),
    (r"^encoder\.layers\.0\.self_attn\.relative_attention_bias", "distances"),
    (r"\.relative_attention_bias\.", None),  # every layer lists the one table
    (r"^encoder\.pos_conv\.0", "positions"),
    (r"^encoder\.layer_norm", "encoder_norm"),
    (r"^encoder\.|self_attn\.", ""),
)


class Beats(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self._config, self.width = config, config["encoder_embed_dim"]
        patch, lifted, reach = config["input_patch_size"], config["embed_dim"], config["conv_pos"]
        self.patch_embedding = nn.Conv2d(1, lifted, patch, patch, bias=config.get("conv_bias", False))
        self.layer_norm = nn.LayerNorm(lifted)
        self.post_extract_proj = nn.Identity() if lifted == self.width else nn.Linear(lifted, self.width)
        self.positions = nn.Conv1d(self.width, self.width, reach, padding=reach // 2, groups=config["conv_pos_groups"])
        self.encoder_norm = nn.LayerNorm(self.width)
        self.distances = nn.Embedding(config["num_buckets"], config["encoder_attention_heads"])
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config["encoder_layers"]))

    @classmethod
    def load(cls, path: Path) -> "Beats":
        stored = load_checkpoint(path)
        if not isinstance(stored, dict) or not {"cfg", "model"} <= stored.keys():
            raise ValueError(f"{path} is not a BEATs checkpoint, which holds `cfg` and `model`")
        config = plain(stored["cfg"])
        if other := [name for name, value in _IMPLEMENTED.items() if config.get(name) != value]:
            raise ValueError(f"{path} has {other[0]} = {config.get(other[0])}, unlike the BEATs that SALMONN uses")
        with torch.device("meta"):
            beats = cls(config)
        return loaded(beats, without_weight_norm(renamed(stored["model"], _RENAMING), "positions"), path).float()

    def forward(self, banks: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """From each clip's `filter_bank`: padded states, and a mask of the real ones, which padding never reaches."""
        device = self.distances.weight.device
        patches = [self.patch_embedding(bank.to(device)[None]).flatten(1).T for bank in banks]
        states = self.post_extract_proj(self.layer_norm(nn.utils.rnn.pad_sequence(patches, batch_first=True)))
        length = states.shape[1]
        real = torch.arange(length, device=device) < torch.tensor([[len(each)] for each in patches], device=device)
        states = states * real[..., None]
        states = self.encoder_norm(states + functional.gelu(self.positions(states.mT)[..., :length]).mT)
        offsets = torch.arange(length) - torch.arange(length)[:, None]
        buckets = T5Attention._relative_position_bucket(
            offsets, num_buckets=self._config["num_buckets"], max_distance=self._config["max_distance"]
        )
        bias = self.distances(buckets.to(device)).permute(2, 0, 1)
        for layer in self.layers:
            states = layer(states, bias, real)
        return states, real


class _Layer(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, inner, heads = (config[f"encoder_{name}"] for name in ("embed_dim", "ffn_embed_dim", "attention_heads"))
        self._heads = heads
        self._residual_gain = (2 * config["encoder_layers"]) ** 0.25
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))
        self.grep_linear = nn.Linear(width // heads, 8)
        self.grep_a = nn.Parameter(torch.empty(1, heads, 1, 1))
        self.fc1, self.fc2 = nn.Linear(width, inner), nn.Linear(inner, width)
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, states: torch.Tensor, bias: torch.Tensor, real: torch.Tensor) -> Any:
        query, key, value = (
            project(states).unflatten(-1, (self._heads, -1)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        first, second = self.grep_linear(query).unflatten(-1, (2, 4)).sum(-1).sigmoid().split(1, -1)
        gated = ((first * (second * self.grep_a - 1) + 2) * bias).masked_fill_(~real[:, None, None], -torch.inf)
        attended = functional.scaled_dot_product_attention(query, key, value, gated).transpose(1, 2).flatten(2)
        states = self.self_attn_layer_norm(states * self._residual_gain + self.out_proj(attended))
        return self.final_layer_norm(states * self._residual_gain + self.fc2(functional.gelu(self.fc1(states))))


def filter_bank(clip: Samples) -> torch.Tensor:
    """Kaldi's log filter bank of 16-bit samples, as (frames, mels)."""
    samples = torch.tensor(clip)[None] * 2**15
    energies: torch.Tensor = kaldi.fbank(samples, num_mel_bins=_MELS, sample_frequency=MODEL_RATE)
    return (energies - _FBANK_MEAN) / (2 * _FBANK_DEVIATION)
