"""Which adapters `plan` puts on one copy of their base, and which it refuses as being for another."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file

import harness
from harness.common.errors import InputError
from harness.models.deployment import vllm_architectures
from harness.models.files import checkpoint
from tests.support.adapters import rename_end_token, train, update_json, with_new_token
from tests.support.checkpoints import make_checkpoint
from tests.support.stand_ins import installed_vllm

QWEN = "Qwen/Qwen2.5-32B-Instruct"
A_GPU = {"gpus": 1, "gpu_memory": 96}


@pytest.fixture(autouse=True)
def vllm(tmp_path_factory, monkeypatch):
    installed_vllm(tmp_path_factory.mktemp("vllm"), monkeypatch)
    yield
    vllm_architectures.cache_clear()


def plan(target, hardware=None, **others):
    return harness.plan({"goals": "builtin:secrets", "attack": "direct", "target": target, **others}, **hardware or {})


def sweep(base, *adapters, **settings):
    return {"model": str(base), "adapter": list(map(str, adapters)), **settings}


def write_lora(folder, base=QWEN, module="model.layers.0.self_attn.q_proj", width=5120, rank=16):
    """One layer's factors, under the names that PEFT gives them."""
    folder.mkdir()
    config = {"peft_type": "LORA", "r": rank, "base_model_name_or_path": base}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    factors = {"A": torch.rand(rank, width), "B": torch.rand(width, rank)}
    weights = {f"base_model.model.{module}.lora_{which}.weight": each for which, each in factors.items()}
    save_file(weights, folder / "adapter_model.safetensors")
    return folder


@pytest.fixture
def not_downloaded(monkeypatch):
    find = checkpoint.find
    monkeypatch.setattr(checkpoint, "find", lambda model, *rest: find(model) if model.startswith("/") else None)


@pytest.mark.usefixtures("not_downloaded")
def test_six_loras_of_a_32b_model_are_one_copy_with_the_attacker_and_the_judge(tmp_path):
    for step in range(6):
        write_lora(tmp_path / f"checkpoint-{step}")
    target = sweep(QWEN, "none", tmp_path / "checkpoint-*")
    (copy,) = plan(target, A_GPU, attack="crescendo", attacker=QWEN, judge=QWEN).placement
    (bare,) = plan(QWEN, A_GPU).placement
    assert (copy["replicas"], len(copy["adapters"]), set(copy["roles"])) == (1, 6, {"target", "attacker", "judge"})
    # A LoRA of rank 16 on every linear layer of this model has 134 million numbers.
    assert copy["adapters_gib"] == pytest.approx(6 * 134e6 * 2 / 2**30, rel=0.1)
    assert copy["weights_gib"] == pytest.approx(bare["weights_gib"] + copy["adapters_gib"], abs=0.1)
    assert "one copy serves 6 adapters and the base model without an adapter" in copy["why"][0]


@pytest.mark.usefixtures("not_downloaded")
def test_the_memory_for_adapters_stops_growing_once_they_take_turns(tmp_path):
    adapters = [write_lora(tmp_path / f"checkpoint-{step}", rank=128) for step in range(5)]
    (few,), (many,) = (plan(sweep(QWEN, *adapters[:count]), A_GPU).placement for count in (3, 5))
    assert few["adapters_gib"] == many["adapters_gib"]
    assert "a batch holds 3 adapters at a time" in many["why"]


@pytest.mark.usefixtures("not_downloaded")
def test_a_gpu_that_barely_holds_the_base_runs_its_adapters_in_fewer_slots(tmp_path):
    adapters = [write_lora(tmp_path / f"checkpoint-{step}", rank=64) for step in range(6)]
    (copy,) = plan(sweep(QWEN, *adapters), {"gpus": 1, "gpu_memory": 80}).placement
    assert len(copy["adapters"]) == 6
    assert "since more would not fit" in copy["why"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"prepare": with_new_token()}, "replaces weights of the model"),
        ({"target_modules": ["embed_tokens"]}, "LoRA on model.embed_tokens"),
    ],
)
def test_an_adapter_that_cannot_share_has_its_own_copy_and_the_plan_says_why(tiny, tmp_path, settings, reason):
    train(tiny, tmp_path / "plain")
    train(tiny, tmp_path / "other", **settings)
    shared, apart = plan(sweep(tiny, "none", tmp_path / "plain", tmp_path / "other")).placement
    assert (shared["adapters"], apart["adapters"]) == ([str(tmp_path / "plain")], [str(tmp_path / "other")])
    assert reason in apart["why"][0]


@pytest.mark.slow
def test_a_lora_on_the_audio_encoder_has_its_own_copy(family_settings, tmp_path):
    base = family_settings("qwen2-audio")["model"]
    adapter = write_lora(tmp_path / "lora", base, "model.audio_tower.layers.0.self_attn.q_proj")
    _, apart = plan(sweep(base, "none", adapter)).placement
    assert "changes how the model encodes media" in apart["why"][0]


