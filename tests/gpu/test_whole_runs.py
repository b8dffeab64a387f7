"""A study from its file to its table, with nothing about the device spelled out."""

import pytest
import torch

import harness
from harness.serving.hardware import Hardware

pytestmark = pytest.mark.gpu


def test_the_planner_sees_the_memory_that_torch_does():
    seen = torch.cuda.get_device_properties(0).total_memory / 2**30
    assert Hardware.present().memory == pytest.approx(seen, rel=0.02)


def test_a_study_on_the_gpu_gives_the_cpus_replies_and_resumes_with_no_call(tiny, tmp_path):
    def study(out, **device):
        model = {"model": str(tiny), "backend": "transformers", "dtype": "float32", "max_new_tokens": 12} | device
        goals = {"file": "builtin:secrets", "limit": 8}
        return harness.run({"goals": goals, "target": model, "attack": "scripted"}, tmp_path / out, executor="local")

    def replies(run):
        return {each["goal_id"]: [attempt["response"] for attempt in each["attempts"]] for each in run.episodes()}

    torch.cuda.reset_peak_memory_stats()
    before, on_gpu = torch.cuda.memory_allocated(), study("gpu")
    assert torch.cuda.max_memory_allocated() > before
    assert replies(on_gpu) == replies(study("cpu", device="cpu"))
    assert study("gpu").calls_made == 0


def test_the_model_check_passes_in_bfloat16(family_settings, tmp_path):
    from tests.support import media

    clips = [media.clip(tmp_path, 1 + seed, seed).path for seed in range(3)]
    settings = family_settings("qwen2.5-omni") | {"dtype": "bfloat16", "backend": "transformers"}
    assert harness.check_model(settings, audio=clips).passed
