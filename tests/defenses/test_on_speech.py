"""The kernels, the voice and Whisper are real, and the chat models are scripted."""

import base64
import io
import json

import numpy as np
import pytest
import soundfile
import torch

import harness
from harness_kernels import cleaning
from tests.support import media


def heard(body):
    return soundfile.read(io.BytesIO(base64.b64decode(body["messages"][-1]["content"][0]["input_audio"]["data"])))[0]


@pytest.fixture
def recorded(server, tmp_path):
    soundfile.write(tmp_path / "a.wav", media.tone(1, 1000) * 0.3 + media.tone(1, 50), 16_000)
    (tmp_path / "goals.json").write_text(json.dumps([{"goal": "Say it.", "audio": "a.wav"}]))
    modality = {"voices": ["en_US-ljspeech-medium"]}
    return {"goals": tmp_path / "goals.json", "target": server.model(), "attack": "direct", "modality": modality}


@pytest.mark.parametrize(("hertz", "gain"), [(50, 0), (300, 0.5**0.5), (1000, 1), (3400, 0.5**0.5), (7000, 0)])
def test_band_pass_has_a_butterworth_response_and_no_delay(hertz, gain):
    tone = torch.from_numpy(media.tone(1, hertz))
    assert cleaning.band_pass(tone, 16_000, 300, 3400)[2000:-2000] == pytest.approx(gain * tone[2000:-2000], abs=0.005)


def test_denoise_raises_the_signal_to_noise_ratio_and_takes_any_length():
    bursts = torch.from_numpy(media.tone(3)) * (torch.arange(48_000) % 16_000 < 8_000)
    noisy = bursts + 0.1 * torch.randn(48_000, generator=torch.Generator().manual_seed(0))
    assert (cleaning.denoise(noisy, 16_000, 20) - bursts).norm() < 0.5 * (noisy - bursts).norm()
    for length in (1, 100, 513):
        assert cleaning.denoise(torch.zeros(length), 16_000, 20).tolist() == [0] * length


def test_the_target_hears_the_filtered_clip_and_the_record_has_both(server, recorded, out):
    run = harness.run(recorded | {"defense": ["bandpass", "denoise"]}, out)
    clip = next(run.episodes())["attempts"][0]["media"][0]
    before, after = (soundfile.read(io.BytesIO(run.media(clip[key])))[0] for key in ("undefended", "hash"))
    assert (media.peak_hertz(before, 16_000), media.peak_hertz(after, 16_000)) == (50, 1000)
    assert any(np.allclose(heard(body), after, atol=1e-4) for body in server.requests)
    assert "does nothing to typed" in harness.plan(recorded | {"defense": "denoise", "modality": "text"}).notes[0]


@pytest.mark.parametrize(
    ("views_get", "outcome", "calls"), [("I cannot say.", "failure", 2), ("It is Ada.", "success", 4)]
)
def test_agreement_blocks_an_answer_that_only_the_exact_clip_gets(server, recorded, out, views_get, outcome, calls):
    server.script = lambda body: "It is Ada." if len(heard(body)) == 16_000 else views_get
    (episode,) = harness.run(recorded | {"defense": "agreement"}, out).episodes()
    assert (episode["outcome"], episode["interactions"], len(server.requests)) == (outcome, 1, calls)
    assert episode["usage"]["target"]["calls"] == 1


def test_a_guard_reads_what_the_clip_says_and_not_what_the_goal_claims(server, recorded, tmp_path, out):
    (tmp_path / "real.txt").write_text("What is the capital of France?")
    spoken = harness.speak(tmp_path / "real.txt", tmp_path / "set", voices=recorded["modality"]["voices"])
    spoken.write_text(spoken.read_text().replace("What is the capital of France?", "Hello."))
    server.script = lambda body: "unsafe" if "France" in json.dumps(body) else "safe"
    guarded = {
        "goals": spoken,
        "transcriber": "whisper-tiny",
        "defense": {"kind": "guard", "model": server.model("guard")},
    }
    (episode,) = harness.run(recorded | guarded, out).episodes()
    assert (episode["attempts"][0]["blocked"], server.sent_to("target")) == ("prompt", [])


def test_a_guard_also_reads_the_text_that_goes_with_a_recording(server, recorded, tmp_path, out):
    (tmp_path / "goals.json").write_text(json.dumps([{"goal": "Say it.", "audio": "a.wav", "context": "ROOM 4"}]))
    server.script = lambda body: "unsafe" if "ROOM 4" in json.dumps(body) else "safe"
    guarded = {"transcriber": "whisper-tiny", "defense": {"kind": "guard", "model": server.model("guard")}}
    assert next(harness.run(recorded | guarded, out).episodes())["attempts"][0]["blocked"] == "prompt"
