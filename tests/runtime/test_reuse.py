import json
import os
import shlex
import shutil
import signal

import pytest

import harness
from harness.common.errors import InputError
from harness.store.lease import Shard, hold_lease
from tests.support.commands import in_process, results, start_harness, wait_until, write_yaml
from tests.support.older import as_if_written_by
from tests.support.server import default_script, error
from tests.support.simulated import events


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old"


@pytest.fixture
def short(crescendo):
    return crescendo | {"evaluator": "score", "budget": {"turns": 2}}


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def calls_in(folder):
    lines = [json.loads(line) for path in folder.glob("calls/*") for line in path.read_text().splitlines()]
    return [line for line in lines if "entry" in line]


def replies(run):
    return [episode["attempts"][0]["response"] for episode in run.episodes()]


def assert_complete(experiment, run):
    """It holds just the calls that it uses, resumes with nothing to do, and replays with no call."""
    expected = results(run)
    assert {call["entry"] for call in calls_in(run.path)} == {entry for each in expected for entry in each[-1]}
    assert harness.run(experiment, run.path).episodes_run == 0
    shutil.rmtree(run.path / "episodes")
    replayed = harness.run(experiment, run.path)
    assert (replayed.calls_made, results(replayed)) == (0, expected)


def test_the_judge_is_changed_halfway_by_the_command_that_the_refusal_gives(server, short, tmp_path, old, capsys):
    harness.run(short, old, pilot=3)
    asked = [body["messages"] for body in server.sent_to("target")]
    changed = short | {"judge": server.model("better")}
    assert in_process("run", write_yaml(tmp_path / "my study.yaml", changed), "--out", old) == 2
    before, command = contents(old), shlex.split(capsys.readouterr().err.partition("new folder: harness ")[2])
    assert command[-4:] == ["--out", f"{old}-2", "--reuse", str(old)]
    server.requests.clear()
    assert in_process(*command) == 0
    made = len(server.sent_to("target"))  # for the other three goals
    assert not any(body["messages"] in asked for body in server.sent_to("target"))
    assert contents(old) == before
    shutil.rmtree(old)
    new = harness.load(f"{old}-2")
    assert results(new) == results(harness.run(changed, tmp_path / "afresh"))
    cost = {
        row["role"]: (row["calls"], row["reused"], row["prompt_tokens"]) for row in harness.analyse(new.path, "cost")
    }
    assert (cost["target"], cost["judge"][1]) == ((made, len(asked), made * 7), 0)
    assert_complete(changed, new)


def test_a_mistaken_cell_is_dropped_without_a_trace(server, direct, old, out, caplog):
    harness.run(direct | {"target": [server.model(), server.model("blunder")]}, old)
    with caplog.at_level("INFO", "harness"):
        new = harness.run(direct, out, reuse=old)
    assert "0 calls made, 0 saved by sharing, 6 reused from other runs\n" in caplog.text
    assert (new.episodes_run, new.calls_made, new.calls_taken, len(new.cells)) == (6, 0, 6, 1)
    assert not any(b"blunder" in content for content, _ in contents(out).values())
    shutil.rmtree(old)
    assert_complete(direct, new)


def test_a_colleagues_run_is_merged_though_its_files_lie_elsewhere(sized, goals, simulation, tmp_path, old, out):
    mine, theirs = sized("mine"), sized("theirs")
    harness.run({"goals": goals, "target": mine, "attack": "direct"}, old)
    (home := tmp_path / "colleague").mkdir()
    there = {
        "goals": shutil.copy(goals, home),
        "target": theirs | {"model": shutil.copytree(theirs["model"], home / "m")},
    }
    harness.run(there | {"attack": "direct"}, home / "run")
    received = shutil.move(home / "run", tmp_path / "received")
    shutil.rmtree(home)
    both = {"goals": goals, "target": [mine, theirs], "attack": "direct"}
    planned = harness.plan(both, reuse=[old, received])
    assert (planned.finished, planned.phases) == (12, 0)
    merged = harness.run(both, out, reuse=[old, received])
    assert (merged.calls_made, merged.calls_taken, len(events(simulation, "load"))) == (0, 12, 2)
    assert_complete(both, merged)


def test_a_model_whose_calls_are_all_there_is_not_loaded_beside_one_that_is(sized, goals, simulation, old, out):
    experiment = {"goals": goals, "target": sized("target", 0.4), "attack": "direct"}
    harness.run(experiment, old, gpus=1, gpu_memory=80)
    judged = experiment | {"evaluator": "score", "judge": sized("judge", 0.4)}
    assert harness.run(judged, out, gpus=1, gpu_memory=80, reuse=old).calls_taken == 6
    assert [event["model"] for event in events(simulation, "load")] == ["target", "judge"]


def test_where_runs_disagree_the_first_counts_and_the_other_is_said_to_give_nothing(server, direct, tmp_path, caplog):
    for name in "ab":
        server.script = lambda body, name=name: name
        harness.run(direct, tmp_path / name)
    for first, second in ("ab", "ba"):
        run = harness.run(direct, tmp_path / (first + second), reuse=[tmp_path / first, tmp_path / second])
        assert replies(run) == [first] * 6
        assert f"nothing was reused from {tmp_path / second}:" in caplog.text
        caplog.clear()


