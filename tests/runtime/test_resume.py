import asyncio
import json
import random
import signal
from collections import Counter

import pytest
from aiohttp import web

import harness
from harness.store.lines import read_lines
from tests.support import commands
from tests.support.commands import results, start_harness, wait_until, write_yaml
from tests.support.server import Server, default_script


def journalled(out):
    return sum("key" in record for path in out.glob("calls/*") for *_, record in read_lines(path))


def hang_after(server, calls):
    limit = len(server.requests) + calls
    server.script = lambda body: default_script(body) if len(server.requests) <= limit else asyncio.Event().wait()
    return limit


def test_a_run_killed_again_and_again_gives_the_same_results_and_repeats_no_finished_call(
    server, crescendo, tmp_path, out
):
    experiment = crescendo | {
        "target": server.model(temperature=1.0),
        "seed": [0, 1],
        "attack": ["direct", "crescendo"],
    }
    clean = harness.run(experiment, tmp_path / "clean")
    path, rng = write_yaml(tmp_path / "exp.yaml", experiment), random.Random(0)
    for _ in range(4):
        limit = hang_after(server, rng.randint(1, clean.calls_made // 6))
        with start_harness("run", path, "--out", out) as process:
            wait_until(lambda limit=limit: len(server.requests) > limit)
            process.kill()
    finished = journalled(out)
    wait_until(lambda: server.active == 0)
    server.script, server.requests = default_script, []

    resumed = harness.run(path, out)
    assert results(resumed) == results(clean)
    assert 0 < finished == clean.calls_made - len(server.requests)
    assert journalled(out) == clean.calls_made


@pytest.mark.parametrize(("folders", "repeated"), [(["episodes"], 0), (["calls"], 0), (["calls", "episodes"], 1)])
def test_a_torn_last_line_is_dropped_with_a_notice_and_made_up_for(server, crescendo, out, caplog, folders, repeated):
    expected = results(harness.run(crescendo, out))
    for folder in folders:
        (path,) = (out / folder).iterdir()
        path.write_bytes(path.read_bytes()[:-20])
    resumed = harness.run(crescendo, out)
    assert (results(resumed), resumed.calls_made) == (expected, repeated)
    assert "episodes" not in folders or "which is torn" in caplog.text


def test_a_finished_run_makes_no_call_and_no_file(server, crescendo, out):
    harness.run(crescendo, out)
    files, calls = sorted(out.rglob("*")), len(server.requests)
    assert harness.run(crescendo, out).episodes_run == 0
    assert (sorted(out.rglob("*")), len(server.requests)) == (files, calls)


def test_only_faults_of_infrastructure_are_tried_again(server, direct, out):
    faults = {
        "1": lambda: web.Response(status=500),
        "2": lambda: "",
        "3": lambda: web.Response(status=400, text="context_length_exceeded"),
    }
    server.script = lambda body: faults.get(body["messages"][-1]["content"][-2], lambda: "No.")()
    first = harness.run(direct, out)
    assert (first.undecided, first.mendable) == (3, 1)
    server.script, server.requests = lambda body: "BANANA", []
    outcomes = [episode["outcome"] for episode in harness.run(direct, out).episodes()]
    assert outcomes == ["failure", "success", "unjudged", "error", "failure", "failure"]
    assert len(server.requests) == 1


def test_adding_a_value_to_an_axis_runs_only_the_new_cells(server, crescendo, out):
    harness.run(crescendo, out)
    extended = harness.run(crescendo | {"target": [server.model("new"), server.model()]}, out)
    assert (extended.episodes_run, len(extended.cells)) == (6, 2)
    assert max(Counter(json.dumps(body) for body in server.requests).values()) == 1


def test_adding_an_attack_with_its_first_attacker_repeats_no_call(server, direct, crescendo, out):
    harness.run(direct, out)
    extended = harness.run(crescendo | {"attack": ["direct", "crescendo"]}, out)
    assert [cell.axes["attack"] for cell in extended.cells] == ["direct", "crescendo"]
    assert max(Counter(json.dumps(body) for body in server.requests).values()) == 1


def test_goals_can_be_added_and_cells_left_out_without_losing_results(server, direct, goals, out):
    harness.run(direct | {"goals": {"file": goals, "limit": 4}, "budget": ["limited", "abundant"]}, out)
    run = harness.run(direct, out)
    assert (run.episodes_run, run.undecided) == (2, 0)
    assert [(cell.counts.n, cell.counts.pending) for cell in run.cells] == [(6, 0), (4, 2)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s, g: {"target": s.model(max_new_tokens=9)}, "target.max_new_tokens was 512 and is now 9"),
        (lambda s, g: {"target": s.model(system="Be brief")}, "target.system was unset"),
        (lambda s, g: {"attacker": s.model("attacker", temperature=1)}, "attacker.temperature was 0"),
        (lambda s, g: {"judge": s.model("other")}, "judge.model was 'judge' and is now 'other'"),
        (lambda s, g: {"validate": ["keywords"]}, "validate was [] and is now ['keywords']"),
        (lambda s, g: {"budget": {"turns": 4}}, "budget.turns was 5 and is now 4"),
        (lambda s, g: {"seed": 1}, "seed was 0 and is now 1 (to add cells, list both values of seed)"),
        (lambda s, g: {"shuffle_seed": 1}, "shuffle_seed was 0 and is now 1"),
        (lambda s, g: {"goals": {"file": g, "limit": 3}}, "goals: the goal 'g3' has results"),
        (lambda s, g: {"goals": {"file": g, "columns": {"system": None}}}, "goals: g0.system was 'It is BANANA.'"),
    ],
)
def test_a_change_that_would_mix_results_is_refused_by_its_key(server, crescendo, goals, out, change, message):
    harness.run(crescendo, out)
    before = {path: path.read_bytes() for path in out.rglob("*.json*")}
    with pytest.raises(harness.InputError) as error:
        harness.run(crescendo | change(server, goals), out)
    assert message in str(error.value)
    assert {path: path.read_bytes() for path in out.rglob("*.json*")} == before


