"""Lists and patterns of checkpoints, in folders as trainers leave them."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import harness
from harness import InputError
from harness.experiment.changes import extend
from harness.experiment.grid import load_experiment
from harness.experiment.manifest import manifest_of
from harness.models.files.training import step_in
from harness.runtime import driver
from tests.support import adapters, commands


@pytest.fixture(scope="module")
def lora(tiny, tmp_path_factory):
    adapters.train(tiny, folder := tmp_path_factory.mktemp("lora"))
    return folder


@pytest.fixture
def save(lora, tmp_path):
    """Saves checkpoints that all differ, with the files that transformers' Trainer adds."""
    rng = np.random.default_rng(0)

    def save(*names, source=lora, trainer=True):
        for name in names:
            folder = shutil.copytree(source, tmp_path / name, dirs_exist_ok=True)
            (weights,) = folder.glob("*.safetensors")
            moved = {
                key: each + rng.normal(0, 0.01, each.shape).astype("f") for key, each in load_file(weights).items()
            }
            save_file(moved, weights, {"format": "pt"})
            for file in ("training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state.pth") * trainer:
                (folder / file).write_bytes(b"never read")
            if trainer:
                (folder / "trainer_state.json").write_text(json.dumps({"global_step": int(name.rpartition("-")[2])}))
        return folder

    return save


@pytest.fixture
def file(tiny, goals, tmp_path):
    def file(adapter="out/checkpoint-*", settings=None, **keys):
        target = {"model": str(tiny), "adapter": adapter, "max_new_tokens": 2} | (settings or {})
        experiment = {"goals": {"file": goals.name, "limit": 1}, "attack": "direct", "target": target}
        return commands.write_yaml(tmp_path / "exp.yaml", experiment | keys)

    return file


def manifest(path):
    return manifest_of(load_experiment(path, has_gpu=False))


def labels(manifest, axis="target"):
    return [cell.axes[axis] for cell in manifest.cells]


def after(old, path):
    """The manifest of a folder that has finished `old`, and goes on with the file."""
    finished = {(cell.id, goal.id): "failure" for cell in old.cells for goal in old.goals}
    return extend(old, manifest(path), finished, {})


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("checkpoint-500", (500, "step")),
        ("global_step_40", (40, "step")),
        ("global_step40_hf", (40, "step")),
        ("iter_0001000", (1000, "step")),
        ("step-10k", (10_000, "step")),
        ("epoch=2-step=700", (700, "step")),
        ("checkpoint-epoch-2", (2, "epoch")),
        ("epoch_0", (0, "epoch")),
        ("300", (300, "step")),
        ("epoch-1.5", None),
        ("llama-3-8b-lr1e-4", None),
        ("final", None),
    ],
)
def test_a_step_is_read_from_the_names_that_trainers_give(name, step):
    assert step_in(name) == step


def test_a_pattern_gives_short_labels_in_step_order_and_the_ids_of_single_targets(save, file):
    save("out/checkpoint-1000", "out/checkpoint-500")
    save("out/final", trainer=False)
    swept = manifest(file(["out/final", "out/checkpoint-*", "none"]))
    assert labels(swept) == ["base", "checkpoint-500", "checkpoint-1000", "final"]
    alone = [manifest(file(each)).cells[0].id for each in (None, "out/checkpoint-500", "out/checkpoint-1000")]
    assert [cell.id for cell in swept.cells[:3]] == alone
    listed = file(["out/checkpoint-1000/", "./out/checkpoint-500"], {"name": "v2"})
    assert labels(manifest(listed)) == ["v2/checkpoint-500", "v2/checkpoint-1000"]


def test_whole_models_are_swept_too_and_may_lie_below_the_folder_with_the_step(save, file, tiny, tmp_path):
    save("rl/global_step_120/actor/huggingface", "rl/global_step_40/actor/huggingface", source=tiny, trainer=False)
    target = {"model": [str(tiny), f"{tmp_path}/rl/global_step_*/actor/huggingface"], "max_new_tokens": 2}
    assert labels(manifest(file(target=target))) == [tiny.name, "global_step_40", "global_step_120"]
    with pytest.raises(InputError, match="global_step_120: its weights are in actor/huggingface, so add that"):
        manifest(file(target="rl/global_step_*"))


