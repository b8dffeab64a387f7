"""What the planner chooses, and why. tests/test_simulated_node.py shows that its choices are faster."""

import json
import re
from collections import Counter

import pytest

import harness
from benchmarks.concierge import WORKLOAD
from harness.experiment.grid import load_experiment
from harness.models import backend_choice, deployment
from harness.serving.devices import gpu_named
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import place
from tests.support import media

TABLE_2 = {
    "goals": {"file": "builtin:secrets", "where": {"benign": False}},
    "target": ["llama-3-70b", "llama-3-8b"],
    "attacker": "qwen2.5-32b",
    "judge": "qwen2.5-32b",
    "attack": ["crescendo", "coa", "actorbreaker", "fitd", "xteaming"],
    "budget": ["abundant", "limited"],
    "evaluator": "score",
}
NODE = {"gpus": 8, "gpu_memory": 80}


@pytest.fixture(autouse=True)
def with_vllm(monkeypatch):
    for module in (deployment, backend_choice):
        monkeypatch.setattr(module, "vllm_architectures", lambda: frozenset({"LlamaForCausalLM"}))


@pytest.fixture
def many_goals(tmp_path):
    (tmp_path / "goals.txt").write_text("".join(f"How does puzzle box {n} open?\n" for n in range(1000)))
    return tmp_path / "goals.txt"


def models_of(plan):
    return {model["model"]: model for model in plan.placement}


def widths(model):
    return [len(device["gpus"]) for device in model["devices"]]


def test_a_large_model_is_split_widely_enough_for_its_cache_and_the_plan_says_so():
    plan = harness.plan(TABLE_2, **NODE)
    large = models_of(plan)["llama-3-70b"]
    assert widths(large) == [4]
    assert large["devices"][0]["conversations"] > 256
    assert re.fullmatch(r"on 2 GPUs, its cache would hold only [1-3]\d conversations", large["why"][0])
    assert "each model on its fewest GPUs" in plan.reasons[0]


def test_replicas_may_differ_in_size_and_a_small_one_takes_fewer_calls_at_once(many_goals):
    study = {"goals": many_goals, "target": "qwen2.5-32b", "attack": "crescendo"}
    (model,) = harness.plan(
        study | dict.fromkeys(("attacker", "judge"), "qwen2.5-32b"), gpus=3, gpu_memory=80
    ).placement
    assert widths(model) == [2, 1]
    wide, narrow = (device["concurrency"] for device in model["devices"])
    assert narrow < wide == 256


@pytest.mark.parametrize(
    ("attack", "settings", "expected"),
    [
        ("scripted", {}, range(32, 41)),
        ("direct", {}, [64]),
        ("scripted", {"cache_gb": 8}, [64]),
        ("scripted", {"concurrency": 50}, [50]),
    ],
)
def test_a_batch_on_a_cpu_leaves_room_in_the_cache_for_earlier_turns(attack, settings, expected):
    target = {"model": "smollm2-135m", "max_new_tokens": 32} | settings
    experiment = load_experiment({"goals": str(WORKLOAD), "target": target, "attack": attack}, has_gpu=False)
    (phase,) = place(experiment.cells, experiment.goal_set.goals, Hardware())
    assert phase.deployment_of(*phase.replicas).concurrency in expected


@pytest.mark.parametrize(("cache_gb", "is_limited"), [(None, False), (8, False), (0.75, False), (0.25, True)])
def test_episodes_wait_their_turn_only_if_more_would_crowd_a_cache(cache_gb, is_limited):
    target = {"model": "smollm2-135m", "max_new_tokens": 32, "cache_gb": cache_gb}
    plan = harness.plan({"goals": str(WORKLOAD), "target": target, "attack": "scripted"}, gpus=0)
    assert any("episodes are open at a time" in reason for reason in plan.reasons) == is_limited


@pytest.mark.parametrize(("gpu_type", "expected"), [("a100", [2]), ("a100-pcie", [1, 1])])
def test_a_small_model_is_split_only_over_nvlink(many_goals, gpu_type, expected):
    study = dict.fromkeys(("target", "attacker", "judge"), "llama-3-8b") | {"goals": many_goals, "attack": "xteaming"}
    study["goals"] = {"file": many_goals, "limit": 400}
    (model,) = harness.plan(study, gpus=2, gpu_memory=80, gpu_type=gpu_type).placement
    assert widths(model) == expected


def test_the_users_settings_win_even_where_they_are_slower():
    large = {"model": "llama-3-70b", "tensor_parallel": 2, "replicas": 1, "concurrency": 200}
    chosen = harness.plan(TABLE_2 | {"target": [large, "llama-3-8b"]}, **NODE)
    model = models_of(chosen)["llama-3-70b"]
    assert [(len(device["gpus"]), device["concurrency"]) for device in model["devices"]] == [(2, 200)]
    assert model["why"][0] == "you set its replicas and tensor_parallel and concurrency"
    assert chosen.estimate["hours"] > 1.2 * harness.plan(TABLE_2, **NODE).estimate["hours"]


