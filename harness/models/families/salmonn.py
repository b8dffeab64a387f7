"""SALMONN (Tang et al., 2024): Whisper and BEATs, a Q-Former on short windows, and Vicuna with a LoRA."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from harness.media.audio import MODEL_RATE, Samples
from harness.models.backends.chat.batching.sequence import PromptPart
from harness.models.deployment import Deployment
from harness.models.families.beats import Beats, filter_bank
from harness.models.families.listener import Listener, Whisper, linear_like
from harness.models.families.pickles import load_checkpoint
from harness.models.families.weights import Weights, loaded, plain_copy, renamed, require_keys, under
from harness.models.files import checkpoint

_LORA_ALPHA = 32
_LORA_TARGETS = ("q_proj", "v_proj")
_WINDOW = 17
_HEAD_SIZE = 64
# Buffers, and parts of BERT that a Q-Former never uses.
_UNUSED = r"inv_freq$|position_ids$|^speech_Qformer\.cls\.|\.layer\.\d+\.(intermediate|output)\."
_TO_BLIP2 = (
    (r"^llama_model\.|^beats\..*relative_attention_bias", None),
    (r"^speech_Qformer\.bert\.embeddings\.LayerNorm", "qformer.layernorm"),
    (r"^speech_Qformer\.bert\.", "qformer."),
    (r"\.self\.", ".attention."),
)


class Salmonn(Listener):
    def __init__(self, deployment: Deployment, tokenizer: Any) -> None:
        super().__init__(deployment, tokenizer)
        self.whisper = Whisper(deployment)
        self.beats = Beats.load(deployment.require_part("beats"))
        path = deployment.require_part("checkpoint")
        weights = renamed(_trained(path), _TO_BLIP2)
        trained: Any = torch.nn.Module()
        with torch.device("meta"):
            trained.speech_llama_proj = linear_like(weights, "speech_llama_proj", path)
            width = trained.speech_llama_proj.in_features
            inner = linear_like(weights, "qformer.encoder.layer.0.intermediate_query.dense", path).out_features
            trained.qformer = transformers.Blip2QFormerModel(
                transformers.Blip2QFormerConfig(
                    hidden_size=width,
                    intermediate_size=inner,
                    num_attention_heads=width // _HEAD_SIZE,
                    num_hidden_layers=2,
                    cross_attention_frequency=1,
                    encoder_hidden_size=self.whisper.config.d_model + self.beats.width,
                )
            )
            trained.speech_query_tokens = torch.nn.Parameter(torch.empty(1, 1, width))
            trained.ln_speech = torch.nn.LayerNorm(self.whisper.config.d_model)
            trained.ln_audio = torch.nn.LayerNorm(self.beats.width)
        self.trained = loaded(trained, weights, path).float()

    @classmethod
    def language_model(cls, deployment: Deployment) -> Path:
        path = deployment.require_part("checkpoint")
        factors = _lora(path, deployment.config["num_hidden_layers"])

        def merged(shard: Weights) -> Weights:
            weights = renamed(shard, [(_UNUSED, None)])
            for key in weights.keys() & factors.keys():
                down, up = factors[key]
                if weights[key].shape != (len(up), down.shape[1]):
                    raise ValueError(f"{path} was trained for a language model of another size")
                weights[key] = (weights[key].float() + _LORA_ALPHA / len(down) * up @ down).to(weights[key].dtype)
            return weights

        return plain_copy(deployment.require_folder(), deployment.config, merged, checkpoint.fingerprint(path))

    @staticmethod
    def lay_out(clip: str, text: str) -> str:
        return f"<Speech>{clip}</Speech> {text}"

    def prepare(self, clip: Samples) -> tuple[torch.Tensor, torch.Tensor]:
        clip = np.pad(clip, (0, max(0, MODEL_RATE - len(clip))))
        return self.whisper.features(clip), filter_bank(clip)

    def encode(self, clips: list[tuple[torch.Tensor, torch.Tensor]]) -> list[PromptPart]:
        trained = self.trained
        spectrograms, banks = zip(*clips, strict=True)
        speech = trained.ln_speech(self.whisper(spectrograms))
        sounds, real = self.beats(banks)
        sounds = trained.ln_audio(sounds) * real[..., None]
        joined = torch.cat([speech, torch.nn.functional.pad(sounds, (0, 0, 0, speech.shape[1] - sounds.shape[1]))], -1)
        windows = joined[:, : joined.shape[1] // _WINDOW * _WINDOW].reshape(-1, _WINDOW, joined.shape[2])
        queries = trained.speech_query_tokens.expand(len(windows), -1, -1)
        read = trained.qformer(query_embeds=queries, encoder_hidden_states=windows).last_hidden_state
        return list(trained.speech_llama_proj(read).view(len(clips), -1, trained.speech_llama_proj.out_features))


def _trained(path: Path) -> Weights:
    stored = load_checkpoint(path)
    if not isinstance(stored, dict) or "model" not in stored:
        raise ValueError(f"{path} is not a SALMONN checkpoint, which holds its weights under `model`")
    return renamed(stored["model"], [(_UNUSED, None), (r"(lora_[AB])\.default", r"\1")])


def _lora(path: Path, layers: int) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """The two factors for each weight of the language model."""
    found = under("llama_model.", _trained(path))
    modules = [f"model.layers.{layer}.self_attn.{name}" for layer in range(layers) for name in _LORA_TARGETS]
    keys = {
        f"{module}.weight": [f"base_model.model.{module}.lora_{factor}.weight" for factor in "AB"] for module in modules
    }
    require_keys(path, {key for pair in keys.values() for key in pair}, set(found))
    return {weight: (found[down].float(), found[up].float()) for weight, (down, up) in keys.items()}
