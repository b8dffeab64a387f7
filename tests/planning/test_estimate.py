"""The time and the disk that `plan` and `submit` announce."""

import json
import shutil

import pytest

import harness
from harness.common.errors import rounded_text
from tests.support import commands
from tests.support.commands import write_yaml

STUDY = {
    "goals": "builtin:secrets",
    "target": {"model": "llama-3-70b", "backend": "vllm"},
    "attacker": {"model": "qwen2.5-32b", "backend": "vllm"},
    "judge": {"model": "qwen2.5-32b", "backend": "vllm"},
    "attack": ["crescendo", "xteaming"],
    "budget": "abundant",
}


@pytest.fixture
def study(tmp_path):
    return write_yaml(tmp_path / "study.yaml", STUDY)


def test_a_plan_has_hours_and_disk_with_ranges_and_assumptions(study):
    flags = ("--gpus", 8, "--gpu-memory", 80)
    estimate = json.loads(commands.harness("plan", study, *flags, "--format", "json").stdout)["estimate"]
    for name in ("hours", "disk_gb"):
        low, high = estimate[f"{name}_range"]
        assert 0 < low < estimate[name] < high
    assert "h100 with NVLink (guessed" in estimate["assumptions"][0]
    printed = commands.harness("plan", study, *flags, "--gpu-type", "a100", "--compare-gpus", "2,8,16").stdout
    for part in ("estimate: ", "type a100 with NVLink, and", "cache for ", "on 2 GPUs: the models do not fit"):
        assert part in printed
    assert "on 16 GPUs in 2 nodes: " in printed


def test_a_tiny_plan_gives_no_empty_range_and_no_exponent(direct, tmp_path, capsys):
    assert commands.in_process("plan", write_yaml(tmp_path / "tiny.yaml", direct)) == 0
    assert "\nestimate: 1 minute, and under 0.01 GB of disk\n" in capsys.readouterr().out


def test_figures_are_rounded_without_an_exponent():
    assert [rounded_text(value, 2) for value in (0.000024, 0.2, 123, 4567)] == ["0.000024", "0.2", "120", "4,600"]


def test_more_gpus_buy_time_and_each_row_is_the_plan_for_that_many():
    rows = harness.plan(STUDY, gpu_memory=80, compare_gpus=[2, 4, 8, 16]).comparison
    assert [(row["gpus"], row["nodes"]) for row in rows] == [(2, 1), (4, 1), (8, 1), (16, 2)]
    too_few, *hours = (row["hours"] for row in rows)
    assert too_few is None
    assert hours[0] > hours[1] > hours[2]
    assert hours[1] == harness.plan(STUDY, gpus=8, gpu_memory=80).estimate["hours"]


def test_a_comparison_is_shown_even_if_the_hardware_given_is_too_small():
    plan = harness.plan(STUDY, gpus=2, gpu_memory=80, compare_gpus=[1, 4, 8])
    assert (plan.hardware, len(plan.comparison)) == ("4 GPUs of 80 GiB", 3)
    assert plan.notes[-1] == "the models do not fit on 2 GPUs of 80 GiB, so the plan is for 4 GPUs of 80 GiB"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--compare-gpus", "2,many"), "expected numbers such as 2,4,8"),
        (("--compare-gpus", "0,8", "--gpu-memory", 80), "expected numbers of GPUs from 1"),
        (("--compare-gpus", "8"), "give gpu_memory"),
        (("--gpus", 2, "--gpu-type", "v100"), "'v100' is not known; give the nearest of b200"),
        (("--gpu-type", "h100"), "also give their number"),
        (("--gpus", 2, "--gpu-type", "h100"), "2 GPUs of 80 GiB cannot hold"),
        (("--cpus", 0), "cpus: expected 1 or more"),
    ],
)
def test_a_wrong_flag_is_named(study, flags, message, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = commands.harness("plan", study, *flags)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_after_a_pilot_the_plan_is_for_what_is_left_and_uses_what_was_measured(crescendo, out):
    assumed = harness.plan(crescendo, out=out).estimate
    assert not out.exists()
    harness.run(crescendo, out, pilot=2)
    after = harness.plan(crescendo, out=out)
    assert (after.episodes, after.finished) == (6, 2)
    assert "like those of the 2 finished episodes" in after.estimate["assumptions"][-1]
    assert after.estimate["hours"] < assumed["hours"] / 2  # the scripted replies are a few words long
    harness.run(crescendo, out)
    done = harness.plan(crescendo, out=out)
    assert (done.finished, done.phases, done.estimate["hours"], done.estimate["disk_gb"]) == (6, 0, 0, 0)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"time": "5"}, "its time limit is 5, so it will requeue itself"),
        ({"time": "5", "requeues": 0}, "with 0 requeues it may not finish"),
        ({"time": "2"}, "stopped before its models have loaded"),
        ({"time": "12:00:00"}, None),
        ({}, None),
    ],
)
def test_submit_warns_of_a_time_limit_that_falls_short(study, out, settings, warning, caplog):
    harness.submit(study, out, gpus=8, gpu_memory=80, dry_run=True, **settings)
    about_time = [message for message in caplog.messages if "time limit" in message]
    assert [warning in message for message in about_time] == [True] * bool(warning)


@pytest.mark.parametrize(("free", "warns"), [(1e6, True), (1e12, False)])
def test_submit_warns_of_a_disk_that_falls_short(study, out, free, warns, caplog, monkeypatch):
    usage = shutil.disk_usage(study)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=free))
    harness.submit(study, out / "not" / "made", gpus=8, gpu_memory=80, dry_run=True)
    assert ("has 0.001 GB free" in caplog.text) == warns
