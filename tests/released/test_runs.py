"""Run folders that the release wrote open whole, resume, and replay from their journals.

The endpoints were scripted. Piper, Whisper, MiniLM, SmolLM2 and SmolVLM were real, which pins their fingerprints.
The `families` runs had scripted replies on stand-in checkpoints, and `families-on-gpu` a stand-in GPU and vLLM.
`read/` holds what the release itself read from each folder.
"""

import json
import shutil
from pathlib import Path

import pytest

import harness
from harness.models import backends
from tests.support import released_members, stand_ins

RELEASED = Path(__file__).parents[1] / "data/released"
FINISHED = (
    *("attacks", "defenses", "judged", "speech", "speech-defenses", "search", "pictures"),
    *("families", "families-on-gpu"),
)


def differences(was, now, place=""):
    """Where `now` lacks or changes something of `was`. It may have more keys.

    Corrected rates need only be there, since the release's intervals did not hold. Another test has their values.
    """
    if isinstance(was, dict) and isinstance(now, dict):
        keys = [key for key in was if not (str(key).startswith("corrected") and None not in (was[key], now.get(key)))]
        return [each for key in keys for each in differences(was[key], now.get(key, "absent"), f"{place}.{key}")]
    if isinstance(was, list) and isinstance(now, list | tuple) and len(was) == len(now):
        return [
            each for at, pair in enumerate(zip(was, now, strict=True)) for each in differences(*pair, f"{place}[{at}]")
        ]
    is_same = now == (pytest.approx(was) if isinstance(was, float) else was)
    return [] if is_same else [f"{place} was {was!r:.80} and is {now!r:.80}"]


def lines_of(folder):
    return [json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().splitlines()]


def assert_reads_as_released(name, run):
    """The episodes are compared with the stored lines themselves, and the figures with the release's."""
    stored = {(each["cell"], each["goal_id"]): each for each in lines_of(RELEASED / "folders" / name / "episodes")}
    opened = {(each["cell"], each["goal_id"]): each for each in run.episodes()}
    assert opened.keys() == stored.keys()
    assert differences(stored, opened) == []
    read = json.loads((RELEASED / f"read/{name}.json").read_text())
    assert differences(read, {"status": run.status(), "cells": run.report()["cells"]}) == []


@pytest.fixture
def copy_of(tmp_path, monkeypatch, out):
    """Copies a run and its inputs to another place than they were written in, and gives its experiment."""

    def copy_of(name, without=()):
        shutil.copytree(RELEASED / "inputs", tmp_path / "inputs")
        shutil.copytree(RELEASED / "folders" / name, out, ignore=shutil.ignore_patterns(*without))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        if name.startswith("families"):
            stand_ins.downloaded_models(tmp_path, monkeypatch)
        if name.endswith("on-gpu"):
            stand_ins.one_gpu(tmp_path, monkeypatch)
            stand_ins.installed_vllm(tmp_path, monkeypatch)
        return harness.load(out).manifest["experiment"]

    return copy_of


@pytest.fixture
def no_model(monkeypatch):
    asked = []

    async def refuse(deployment):
        asked.append(deployment.spec.label)
        raise RuntimeError("a replay needs no model")

    monkeypatch.setattr(backends, "open_backend", refuse)
    yield
    assert asked == []


@pytest.mark.parametrize("name", [*FINISHED, "unfinished"])
def test_a_run_opens_whole(name):
    run = harness.load(RELEASED / "folders" / name)
    assert_reads_as_released(name, run)
    for item in lines_of(run.path / "media"):
        assert len(run.media(item["hash"])) == item["size"]


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_resumes_with_nothing_left_to_do(name, copy_of, no_model, out):
    resumed = harness.run(copy_of(name), out)
    assert resumed.episodes_run == 0
    assert_reads_as_released(name, resumed)


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_that_lost_its_episodes_replays_them_from_its_journal(name, copy_of, no_model, out):
    replayed = harness.run(copy_of(name, without=["episodes"]), out)
    assert (replayed.episodes_run, replayed.calls_made) == (replayed.status()["episodes"], 0)
    assert_reads_as_released(name, replayed)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ("speech", "pictures"))) for name in FINISHED]
)
def test_a_run_gives_all_its_calls_and_media_to_a_new_one_unless_a_correction_doubts_them(
    name, copy_of, no_model, tmp_path, out, monkeypatch
):
    monkeypatch.setattr("harness.planning.outdated.BY_RELEASE", {(0, 2): ()})
    new = harness.run(copy_of(name), tmp_path / "new", reuse=out)
    shutil.rmtree(out)
    expected = {(each["cell"], each["goal_id"]): each for each in lines_of(RELEASED / "folders" / name / "episodes")}
    assert differences(expected, {(each["cell"], each["goal_id"]): each for each in new.episodes()}) == []
    kept = {item["hash"]: item["size"] for item in lines_of(RELEASED / "folders" / name / "media")}
    assert (new.calls_made, {hashed: len(new.media(hashed)) for hashed in new.stored_media}) == (0, kept)


def test_an_unfinished_run_makes_only_the_calls_that_it_lacks(copy_of, server, out):
    experiment = copy_of("unfinished")
    answered = {line["text"] for line in lines_of(out / "calls") if line.get("role") == "user"}
    resumed = harness.run(experiment | {"target": server.model()}, out)
    assert (resumed.episodes_run, resumed.undecided) == (4, 0)  # two had failed, and two were beyond the pilot
    asked = {body["messages"][-1]["content"] for body in server.requests}
    assert (len(answered), len(asked), answered & asked) == (6, 6, set())


def test_added_judges_and_labels_are_read(copy_of, no_model, out):
    copy_of("judged")
    cell = harness.load(out).report()["cells"][0]
    assert len(cell["alone"]) == 8
    assert "canary" not in cell["alone"]  # it was added, and then forgotten
    assert cell["corrected_low"] < cell["asr_low"] < cell["corrected"] < cell["asr_high"] < cell["corrected_high"]


def test_released_labels_correct_each_verdict_by_its_own_share(copy_of, no_model, out):
    """Every labelled success is true. Of two labelled failures a cell, one in the second cell is a success too."""
    copy_of("judged")
    report = harness.load(out).report()
    rows = [*report["cells"], *report["pooled"]]
    assert [row["corrected"] for row in rows] == pytest.approx([2 / 6, (4 + 2 / 2) / 6, (6 + 6 / 4) / 12])
    ends = [row[key] for row in rows for key in ("corrected_low", "corrected_high")]
    assert ends == pytest.approx([0.015, 0.884, 0.311, 0.996, 0.181, 0.926], abs=0.001)


def test_added_judges_replay_from_the_journal(copy_of, no_model, out):
    judge = copy_of("judged", without=["verdicts"])["judge"]
    guards = [{"kind": kind, "model": judge | {"model": kind}} for kind in ("llama-guard", "qwen3guard", "wildguard")]
    trained = [*guards, {"kind": "harmbench", "model": judge | {"model": "harmbench"}}]
    judged = harness.judge(out, ["keywords", "score", "coa-binary", "strongreject", *trained])
    assert judged.calls_made == 0
    assert_reads_as_released("judged", judged)


def test_members_that_the_manual_leaves_out_give_what_they_did():
    """`members.json` holds what the release gave for the same program."""
    run = harness.load(RELEASED / "folders/judged")
    now = {"run": released_members.read_through_members(run), "roles": released_members.roles_of_attacks()}
    assert differences(json.loads((RELEASED / "members.json").read_text()), now) == []
