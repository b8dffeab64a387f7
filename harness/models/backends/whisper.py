"""Whisper as a backend: a request is one clip, and the reply is its transcript."""

from typing import Any

import torch
import transformers

from harness.media.audio import MODEL_RATE, Samples
from harness.models.backends.batching.cpu_linear import prepack_linears
from harness.models.backends.batching.heap import release_model
from harness.models.backends.decoding import decoded, off_the_loop
from harness.models.backends.microbatch import MicroBatcher, compute_thread
from harness.models.calls import Reply, Request
from harness.models.deployment import Deployment

_BATCH_CPU = 16
_BATCH_GPU = 32


class Transcriber:
    def __init__(self, deployment: Deployment) -> None:
        transformers.logging.disable_progress_bar()
        folder = deployment.require_folder()
        self._processor: Any = transformers.WhisperProcessor.from_pretrained(folder)
        loader: Any = transformers.WhisperForConditionalGeneration
        model, report = loader.from_pretrained(
            folder, dtype=deployment.dtype, output_loading_info=True, device_map=deployment.torch_device
        )
        if report["missing_keys"]:
            raise ValueError(f"the checkpoint lacks weights, such as {min(report['missing_keys'])}")
        self._model: Any = model.eval()
        prepack_linears(self._model.model)
        self._settings: dict[str, Any] = {"do_sample": False, "num_beams": 1}
        if getattr(model.generation_config, "is_multilingual", False):
            language = deployment.spec.language
            self._settings |= {"task": "transcribe", "language": None if language == "auto" else language}
        most = _BATCH_GPU if deployment.on_gpu else _BATCH_CPU
        self._short, self._long = (MicroBatcher(self._transcribe, most, len) for _ in range(2))

    @classmethod
    async def load(cls, deployment: Deployment) -> "Transcriber":
        return await compute_thread().run(cls, deployment)

    async def generate(self, request: Request) -> Reply:
        clip = await off_the_loop(decoded, request.media[0])
        return Reply(await (self._long if self._is_long(clip) else self._short)(clip))

    async def close(self) -> None:
        del self._model
        release_model()

    def _is_long(self, clip: Samples) -> bool:
        return bool(len(clip) > self._processor.feature_extractor.n_samples)

    @torch.inference_mode()
    def _transcribe(self, clips: list[Samples]) -> list[str]:
        """Beyond its window of 30 s, Whisper moves on by its own timestamps, so nothing is cut."""
        is_long = self._is_long(clips[0])
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = self._processor.feature_extractor(
            clips, sampling_rate=MODEL_RATE, return_tensors="pt", return_attention_mask=True, **whole
        ).to(self._model.device, self._model.dtype)
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # it warns of its own defaults at every call
        try:
            tokens = self._model.generate(**inputs, **self._settings, return_timestamps=is_long)
        finally:
            transformers.logging.set_verbosity(verbosity)
        return [
            text.strip()
            for text in self._processor.batch_decode(
                tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        ]
