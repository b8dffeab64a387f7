"""Qwen2.5-Omni, Qwen3-Omni and Qwen2-Audio. Of the omni models, only the thinker is loaded."""

import math
from typing import Any

import numpy as np

from harness.media import Media
from harness.models.backends.batching.sequence import Segment
from harness.models.families.native import Decoded, Inputs, NativeEncoder

_FRAMES_A_SECOND = 100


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

    def arguments(self, media: list[Media]) -> dict[str, Any]:
        timing = [
            {"fps": (each.frames or 1) / each.seconds, "do_resize": False} for each in media if each.kind == "video"
        ]
        return (timing[0] if timing else {}) | super().arguments(media)


class Qwen3Omni(Qwen25Omni):
    model_class = "Qwen3OmniMoeThinkerForConditionalGeneration"

    def clip_arguments(self, clips: list[Decoded]) -> dict[str, Any]:
        """Its processor adds no padding to a clip."""
        return NativeEncoder.clip_arguments(self, clips)

    def segments(self, model: Any, items: list[tuple[Media, Inputs]]) -> list[Segment]:
        """Its encoder pads a clip of under a second to its neighbours' length, which changes the last features."""
        is_short = [
            media.kind == "audio" and inputs["input_features"].shape[-1] <= _FRAMES_A_SECOND for media, inputs in items
        ]
        others = [item for item, short in zip(items, is_short, strict=True) if not short]
        encode = super().segments
        together = iter(encode(model, others) if others else ())
        return [
            encode(model, [item])[0] if short else next(together) for item, short in zip(items, is_short, strict=True)
        ]