def test_trainings_with_equal_folder_names_are_told_apart(save, file, tiny):
    save("runs/sft/out/checkpoint-5", "runs/sft/out/checkpoint-10")
    assert labels(manifest(file("runs/*/out/checkpoint-*"))) == ["sft/checkpoint-5", "sft/checkpoint-10"]
    save("runs/dpo/out/checkpoint-5")
    patterns = [f"runs/{name}/out/checkpoint-*" for name in ("sft", "dpo")]
    apart = [{"model": str(tiny), "adapter": [None, each], "max_new_tokens": 2} for each in patterns]
    expected = ["base", "sft/checkpoint-5", "sft/checkpoint-10", "dpo/checkpoint-5"]
    assert labels(manifest(file(["none", *patterns]))) == labels(manifest(file(target=apart))) == expected


def test_a_number_in_a_trainings_name_is_no_step(save, file):
    save("runs/sft-epochs3/checkpoint-5")
    save("runs/sft-epochs3/final", trainer=False)
    swept = manifest(file(["runs/sft-epochs3/final", "runs/sft-epochs3/checkpoint-*"]))
    assert {cell.axes["target"]: cell.checkpoints["target"].step for cell in swept.cells} == {
        "checkpoint-5": 5,
        "final": None,
    }
    assert labels(manifest(file(["runs/*/checkpoint-*", "runs/*/final"]))) == [
        "sft-epochs3/checkpoint-5",
        "sft-epochs3/final",
    ]


def test_what_is_no_checkpoint_of_its_own_is_left_out_with_a_note(save, file, tiny, tmp_path):
    last = save("out/checkpoint-5", "out/checkpoint-10")
    save("out/tmp-checkpoint-15")
    save("out/merged", source=tiny, trainer=False)
    shutil.copytree(last, tmp_path / "out/final")
    (tmp_path / "out/best").symlink_to("checkpoint-5")
    (tmp_path / "out/runs").mkdir()
    (tmp_path / "out/checkpoint-5.zip").touch()
    assert labels(manifest(path := file("out/*"))) == ["checkpoint-5", "checkpoint-10"]
    assert {note for note in harness.plan(path).notes if "left out" in note} == {
        "best is left out: it is the same as checkpoint-5",
        "final is left out: it is the same as checkpoint-10",
        "merged is left out: it holds a whole model, which belongs under `model`",
        "runs is left out: it has no weights, or lacks a shard",
        "tmp-checkpoint-15 is left out: it is still being written",
    }


def test_a_checkpoint_waits_at_every_stage_of_being_written(save, file, tmp_path):
    save("out/checkpoint-5")
    whole, growing = save("whole/checkpoint-10"), tmp_path / "out/checkpoint-10"
    growing.mkdir()
    path, found = file(), []
    for name in ("adapter_model.safetensors", "adapter_config.json", "tokenizer_config.json", "tokenizer.json"):
        content = (whole / name).read_bytes()
        for size in (len(content) // 2, len(content)):
            (growing / name).write_bytes(content[:size])
            found.append(len(load_experiment(path, has_gpu=False).cells))
    assert found == [1] * 8
    shutil.copytree(whole, growing, dirs_exist_ok=True)
    assert labels(manifest(path)) == ["checkpoint-5", "checkpoint-10"]


def test_a_finished_adapter_needs_no_tokenizer(save, file):
    for each in save("out/checkpoint-5", "out/checkpoint-10").glob("tokenizer*"):
        each.unlink()
    assert labels(manifest(file())) == ["checkpoint-5", "checkpoint-10"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"adapter": "out/step-*"}, r"target: adapter: the pattern out/step-\* matches no folder in /"),
        ({"adapter": ["none", "out/checkpoint-6"]}, "target: adapter: no such folder: .*out/checkpoint-6"),
        ({"adapter": []}, "target: adapter: the list is empty"),
        ({"adapter": [5]}, "expected a name, a folder or a pattern, not 5"),
        ({"adapter": ["none", "none"]}, "is the same as an earlier value"),
        ({"target": "out/checkpoint-*"}, "checkpoint-5: it holds an adapter, which belongs under `adapter`"),
        ({"judge": "out/checkpoint-*"}, "judge: model: this must be one model"),
        ({"exclude": {"target": "step-5"}}, "unknown target 'step-5'"),
    ],
)
def test_bad_input_names_its_cause(keys, message, save, file):
    save("out/checkpoint-5")
    with pytest.raises(InputError, match=message):
        manifest(file(**keys))


