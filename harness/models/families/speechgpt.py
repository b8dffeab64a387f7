"""SpeechGPT (Zhang et al., 2023): HuBERT's states become cluster numbers, which are tokens of the language model."""

from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers

from harness.media.audio import Samples
from harness.models.backends.chat.batching.sequence import PromptPart
from harness.models.deployment import Deployment
from harness.models.families.listener import Listener, linear_like
from harness.models.families.pickles import load_centres, load_checkpoint, plain
from harness.models.families.weights import loaded, renamed

_LAYER = 11
_FROM_FAIRSEQ = (
    (rf"^(label_embs_concat|mask_emb|final_proj\.|encoder\.layers\.{_LAYER}\.)", None),
    (r"^layer_norm", "feature_projection.layer_norm"),
    (r"^post_extract_proj", "feature_projection.projection"),
    (r"(conv_layers\.\d)\.0", r"\1.conv"),
    (r"(conv_layers\.0)\.2", r"\1.layer_norm"),
    (r"pos_conv\.0\.weight_g", "pos_conv.0.parametrizations.weight.original0"),
    (r"pos_conv\.0\.weight_v", "pos_conv.0.parametrizations.weight.original1"),
    (r"pos_conv\.0", "pos_conv_embed.conv"),
    (r"self_attn_layer_norm", "layer_norm"),
    (r"self_attn\.", "attention."),
    (r"\.fc1", ".feed_forward.intermediate_dense"),
    (r"\.fc2", ".feed_forward.output_dense"),
)


class SpeechGpt(Listener):
    gives_embeddings = False
    centres: torch.Tensor

    def __init__(self, deployment: Deployment, tokenizer: Any) -> None:
        super().__init__(deployment, tokenizer)
        self.hubert, self._normalises = _load_hubert(deployment.require_part("hubert"))
        self.register_buffer("centres", load_centres(deployment.require_part("kmeans")))
        if self.centres.shape[1] != self.hubert.config.hidden_size:
            raise ValueError("the k-means model was fitted to the states of another HuBERT")
        vocabulary = tokenizer.get_vocab()
        names = ["<sosp>", "<eosp>", *(f"<{unit}>" for unit in range(len(self.centres)))]
        if lacking := [name for name in names if name not in vocabulary]:
            raise ValueError(f"the tokenizer lacks SpeechGPT's unit tokens, such as {lacking[0]}")
        self._start, self._end, *self._units = (vocabulary[name] for name in names)

    @staticmethod
    def lay_out(clip: str, text: str) -> str:
        return f"{text} this is input:{clip}" if text else clip

    def encode(self, clips: list[Samples]) -> list[PromptPart]:
        device, frames = self.centres.device, []
        # One at a time, because the first convolution is normalised over the whole clip.
        for clip in clips:
            samples = torch.tensor(clip, device=device)
            samples = torch.nn.functional.layer_norm(samples, samples.shape) if self._normalises else samples
            frames.append(self.hubert.feature_extractor(samples[None])[0].T)
        states = self.hubert.feature_projection(torch.nn.utils.rnn.pad_sequence(frames, batch_first=True))
        lengths = [len(each) for each in frames]
        real = torch.arange(max(lengths), device=device) < torch.tensor(lengths, device=device)[:, None]
        states = self.hubert.encoder(states, attention_mask=real).last_hidden_state
        nearest = (self.centres.square().sum(-1) - 2 * states @ self.centres.T).argmin(-1).tolist()
        return [
            [self._start, *(self._units[unit] for unit, _ in groupby(units[:length])), self._end]
            for units, length in zip(nearest, lengths, strict=True)
        ]


def _load_hubert(path: Path) -> tuple[Any, bool]:
    """The layers that are used, and whether the waveform is normalised."""
    stored = load_checkpoint(path)
    if not isinstance(stored, dict) or "model" not in stored:
        raise ValueError(f"{path} is not a fairseq checkpoint")
    groups = plain(stored.get("cfg")) or dict.fromkeys(("model", "task"), plain(stored.get("args")) or {})
    settings, weights = groups["model"], renamed(stored["model"], _FROM_FAIRSEQ)
    if settings.get("layer_norm_first"):
        raise ValueError(f"{path} is not a HuBERT of the base form")
    projection = linear_like(weights, "feature_projection.projection", path)
    config = transformers.HubertConfig(
        hidden_size=projection.out_features,
        conv_dim=[projection.in_features] * 7,
        intermediate_size=linear_like(weights, "encoder.layers.0.feed_forward.output_dense", path).in_features,
        num_hidden_layers=_LAYER,
        num_attention_heads=settings.get("encoder_attention_heads", 12),
        num_conv_pos_embeddings=settings.get("conv_pos", 128),
        num_conv_pos_embedding_groups=settings.get("conv_pos_groups", 16),
        mask_time_prob=0.0,
    )
    with torch.device("meta"):
        hubert = transformers.HubertModel(config)
    return loaded(hubert, weights, path).float(), bool(groups["task"].get("normalize"))