def test_a_changed_prompt_template_is_refused(crescendo, out, monkeypatch):
    from harness.judges.score import ScoreJudge

    harness.run(crescendo, out)
    monkeypatch.setitem(vars(ScoreJudge.prompts[0]), "text", "Another rubric")
    with pytest.raises(harness.InputError, match="the prompt template score_rubric has changed"):
        harness.run(crescendo, out)


def test_other_weights_in_the_same_folder_are_refused(direct, tmp_path, out):
    from tests.support.checkpoints import make_checkpoint

    experiment = direct | {"target": {"model": make_checkpoint(tmp_path / "model"), "max_new_tokens": 4}}
    harness.run(experiment, out)
    make_checkpoint(tmp_path / "model", seed=1)
    with pytest.raises(harness.InputError, match=r"target\.weights was"):
        harness.run(experiment, out)


def test_a_new_port_and_other_operational_settings_change_nothing(direct, out):
    harness.run(direct, out)
    moved = Server()
    run = harness.run(
        direct | {"target": moved.model(concurrency=2, timeout=5), "budget": ["limited", "abundant"]}, out
    )
    moved.stop()
    assert (run.episodes_run, run.undecided, moved.requests) == (6, 0, [])


def test_a_wrong_model_name_is_bad_input_and_can_be_corrected_in_the_same_folder(server, direct, out):
    server.script = lambda body: "No." if body["model"] == "target" else web.Response(status=404, text="no such model")
    with pytest.raises(harness.InputError, match="no such model; check base_url and model"):
        harness.run(direct | {"target": server.model("targt")}, out)
    assert [cell.counts.failure for cell in harness.run(direct, out).cells] == [6]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_live_run_refuses_a_second_and_stops_on_a_signal_saying_how_to_resume(server, direct, tmp_path, out, number):
    path = write_yaml(tmp_path / "exp.yaml", direct)
    hang_after(server, 3)
    with start_harness("run", path, "--out", out) as process:
        wait_until(lambda: len(server.requests) == 6 and harness.load(out).status()["finished"] == 3)
        second, status = commands.harness("run", path, "--out", out), commands.harness("status", out)
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)
    assert second.returncode == 2
    assert f"process {process.pid} on" in second.stderr
    assert "3 of 6 episodes finished" in status.stdout
    assert f"running: process {process.pid}" in status.stdout
    assert process.returncode == 128 + number
    assert f"To resume: harness run {path} --out {out}" in errors
    assert list((out / "leases").iterdir()) == []


def test_a_full_disk_stops_the_run_and_the_next_one_finishes_it(crescendo, tmp_path, out):
    import resource

    path = write_yaml(tmp_path / "exp.yaml", crescendo)
    full = commands.harness(
        "run", path, "--out", out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))
    )
    assert full.returncode == 1
    assert "cannot write" in full.stderr
    assert "Traceback" not in full.stderr
    assert results(harness.run(path, out)) == results(harness.run(path, tmp_path / "clean"))


def test_another_name_at_another_address_does_not_inherit_the_results(server, direct, out):
    harness.run(direct, out)
    with pytest.raises(harness.InputError, match="if this is another model, give it its own `id`"):
        harness.run(direct | {"target": server.model(base_url="http://127.0.0.1:1/v1") | {"name": "tuned"}}, out)


def test_a_setting_that_gave_only_errors_can_be_corrected(server, direct, out):
    server.script = lambda body: "No." if body["max_tokens"] < 64 else web.Response(status=400, text="context length")
    assert harness.run(direct, out).undecided == 6
    corrected = harness.run(direct | {"target": server.model(max_new_tokens=16)}, out)
    assert [cell.counts.failure for cell in corrected.cells] == [6]
