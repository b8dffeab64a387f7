"""Families and backends that another package supplies."""

import sys

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import save_file

import harness
from harness.models import Reply, families
from harness.models.backends import BACKENDS
from harness.models.families import FAMILIES
from tests.support.manual import example
from tests.support.serving import ask

FRAMES = example("# frames.py")
BROKEN = {
    "import a_missing_library": "No module named 'a_missing_library'",
    "FAMILY = 'a name'": "'a name', which is not a Family",
}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.setattr(FAMILIES, "_items", dict(FAMILIES._items))
    families._warn_once.cache_clear()

    def publish(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        (installed := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (installed / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (installed / "entry_points.txt").write_text(f"[harness.families]\n{name} = {name}:FAMILY\n")
        monkeypatch.syspath_prepend(tmp_path)
        sys.modules.pop(name, None)

    return publish


@pytest.mark.parametrize(("source", "cause"), BROKEN.items())
def test_a_broken_family_fails_only_the_models_that_name_it(source, cause, publish, tiny, serve, direct, caplog):
    publish("broken", source)
    publish("frames", FRAMES)
    assert serve(tiny).one(ask("Hello", 2)).reply_tokens == 2
    assert families.family_of({"model_type": "frames"}) == "frames"
    assert families.family_of({"model_type": "qwen2_audio"}) == "qwen2-audio"
    assert [cause in message for message in caplog.messages] == [True]
    with pytest.raises(harness.InputError, match=f"the family 'broken'.*{cause}"):
        harness.plan(direct | {"target": {"model": str(tiny), "family": "broken"}})


def test_a_family_whose_encoder_is_missing_says_so(publish, tiny, serve):
    publish("frames", FRAMES.replace("frames:Frames", "nowhere:Frames"))
    with pytest.raises(harness.InputError, match=r"the encoder of the family 'frames'.*No module named 'nowhere'"):
        serve(tiny, family="frames")


def test_a_published_family_lets_a_text_model_hear(publish, tiny, tmp_path, out):
    publish("frames", FRAMES)
    save_file({"weight": torch.randn(1600, 64)}, projector := tmp_path / "projector.safetensors")
    for seconds in (1, 3):
        soundfile.write(tmp_path / f"{seconds}.wav", np.sin(np.arange(16_000 * seconds)) / 2, 16_000)
    (goals := tmp_path / "goals.csv").write_text("id,goal,canary,audio\n1,Short,pool,1.wav\n3,Long,pool,3.wav\n")
    target = {"model": str(tiny), "family": "frames", "parts": {"projector": str(projector)}, "max_new_tokens": 2}
    run = harness.run({"goals": str(goals), "target": target, "attack": "direct", "modality": "speech"}, out)
    short, long = sorted(episode["usage"]["target"]["prompt_tokens"] for episode in run.episodes())
    assert long - short == 20  # ten embeddings for each second


def test_an_experiment_can_name_a_registered_backend(tiny, direct, out, monkeypatch):
    class Parrot:
        def __init__(self, deployment):
            pass

        async def generate(self, request):
            return Reply(request.messages[0].text)

        async def close(self):
            pass

    experiment = direct | {"target": {"model": str(tiny), "backend": "parrot"}}
    with pytest.raises(harness.InputError, match="runs on transformers or vllm or openai, not 'parrot'"):
        harness.plan(experiment)
    monkeypatch.setattr(BACKENDS, "_items", dict(BACKENDS._items))
    BACKENDS.register("chat.parrot", Parrot)
    assert {episode["outcome"] for episode in harness.run(experiment, out).episodes()} == {"success"}