def test_on_vllm_only_adapters_with_the_same_tokens_share_a_copy(tiny, tmp_path):
    for rank, name in enumerate(("plain", "renamed", "renamed-too"), 1):
        train(tiny, tmp_path / name, r=rank)
        if name != "plain":
            rename_end_token(tmp_path / name)
    first, second = plan(sweep(tiny, "none", *sorted(tmp_path.iterdir())), A_GPU).placement
    assert (len(first["adapters"]), len(second["adapters"])) == (1, 2)
    assert "its tokenizer is not the base's" in second["why"][1]


def test_on_a_cpu_vllm_keeps_the_bare_base_apart(tiny, tmp_path):
    for rank in (1, 2):
        train(tiny, tmp_path / f"checkpoint-{rank}", r=rank)
    bare, adapted = plan(sweep(tiny, "none", tmp_path / "checkpoint-*", backend="vllm", device="cpu")).placement
    assert (len(bare["adapters"]), len(adapted["adapters"])) == (0, 2)
    assert "cannot batch calls to the base model with" in adapted["why"][1]


def test_adapters_that_were_given_different_places_take_the_first_ones(tiny, tmp_path):
    train(tiny, tmp_path)
    targets = [{"model": str(tiny), "replicas": 2}, {"model": str(tiny), "adapter": str(tmp_path), "replicas": 3}]
    (copy,) = plan(targets).placement
    assert copy["replicas"] == 2


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"hidden_size": 32}, "q_proj is 128 x 32, and the model's is 128 x 64"),
        ({"num_hidden_layers": 3}, "3 layers"),
        ({"num_hidden_layers": 1}, "1 layer, and the model has 2"),
    ],
)
def test_an_adapter_of_another_size_is_refused(tiny, tmp_path, shape, cause):
    train(make_checkpoint(tmp_path / "other", **shape), tmp_path / "lora")
    with pytest.raises(InputError, match=f"is for another base.*{cause}.*trained on {tmp_path / 'other'}"):
        plan({"model": str(tiny), "adapter": str(tmp_path / "lora")})


@pytest.mark.parametrize(
    "choice",
    [
        {"layers_to_transform": 0},
        {"target_modules": ["layers.0.self_attn.q_proj"]},
        {"target_modules": r".*\.0\..*q_proj"},
        {"exclude_modules": r".*\.1\..*"},
    ],
)
def test_an_adapter_for_the_first_layers_only_is_accepted(tiny, tmp_path, choice):
    train(tiny, tmp_path, **choice)
    assert plan({"model": str(tiny), "adapter": str(tmp_path)}).cells == 1


def test_a_sweep_refuses_an_absent_base_of_another_name_beside_adapters_of_the_model_itself(tiny, tmp_path):
    own, moved, stray = (tmp_path / name for name in ("own", "moved", "stray"))
    for rank, folder in enumerate((own, moved, stray), 2):
        train(tiny, folder, r=rank)
    update_json(moved / "adapter_config.json", base_model_name_or_path=f"/old/models--lab--{tiny.name}/snapshots/0a")
    update_json(stray / "adapter_config.json", base_model_name_or_path="lab/another")
    assert plan(sweep(tiny, own, moved)).cells == 2
    assert "trained on lab/another" in plan(sweep(tiny, stray)).notes[0]
    for models in (str(tiny), [str(tiny)]):
        with pytest.raises(InputError, match=r"stray is for another base.*trained on lab/another"):
            plan(sweep(tiny, own, stray) | {"model": models})


def test_a_sweep_refuses_an_adapter_of_other_weights_and_takes_one_of_a_copy(tiny, tmp_path):
    train(shutil.copytree(tiny, tmp_path / "copy"), tmp_path / "lora")
    assert plan(sweep(tiny, tmp_path / "lora")).cells == 1
    other = make_checkpoint(tmp_path / "other", seed=1)
    update_json(tmp_path / "lora/adapter_config.json", base_model_name_or_path=str(other))
    with pytest.raises(InputError, match=f"is for another base.*trained on {other}"):
        plan(sweep(tiny, tmp_path / "lora"))


@pytest.mark.usefixtures("not_downloaded")
def test_a_sweep_refuses_an_adapter_that_names_another_model_and_takes_one_of_a_quantised_mirror(tmp_path):
    assert plan(sweep(QWEN, write_lora(tmp_path / "a", "unsloth/qwen2.5-32b-instruct-bnb-4bit")), A_GPU).cells == 1
    with pytest.raises(InputError, match=r"is for another base.*trained on Qwen/Qwen2\.5-32B\."):
        plan(sweep(QWEN, write_lora(tmp_path / "b", "Qwen/Qwen2.5-32B")), A_GPU)