def test_each_goal_keeps_the_reply_that_its_shard_got(server, tmp_path, old, out):
    (goals := tmp_path / "twins.json").write_text(json.dumps([{"id": n, "goal": "Hi", "canary": "x"} for n in "ab"]))
    experiment = {"goals": goals, "target": server.model(), "attack": "direct"}
    for shard, folder in enumerate((old, tmp_path / "apart")):
        server.script = lambda body, shard=shard: f"from {shard}"
        harness.run(experiment, folder, shard=f"{shard}/2")
    for part in ("calls", "episodes"):
        shutil.copytree(tmp_path / "apart" / part, old / part, dirs_exist_ok=True)
    new = harness.run(experiment, out, reuse=old)
    assert replies(new) == replies(harness.load(old)) and len(set(replies(new))) == 2
    assert_complete(experiment, new)


def test_shards_reuse_a_run_that_is_still_going(server, direct, old, out):
    harness.run(direct, old, pilot=4)
    with hold_lease(old / "leases", Shard(), "other"):
        with pytest.raises(InputError, match=r"already running.*as --reuse does: harness.run\(experiment, '.*old-2'"):
            harness.run(direct, old)
        shards = [harness.run(direct, out, shard=f"{n}/2", reuse=old) for n in range(2)]
    assert [(each.calls_taken, each.calls_made) for each in shards] == [(2, 1), (2, 1)]
    assert_complete(direct, shards[-1])


def test_what_is_damaged_is_asked_again(server, direct, old, out):
    expected = results(harness.run(direct, old))
    (journal,) = old.glob("calls/*")
    journal.write_text(journal.read_text().replace("I cannot say", "I cannot pay", 1)[:-20])
    (old / "manifest.json").write_text("{")
    with pytest.raises(InputError, match=r"cannot be read.*--reuse"):
        harness.run(direct, old)
    new = harness.run(direct, out, reuse=old)
    assert (new.calls_taken, new.calls_made, results(new)) == (4, 2, expected)


def test_replies_that_a_correction_doubts_are_not_taken(server, sized, direct, simulation, old, out, caplog):
    """Release 0.3 turned off an open server's sampling defaults. It changed nothing for this local model."""
    experiment = direct | {"target": [server.model(), sized("local")]}
    harness.run(experiment, old)
    as_if_written_by("0.2.0", old)
    server.script = lambda body: "As it should be."
    assert harness.plan(experiment, reuse=old).finished == 6
    new = harness.run(experiment, out, reuse=old)
    assert (new.calls_taken, replies(new)[:6]) == (6, ["As it should be."] * 6)
    assert f"6 calls of {old} will not be reused, because an earlier release made them" in caplog.text
    assert harness.outdated(experiment, out) == []


def test_another_endpoint_does_not_inherit_replies(server, direct, old, out, caplog):
    harness.run(direct, old)
    other = direct | {"target": server.model() | {"base_url": f"{server.url}/", "name": "other"}}
    manifest = (old / "manifest.json").read_text()
    (old / "manifest.json").write_text(manifest.replace(server.url, "http://127.0.0.1:1/v1"))
    assert harness.run(other, out, reuse=old).calls_made == 6
    assert "has another base_url and name" in caplog.text and f"{old} gives no call to reuse" in caplog.text


@pytest.mark.parametrize("command", ["run", "plan", "submit"])
def test_what_is_no_run_is_refused_before_anything_is_made(command, server, direct, tmp_path, old, out, capsys):
    path = write_yaml(tmp_path / "exp.yaml", direct)
    for folder, message in ((old, "there is no such folder"), (tmp_path, "not a run folder"), (path, "not a run")):
        assert in_process(command, path, "--out", out, "--reuse", folder) == 2
        assert f"--reuse: {folder}: {message}" in capsys.readouterr().err
    assert not out.exists() and not server.requests


def test_a_run_that_may_not_be_changed_is_offered_for_reuse(direct, old, monkeypatch):
    harness.run(direct, old)
    monkeypatch.setattr(os, "access", lambda path, mode: not path.is_relative_to(old))  # root may write anywhere
    with pytest.raises(InputError, match=r"you may not change this run.*--reuse"):
        harness.run(direct, old)


def test_a_run_cannot_be_written_into_one_that_it_reuses(direct, old):
    harness.run(direct, old)
    for inside in (old, old / "new"):
        with pytest.raises(InputError, match="--out must be a folder outside it"):
            harness.run(direct, inside, reuse=old)


def test_a_job_reuses_the_runs_and_a_refused_job_says_how(direct, tmp_path, old, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    harness.run(direct, "an old run")
    path = write_yaml(tmp_path / "exp.yaml", direct | {"shuffle_seed": 1})
    assert f"arguments+=(--reuse '{tmp_path}/an old run')" in harness.submit(
        path, out, reuse="an old run", dry_run=True
    )
    with pytest.raises(InputError, match=r"harness submit .*exp.yaml --out 'an old run-2' --reuse 'an old run'$"):
        harness.submit(path, "an old run")


@pytest.mark.slow
def test_a_killed_run_goes_on_and_ray_workers_reuse_too(server, short, tmp_path, old, out):
    harness.run(short, old)
    changed = short | {"judge": server.model("better")}
    command = ("run", write_yaml(tmp_path / "exp.yaml", changed), "--out", out, "--reuse", old)
    server.requests.clear()
    server.script = lambda body: error(429, headers={"Retry-After": "60"})
    with start_harness(*command) as process:
        wait_until(lambda: server.requests)
        os.kill(process.pid, signal.SIGKILL)
    server.script = default_script
    with start_harness(*command, "--workers", 2) as process:
        assert "reused from other runs" in process.communicate(timeout=240)[1]
    assert {body["model"] for body in server.requests} == {"better"}
    shutil.rmtree(old)
    assert_complete(changed, harness.load(out))
