"""What real vLLM must do beyond the backend contract. Engines start slowly, so each test checks a lot."""

import json
import subprocess
import sys

import pytest

import harness
from tests.support import commands
from tests.support.checkpoints import make_adapter, make_quantised
from tests.support.commands import about, descendants, wait_until, wait_until_gone, write_yaml
from tests.support.serving import ask
from tests.support.vllm import vllm_settings

pytestmark = pytest.mark.vllm


def attempts(out):
    return [(each["goal_id"], each["outcome"], each["attempts"]) for each in harness.load(out).episodes()]


def test_an_adapter_on_two_shards_through_ray_equals_transformers_in_every_role(tiny, tmp_path, out):
    make_adapter(tiny, tmp_path / "lora")

    def experiment(model):
        model = model | {"adapter": str(tmp_path / "lora"), "max_new_tokens": 12}
        roles = {"target": model, "attacker": model, "judge": model | {"max_new_tokens": 24}}
        return {
            "goals": {"file": "builtin:secrets", "limit": 4},
            "attack": ["scripted", "crescendo"],
            "budget": {"turns": 2},
            **roles,
        }

    harness.run(experiment({"backend": "transformers", "model": str(tiny)}), tmp_path / "expected")
    path = write_yaml(tmp_path / "exp.yaml", experiment(vllm_settings(tiny) | {"tensor_parallel": 2}))
    ran = commands.harness("run", path, "--out", out, "--gpus", 2)
    assert "starting Ray" in ran.stderr
    assert ran.stdout.startswith("target "), ran.stderr
    assert attempts(out)[:4] == attempts(tmp_path / "expected")[:4]
    # The backends space their JSON differently, so the attacker's prompts differ.
    assert all(each["usage"]["judge"]["replies"] for each in harness.load(out).episodes(axes={"attack": "crescendo"}))
    assert {model["identity"]["backend"] for model in harness.load(out).manifest["models"]} == {"vllm"}


def test_a_quantised_checkpoint_mostly_agrees_with_its_original(serve, tiny, reference, tmp_path):
    served = serve(**vllm_settings(make_quantised(tiny, tmp_path / "int8")))
    requests = [ask(f"{number} about the pool", 1) for number in range(20)]
    agreeing = [reply.text == reference.reply(r) for r, reply in zip(requests, served.together(requests), strict=True)]
    assert sum(agreeing) >= 14


def test_a_killed_engine_is_started_again_and_none_outlives_a_killed_script(tiny, tmp_path, out):
    target = vllm_settings(tiny) | {"max_new_tokens": 200, "concurrency": 1}
    # With no `if __name__` guard, as people write them.
    script = tmp_path / "study.py"
    experiment = {"goals": {"file": "builtin:secrets", "limit": 64}, "target": target, "attack": "scripted"}
    script.write_text(f"import harness, json\nharness.run(json.loads({json.dumps(experiment)!r}), {str(out)!r})")

    def finished():
        assert process.poll() is None
        return harness.load(out).status()["finished"] if (out / "manifest.json").exists() else 0

    def engines():
        return [child for child in descendants(process) if about(child, "name").startswith("VLLM::Engine")]

    with subprocess.Popen([sys.executable, script]) as process:
        try:
            wait_until(finished, seconds=280)
            (first,) = engines()
            first.kill()
            before = finished()
            wait_until(lambda: finished() > before + 2, seconds=280)
            family = descendants(process)
            assert engines()
            assert first not in engines()
        finally:
            process.kill()
    wait_until_gone(family)
    assert harness.load(out).status()["error"] == 0
