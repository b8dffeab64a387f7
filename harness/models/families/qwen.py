"""Qwen2.5-Omni, Qwen3-Omni and Qwen2-Audio. Of the omni models, only the thinker is loaded."""

import math
from typing import Any

import numpy as np

from harness.media import Media
from harness.media.audio import MODEL_RATE
from harness.models.families.native import Decoded, Item, NativeEncoder

_LEAST_PADDED_ON_VLLM = 32 * MODEL_RATE
_POSITIONS_A_SECOND = 13  # Qwen3-Omni's position_id_per_seconds
_ABOVE_ROUNDING = 1 + 1e-6  # so that float32 cannot put a whole position just below itself


class Qwen2Audio(NativeEncoder):
    model_class = "Qwen2AudioForConditionalGeneration"
    needs_text_stack = True


class Qwen25Omni(NativeEncoder):
    model_class = "Qwen2_5OmniThinkerForConditionalGeneration"
    takes_video = True
    needs_text_stack = True

    def sized(self, media: Media, decoded: Decoded) -> Decoded:
        if media.kind == "audio":
            return decoded
        # Only its arithmetic: its loaders would fetch any address that they were given.
        from qwen_omni_utils.v2_5 import vision_process as qwen

        pictures = self.processor.image_processor
        side = pictures.patch_size * pictures.merge_size
        if media.kind == "image":
            first, tokens = decoded, (qwen.IMAGE_MIN_TOKEN_NUM, qwen.IMAGE_MAX_TOKEN_NUM)
        else:
            first, tokens = decoded[0], (qwen.VIDEO_MIN_TOKEN_NUM, qwen.VIDEO_MAX_TOKEN_NUM)
        fewest, most = (min(count * side**2, max(media.pixels or np.inf, 4 * side**2)) for count in tokens)
        height, width = qwen.smart_resize(first.height, first.width, side, fewest, most)
        size = (max(side, width), max(side, height))
        return decoded.resize(size) if media.kind == "image" else np.stack([frame.resize(size) for frame in decoded])

    def clip_arguments(self, clips: list[Decoded]) -> dict[str, Any]:
        """Its processor pads every clip to 300 s. One analysis window of silence gives the clip the same features."""
        extractor = self.processor.feature_extractor
        frames = math.ceil((max(map(len, clips)) + extractor.n_fft) / extractor.hop_length)
        padded = min(frames * extractor.hop_length, extractor.n_samples)
        return super().clip_arguments(clips) | {"audio_kwargs": {"max_length": padded}}

    def arguments_on_vllm(self, items: list[Item]) -> dict[str, Any]:
        """vLLM keys its caches by these too, so the padding takes few values and seldom changes in a conversation."""
        arguments = super().arguments_on_vllm(items)
        clips = [decoded for media, decoded in items if media.kind == "audio"]
        if not (clips and (needed := self.clip_arguments(clips).get("audio_kwargs", {}).get("max_length"))):
            return arguments
        padded = _LEAST_PADDED_ON_VLLM * 2 ** max(0, math.ceil(math.log2(needed / _LEAST_PADDED_ON_VLLM)))
        return {"audio_kwargs": {"max_length": min(padded, self.processor.feature_extractor.n_samples)}} | arguments

    def arguments(self, media: list[Media]) -> dict[str, Any]:
        timing = [{"fps": self._frame_rate(each), "do_resize": False} for each in media if each.kind == "video"]
        return (timing[0] if timing else {}) | super().arguments(media)

    def _frame_rate(self, video: Media) -> float:
        return (video.frames or 1) / video.seconds


class Qwen3Omni(Qwen25Omni):
    model_class = "Qwen3OmniMoeThinkerForConditionalGeneration"

    def sized(self, media: Media, decoded: Decoded) -> Decoded:
        """A little silence after a clip makes its features the same on both backends, and in any batch.

        vLLM fills a clip's last frame, which transformers drops. On both, the last frames read beyond the clip's end,
        and the encoder pads a clip of under a second to the length of its neighbours.
        """
        if media.kind != "audio":
            return super().sized(media, decoded)
        extractor = self.processor.feature_extractor
        frames = math.ceil((len(decoded) + extractor.n_fft / 2) / extractor.hop_length)
        return np.pad(decoded, (0, max(frames * extractor.hop_length, MODEL_RATE) - len(decoded)))

    def clip_arguments(self, clips: list[Decoded]) -> dict[str, Any]:
        """Its processor adds no padding to a clip."""
        return NativeEncoder.clip_arguments(self, clips)

    def _frame_rate(self, video: Media) -> float:
        """The nearest rate that gives each frame a whole position. transformers keeps a fraction, and vLLM drops it."""
        at_one_fps = _POSITIONS_A_SECOND * self.processor.video_processor.temporal_patch_size
        step = max(1, round(at_one_fps / super()._frame_rate(video)))
        return float(at_one_fps / (step * _ABOVE_ROUNDING))