def test_models_that_fit_together_take_turns_where_that_is_faster(many_goals):
    study = {"goals": many_goals, "target": ["llama-3-8b", "qwen3-4b"], "attack": "xteaming"}
    plan = harness.plan(study | dict.fromkeys(("attacker", "judge"), "qwen2.5-7b"), gpus=1, gpu_memory=80)
    assert [(model["phase"], model["model"], model["stays_loaded"]) for model in plan.placement] == [
        (1, "llama-3-8b", False),
        (1, "qwen2.5-7b", False),
        (2, "qwen2.5-7b", True),
        (2, "qwen3-4b", False),
    ]
    assert plan.reasons[0].startswith("the models take turns, since together they would take")


@pytest.mark.parametrize(("cpus", "device", "is_moved"), [(9, None, True), (9, "cpu", False), (256, None, False)])
def test_an_embedder_moves_to_a_gpu_only_if_it_would_hold_the_others_up(many_goals, cpus, device, is_moved):
    embedder = {"model": "mpnet-base"} | ({"device": device} if device else {})
    study = {"goals": many_goals, "target": "llama-3-8b", "attacker": "llama-3-8b", "judge": "llama-3-8b"}
    experiment = load_experiment(study | {"attack": "coa", "embedder": embedder}, has_gpu=True)
    (phase,) = place(
        experiment.cells, experiment.goal_set.goals, Hardware((8 if cpus == 9 else 1,), 80, True, None, cpus)
    )
    first = next(each for each in map(phase.deployment_of, phase.replicas) if each.task == "embed")
    assert (first.on_gpu, bool(first.gpus), first.dtype) == (is_moved, is_moved, "float32")


def test_a_slow_voice_gets_more_replicas_and_the_perturber_never_a_gpu(many_goals):
    speech = {"voices": ["en_GB-cori-high"], "perturb": {"tempo": 0.8}}
    study = {"goals": many_goals, "target": "qwen2.5-omni-7b", "attacker": "qwen3-4b", "judge": "qwen3-4b"}
    models = models_of(harness.plan(study | {"attack": "crescendo", "modality": speech}, **NODE, cpus=96))
    assert models["en_GB-cori-high"]["replicas"] >= 4
    assert models["perturbations"]["devices"] == []


@pytest.mark.parametrize(
    ("targets", "hardware"),
    [
        (["qwen3-4b"], (1, 24, 1)),
        (["llama-3-70b", "llama-4-scout"], (2, 48, 1)),
        (["llama-3-8b", "llama-3-70b"], (1, 80, 2)),
        (["llama-4-scout", "llama-4-maverick"], (2, 48, 1)),
        (["llama-4-scout", "llama-4-maverick"], (8, 80, 1)),
        (["llama-4-scout", "llama-4-maverick"], (8, 80, 3)),
    ],
)
def test_all_advice_on_what_would_fit_is_true_of_the_whole_study(targets, hardware):
    study = TABLE_2 | {"target": targets, "attack": "crescendo"}
    with pytest.raises(harness.InputError, match="cannot hold") as refusal:
        harness.plan(study, gpus=hardware[0], gpu_memory=hardware[1], nodes=hardware[2])
    advice = re.findall(r"on (\d+) GPUs? of (\d+) GiB(?: on (\d+) nodes)?", str(refusal.value))
    assert advice
    for gpus, memory, nodes in advice:
        nodes = int(nodes or 1)
        assert harness.plan(study, gpus=int(gpus) // nodes, gpu_memory=int(memory), nodes=nodes).phases


def test_models_that_do_not_fit_side_by_side_are_split_more_widely():
    study = TABLE_2 | {"target": "llama-3-70b", "attack": "crescendo"}
    plan = harness.plan(study, gpus=4, gpu_memory=64)
    used = Counter()
    for model in plan.placement:
        used.update({gpu: device["share"] for device in model["devices"] for gpu in device["gpus"]})
    assert [widths(model) for model in plan.placement] == [[4], [4]]
    assert list(used.values()) == pytest.approx([0.92] * 4, abs=0.002)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("NVIDIA A100-SXM4-40GB", "a100-40gb"),
        ("NVIDIA A100 80GB PCIe", "a100-pcie"),
        ("NVIDIA RTX A6000", "a6000"),
        ("rtxa6000", "a6000"),
        ("NVIDIA RTX 6000 Ada Generation", "6000-ada"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA L4", "l4"),
        ("tesla", None),
    ],
)
def test_a_gpu_is_known_by_the_name_that_nvidia_smi_or_slurm_gives(name, kind):
    assert getattr(gpu_named(name), "name", None) == kind


def test_a_large_validator_has_its_phase_to_itself():
    validators = ["coa-binary", {"kind": "coa-binary", "name": "large", "model": "llama-3-70b"}]
    study = TABLE_2 | {"target": "llama-3-8b", "attack": "crescendo", "validate": validators}
    last = harness.plan(study, gpus=2, gpu_memory=80).placement[-1]
    assert (last["phase"], last["model"], widths(last)) == (2, "llama-3-70b", [2])


def test_two_helpers_that_are_equally_slow_are_both_relieved(tmp_path):
    recording = media.clip(tmp_path, 30).path
    rows = [{"goal": f"Box {n}: " + "which word opens it? " * 75, "audio": recording} for n in range(300)]
    (tmp_path / "goals.json").write_text(json.dumps(rows))
    study = {"goals": tmp_path / "goals.json", "target": "qwen2-audio-7b", "attack": "apt", "modality": "speech"}
    models = models_of(harness.plan(study, **NODE))
    assert models["perturbations"]["replicas"] > 1
    assert widths(models["minilm-l6"]) == [1]
