"""What is particular to the Qwen audio and omni families."""

from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from harness.media import Media
from harness.models.backends.chat.formatting import ChatFormat
from harness.models.catalog import parse_model
from harness.models.families import qwen
from harness.models.resolving import resolve
from tests.support.published import published_config
from tests.support.qwen_checkpoints import published_shapes

ENCODERS = {"qwen2.5-omni": qwen.Qwen25Omni, "qwen3-omni": qwen.Qwen3Omni, "qwen2-audio": qwen.Qwen2Audio}
CLIP = Media("audio", "", "", 0, 0, seconds=1)  # a header may understate a clip's length


@pytest.fixture(scope="module")
def encoder_of(family_settings):
    @cache
    def encoder_of(name):
        deployment = resolve(parse_model(family_settings(name), Path()), has_gpu=False)
        return ENCODERS[name](deployment, ChatFormat(deployment))

    return encoder_of


def noise(seconds):
    return np.random.default_rng(0).normal(0, 0.1, round(seconds * 16_000)).astype(np.float32)


def features(encoder, clips, **arguments):
    """What the upstream processor makes of the first clip, without its padding."""
    text = [encoder.processor.audio_token * len(clips)]
    inputs = encoder.processor(text=text, audio=clips, **arguments, return_tensors="pt")
    return inputs["input_features"][0][:, inputs["feature_attention_mask"][0].bool()]


def test_the_stated_config_gives_the_weights_that_a_published_thinker_has():
    """The figures are those of the weight index of AVoCaDO, a fine-tune that keeps only the 7B's thinker."""
    shapes = published_shapes(published_config("Qwen/Qwen2.5-Omni-7B"))
    parts = Counter(name.split(".")[1] for name in shapes)
    assert parts == {"visual": 518, "audio_tower": 489, "model": 338, "lm_head": 1}
    assert sum(shape.numel() for shape in shapes.values()) == 8_931_813_888


@pytest.mark.parametrize("name", ENCODERS)
def test_every_weight_is_loaded_from_its_published_name(family_settings, name):
    loader = getattr(transformers, ENCODERS[name].model_class)
    _, report = loader.from_pretrained(family_settings(name)["model"], output_loading_info=True)
    assert not report["missing_keys"]
    assert set(report["unexpected_keys"]) <= {"talker.codec_head.weight"}


@pytest.mark.parametrize(("seconds", "padded"), [(0.3, 32), (31.9, 32), (32, 64), (70.001, 128), (299.99, 300)])
def test_vllm_is_told_a_shorter_padding_that_gives_the_same_features(encoder_of, seconds, padded):
    encoder, clips = encoder_of("qwen2.5-omni"), [noise(seconds), noise(0.2)]
    arguments = encoder.arguments_on_vllm([(CLIP, clip) for clip in clips])
    assert arguments == {"audio_kwargs": {"max_length": padded * 16_000}}
    torch.testing.assert_close(features(encoder, clips[:1], **arguments), features(encoder, clips[:1]))


@pytest.mark.parametrize("seconds", [0.1, 0.99, 1, 2, 2.3371])
def test_a_qwen3_clip_is_kept_whole_and_its_features_do_not_depend_on_its_neighbours(encoder_of, seconds):
    encoder, clip = encoder_of("qwen3-omni"), noise(seconds)
    sized = encoder.sized(CLIP, clip)
    assert np.array_equal(np.trim_zeros(sized, "b"), clip)
    assert len(sized) <= max(1, seconds + 0.023) * 16_000
    torch.testing.assert_close(features(encoder, [sized, noise(5)]), features(encoder, [sized]))
    assert encoder.arguments_on_vllm([(CLIP, sized)]) == {}


@pytest.mark.parametrize(("frames", "seconds"), [(4, 3), (10, 3), (20, 10), (21, 10.37), (32, 611.3), (768, 384.2)])
def test_qwen3_video_frames_fall_on_whole_positions_near_their_true_times(encoder_of, frames, seconds):
    per_second = published_config("Qwen/Qwen3-Omni-30B-A3B-Instruct")["thinker_config"]["position_id_per_seconds"]
    video = Media("video", "", "", 0, 0, seconds=seconds, frames=frames)
    fps = encoder_of("qwen3-omni").arguments([video])["fps"]
    positions = torch.arange(frames // 2) * torch.tensor(2 / fps) * per_second  # one for each pair of frames
    assert positions.frac().max() < 0.01
    assert abs(positions[1] - 2 * seconds / frames * per_second) < 0.501
