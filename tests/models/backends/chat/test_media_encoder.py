"""Audio features are computed in worker threads, and the thread that generates tokens runs only the encoder."""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from harness.media.audio import load_sound
from harness.models import CallFailed
from harness.models.backends.chat.encoding import MediaEncoder
from harness.models.families import salmonn
from harness.models.families.listener import Listener, Whisper
from harness.models.families.llama_omni import LlamaOmni
from tests.support import media
from tests.support.families import conversation

ON_THE_CPU = SimpleNamespace(longest_audio=30, on_gpu=False)


def parts_for(encoder, clips):
    async def gather():
        return await asyncio.gather(*map(encoder.part_for, clips), return_exceptions=True)

    return asyncio.run(gather())


@pytest.mark.parametrize(("family", "calls"), [("llama-omni2", 2), ("diva", 2), ("salmonn", 4)])
def test_features_are_computed_once_a_clip_in_worker_threads(
    family_settings, serve, tmp_path, monkeypatch, family, calls
):
    served, threads = serve(**family_settings(family)), []

    def watched(function):
        return lambda *given, **named: threads.append(threading.current_thread().name) or function(*given, **named)

    extractor = transformers.WhisperFeatureExtractor
    monkeypatch.setattr(extractor, "__call__", watched(extractor.__call__))
    monkeypatch.setattr(salmonn, "filter_bank", watched(salmonn.filter_bank))
    served.together([conversation(served, media.clip(tmp_path, seconds), cap=1) for seconds in (1, 2, 1)])
    assert [name.partition("_")[0] for name in threads] == ["asyncio"] * calls


def test_a_spectrogram_that_skips_the_silence_equals_the_padded_one(family_settings, serve):
    deployment = serve(**family_settings("diva"), inputs=frozenset()).deployment
    whisper = Whisper(deployment)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(deployment.parts["whisper"])
    for length in (1600, 16_001, 16_159, 479_199, 479_700, 480_000):
        clip = np.random.default_rng(length).normal(0, 0.1, length).astype(np.float32)
        padded = extractor(clip, sampling_rate=16_000, return_tensors="pt").input_features[0]
        torch.testing.assert_close(whisper.features(clip), padded)


def test_waiting_clips_are_batched_by_length_whatever_is_made_of_them(tmp_path, monkeypatch):
    async def at_once(work, *arguments):
        return work(*arguments)

    def encode(items):
        batches.append([prepared["seconds"] for _, prepared in items])
        return [[0]] * len(items)

    batches = []
    monkeypatch.setattr("harness.models.backends.chat.encoding.off_the_loop", at_once)
    encoder = MediaEncoder(ON_THE_CPU, encode, lambda _, samples: {"seconds": len(samples) // 16_000})
    parts_for(encoder, [media.clip(tmp_path, seconds) for seconds in (6, 1, 5, 2, 4, 3)])
    assert batches == [[1, 2, 3, 4], [5, 6]]


def test_a_clip_that_cannot_be_prepared_fails_alone(tmp_path):
    encoder = MediaEncoder(ON_THE_CPU, lambda items: [[7]] * len(items), lambda _, samples: 1 / (len(samples) - 16_000))
    failure, part = parts_for(encoder, [media.clip(tmp_path, seconds) for seconds in (1, 2)])
    assert isinstance(failure, CallFailed)
    assert "clip-1-0.wav: ZeroDivisionError" in str(failure)
    assert part == [7]


def test_a_listener_with_no_prepare_is_given_samples(family_settings, serve, tmp_path, monkeypatch):
    def reply():
        served = serve(**family_settings("llama-omni2"))
        return served.one(conversation(served, clip)).text

    clip, given, encode = media.clip(tmp_path, 1), [], LlamaOmni.encode
    expected = reply()
    monkeypatch.setattr(LlamaOmni, "prepare", Listener.prepare)
    monkeypatch.setattr(LlamaOmni, "encode", lambda self, clips: given.extend(clips) or encode(self, clips))
    assert reply() == expected
    np.testing.assert_array_equal(given, [load_sound(clip).samples])