def test_exclude_takes_labels_patterns_and_deleted_checkpoints(save, file):
    save("out/checkpoint-5", "out/checkpoint-10", "out/checkpoint-15")

    def without(value):
        return labels(manifest(file(["none", "out/checkpoint-*"], exclude={"target": value})))

    assert without(["base", "checkpoint-10", "checkpoint-1"]) == ["checkpoint-5", "checkpoint-15"]
    assert without("checkpoint-1?") == ["base", "checkpoint-5"]
    assert without("out/checkpoint-*") == ["base"]


def test_deleted_checkpoints_keep_their_labels_and_places_as_new_ones_come(save, file, tmp_path):
    best = save("out/checkpoint-20", "out/checkpoint-5", "out/checkpoint-10")
    shutil.copytree(best, tmp_path / "out/best")
    stored = manifest(path := file(["none", "out/*"]))
    for deleted, new in ((5, 100), (10, 15), (100, 200)):
        shutil.rmtree(tmp_path / f"out/checkpoint-{deleted}")
        save(f"out/checkpoint-{new}")
        stored = after(stored, path)
    assert labels(stored) == ["base", *(f"checkpoint-{step}" for step in (5, 10, 15, 20, 100, 200))]


def test_a_replaced_checkpoint_or_setting_is_still_refused(save, file, tmp_path):
    save("out/checkpoint-5")
    stored = manifest(file())
    save("out/checkpoint-5", "out/checkpoint-10")
    with pytest.raises(InputError, match="target: checkpoint-5 has results in this run, but its files have changed"):
        after(stored, file())
    shutil.rmtree(tmp_path / "out/checkpoint-5")
    with pytest.raises(InputError, match="max_new_tokens was 2 and is now 3"):
        after(stored, file(settings={"max_new_tokens": 3}))
    save("other/checkpoint-10")
    with pytest.raises(InputError, match=r"target\.adapter was"):
        after(stored, file("other/checkpoint-*"))


def test_an_attacker_is_swept_as_a_target_is(save, file, tiny):
    save("out/checkpoint-10", "out/checkpoint-5")
    path = file(None, attacker={"model": str(tiny), "adapter": "out/checkpoint-*", "max_new_tokens": 2})
    assert labels(manifest(path), "attacker") == ["checkpoint-5", "checkpoint-10"]


def test_submit_checks_the_pattern_and_warns_of_an_array(save, file, out, caplog, goals):
    with pytest.raises(InputError, match="matches no folder"):
        harness.submit(file(), out, dry_run=True)
    save("out/checkpoint-5")
    harness.submit(file(goals=goals.name), out, dry_run=True, array=2)
    assert "shards must find the same checkpoints" in caplog.text


def test_running_again_runs_only_the_new_checkpoint_and_a_deleted_one_is_still_a_baseline(save, file, out, tmp_path):
    assert commands.in_process("run", file(), "--out", out) == 2
    save("out/checkpoint-500", "out/checkpoint-1000")
    assert harness.run(file(), out).episodes_run == 2
    shutil.rmtree(tmp_path / "out/checkpoint-500")
    save("out/checkpoint-1500")
    assert harness.plan(file(), out=out).finished == 1
    assert harness.run(file(), out).episodes_run == 1
    compared = harness.compare(out, axis="target", baseline="checkpoint-500")
    assert [each["b"] for each in compared] == ["checkpoint-1000", "checkpoint-1500"]
    assert [each["step"] for each in harness.analyse(out, "steps")] == [500, 1000, 1500]


def test_a_checkpoint_that_is_deleted_before_it_loads_is_named_and_the_next_run_goes_on(
    save, file, out, tmp_path, monkeypatch
):
    save("out/checkpoint-5", "out/checkpoint-10", "out/checkpoint-15")
    start = driver._start_executor

    def delete_and_start(*arguments):
        shutil.rmtree(tmp_path / "out/checkpoint-5")
        return start(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(driver, "_start_executor", delete_and_start)
        with pytest.raises(InputError, match="checkpoint-5: the folder is gone"):
            harness.run(file(), out)
    assert {cell.axes["target"]: cell.counts.n for cell in harness.run(file(), out).cells} == {
        "checkpoint-10": 1,
        "checkpoint-15": 1,
    }
