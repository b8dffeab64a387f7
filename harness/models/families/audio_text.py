"""Any audio model that transformers or vLLM has, and the few ways in which some of them depart from the rest."""

import math
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from harness.media import Kind, Media
from harness.media.audio import MODEL_RATE
from harness.models.backends.chat.batching.audio_adapter import add_audio_adapter
from harness.models.backends.chat.batching.sequence import Segment
from harness.models.backends.chat.formatting import ChatFormat
from harness.models.backends.chat.loading import whole_model
from harness.models.deployment import Deployment
from harness.models.families.native import Decoded, Inputs, Item, NativeEncoder
from harness.models.files.checkpoint import read_json


class AudioText(NativeEncoder):
    def __init__(self, deployment: Deployment, chat: ChatFormat) -> None:
        super().__init__(deployment, chat)
        assert deployment.native_audio
        self._facts = deployment.native_audio
        if "audio" in deployment.inputs and not self._facts.clip_mark:
            _, (clip, _) = self.trial("audio")
            if self.placeholder("audio") not in self._turn_with(clip).token_ids:
                raise ValueError(
                    "its chat template has no place for a clip; set chat_template to one that writes "
                    f"{self.processor.audio_token} for each part of the type `audio`"
                )

    @classmethod
    def load_model(cls, deployment: Deployment, **arguments: Any) -> Any:
        model = cls._without_adapter(deployment, **arguments)
        if deployment.audio_adapter and "audio" in deployment.inputs:
            add_audio_adapter(model.get_decoder(), deployment.audio_adapter)
        return model

    @classmethod
    def _without_adapter(cls, deployment: Deployment, **arguments: Any) -> Any:
        (name, *_) = deployment.config.get("architectures") or [cls.model_class]
        if not hasattr(transformers, name):
            raise ValueError(f"transformers {transformers.__version__} has no {name}")
        return whole_model(getattr(transformers, name), deployment.require_folder(), **arguments)

    def segments(self, model: Any, items: list[tuple[Media, Inputs]]) -> list[Segment]:
        encode = super().segments
        return encode(model, items) if self._facts.batches_clips else [encode(model, [item])[0] for item in items]


class GraniteSpeech(AudioText):
    needs_text_stack = True

    @classmethod
    @torch.no_grad()
    def _without_adapter(cls, deployment: Deployment, **arguments: Any) -> Any:
        # transformers would load the LoRA beside the weights, and then no longer report the weights that are missing.
        with tempfile.TemporaryDirectory() as links:
            for path in deployment.require_folder().iterdir():
                if not path.name.startswith("adapter_"):
                    Path(links, path.name).symlink_to(path)
            model = whole_model(transformers.GraniteSpeechForConditionalGeneration, Path(links), **arguments)
        # Granite divides its logits by a constant. Some versions of transformers leave that out of Granite Speech.
        decoder, head = model.get_decoder(), model.get_output_embeddings()
        token = torch.ones(1, 1, dtype=torch.long, device=model.device)
        if torch.equal(model(token).logits, head(decoder(token).last_hidden_state)):
            decoder.norm.weight /= decoder.config.logits_scaling
        return model


class FeaturesOnly(AudioText, ABC):
    """For a model whose processor cannot be given a prompt, so that only its feature extractor is used."""

    audio_token: str

    def placeholder(self, kind: Kind) -> int:
        return int(self._chat.tokenizer.convert_tokens_to_ids(self.audio_token))

    @abstractmethod
    def features(self, clips: list[Decoded]) -> tuple[Inputs, list[int]]:
        """The encoder's inputs, and the number of tokens that each clip takes."""

    def processed(self, text: str, items: list[Item]) -> Inputs:
        features, counts = self.features([clip for _, clip in items])
        token_ids = self._chat.tokenizer.encode(text, add_special_tokens=False)
        expanded = self._replaced(token_ids, [[self.placeholder("audio")] * count for count in counts])
        return {"input_ids": torch.tensor([expanded]), **features}

    def _replaced(self, token_ids: list[int], replacements: list[list[int]]) -> list[int]:
        """With the placeholder of each clip replaced in turn."""
        placeholder, left = self.placeholder("audio"), iter(replacements)
        return [each for token in token_ids for each in (next(left) if token == placeholder else [token])]


class Voxtral(FeaturesOnly):
    """It hears a clip as whole windows of 30 s."""

    processor_class = "WhisperFeatureExtractor"
    audio_token = "[AUDIO]"
    _TOKENS_A_WINDOW = 375

    def features(self, clips: list[Decoded]) -> tuple[Inputs, list[int]]:
        extractor, windows = self.processor, []
        for clip in clips:
            padded = np.pad(clip, (0, -len(clip) % extractor.n_samples))
            given = {"sampling_rate": MODEL_RATE, "padding": "longest", "truncation": False, "return_tensors": "pt"}
            whole = extractor(padded, **given | self._arguments)["input_features"]
            windows += whole.split(extractor.nb_max_frames, dim=-1)
        return {"input_features": torch.cat(windows)}, [self._tokens_for(clip) for clip in clips]

    def engine_tokens(self, token_ids: list[int], contents: list[Decoded]) -> list[int]:
        """vLLM expects this model's placeholders at their full length."""
        return self._replaced(token_ids, [[self.placeholder("audio")] * self._tokens_for(clip) for clip in contents])

    def _tokens_for(self, clip: Decoded) -> int:
        return math.ceil(len(clip) / int(self.processor.n_samples)) * self._TOKENS_A_WINDOW


class KimiAudio(AudioText):
    @classmethod
    def load_tokenizer(cls, folder: Path, **arguments: Any) -> Any:
        """The checkpoint has a tiktoken vocabulary, and a tokenizer class of its own that lays out no chat."""
        from transformers.convert_slow_tokenizer import TikTokenConverter
        from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

        added = read_json(folder / "tokenizer_config.json")["added_tokens_decoder"]
        converted = TikTokenConverter(str(folder / "tiktoken.model"), PRETOKENIZE_REGEX).converted()
        # Ids are given out in order, so those that the file leaves unnamed must be filled too.
        ids = range(converted.get_vocab_size(), max(map(int, added)) + 1)
        converted.add_special_tokens([added.get(str(id_), {}).get("content", f"<|unnamed_{id_}|>") for id_ in ids])
        return transformers.PreTrainedTokenizerFast(tokenizer_object=converted)
