"""Where a native model's audio features are computed, and how far they are padded."""

import threading
from contextlib import closing

import pytest
import torch

from harness.models.backends.decoding import decoded
from harness.models.backends.microbatch import compute_thread
from tests.support import media
from tests.support.families import conversation
from tests.support.serving import Served


@pytest.fixture(scope="module")
def omni(family_settings):
    with closing(Served(inputs=frozenset({"audio"}), **family_settings("qwen2.5-omni"))) as served:
        yield served


def test_features_are_computed_off_the_thread_that_decodes_tokens(omni, tmp_path, monkeypatch):
    extractor, threads = type(omni.backend._native.processor.feature_extractor), []
    extract = extractor.__call__

    def noted(*arguments, **keywords):
        threads.append(threading.current_thread())
        return extract(*arguments, **keywords)

    monkeypatch.setattr(extractor, "__call__", noted)
    omni.together([conversation(omni, media.clip(tmp_path, 1, seed), cap=1) for seed in range(3)])
    assert len(threads) == 3
    assert not {omni.run(compute_thread().run(threading.current_thread)), threading.current_thread()} & set(threads)


@pytest.mark.parametrize("seconds", [0.1, 1.0, 2.3456])
def test_qwen25_omni_gets_the_features_of_its_300_seconds_without_the_padding(omni, tmp_path, seconds):
    native, clip = omni.backend._native, media.clip(tmp_path, seconds)
    ours = native.prepared(clip, decoded(clip))
    padded = native.processor.feature_extractor(
        decoded(clip), sampling_rate=16_000, return_attention_mask=True, return_tensors="pt"
    )
    frames = int(padded["attention_mask"].sum())
    assert padded["input_features"].shape[-1] == 30_000
    assert ours["feature_attention_mask"].sum() == frames >= ours["input_features"].shape[-1] - 3
    torch.testing.assert_close(ours["input_features"][..., :frames], padded["input_features"][..., :frames])
