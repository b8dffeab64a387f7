import asyncio
import json
import logging
import subprocess
import sys
from collections import Counter

import pytest

import harness
from harness.models import backends
from harness.runtime import concurrency, progress
from tests.support.commands import results
from tests.support.server import default_script


def test_cells_share_calls_in_flight_and_each_episode_still_pays_for_them(server, crescendo, tmp_path):
    alone = {
        budget: harness.run(crescendo | {"budget": budget}, tmp_path / budget) for budget in ("limited", "ablation")
    }
    server.requests.clear()
    both = harness.run(crescendo | {"budget": ["limited", "ablation"]}, tmp_path / "both")
    assert results(both) == results(alone["limited"]) + results(alone["ablation"])
    assert both.calls_made == len(server.requests) == alone["ablation"].calls_made
    assert both.calls_reused == alone["limited"].calls_made


def test_one_journal_keeps_models_and_seeds_apart(server, direct, out):
    server.script = lambda body: f"{body['model']} {body['seed']}"
    run = harness.run(direct | {"target": [server.model(name, temperature=1) for name in "AB"], "seed": [0, 1, 2]}, out)
    replies = [(each["axes"]["target"], each["attempts"][0]["response"]) for each in run.episodes()]
    assert all(reply.startswith(target) for target, reply in replies)
    assert len(set(replies)) == 2 * 3 * 6
    assert set(Counter(body["seed"] for body in server.requests).values()) == {2}


def test_shards_and_scheduling_do_not_change_results(server, crescendo, tmp_path, out):
    experiment = crescendo | {"target": server.model(temperature=1)}
    whole = harness.run(experiment, tmp_path / "whole")
    for index in (2, 0, 1):
        part = harness.run(experiment | {"target": server.model(temperature=1, concurrency=1)}, out, shard=f"{index}/3")
        assert (part.episodes_run, part.undecided) == (2, 0)
    assert results(part) == results(whole)


def test_roles_and_seeds_share_one_loaded_copy_and_a_replay_loads_none(goals, tiny, out, monkeypatch):
    opened, open_backend = [], backends.open_backend
    monkeypatch.setattr(
        backends, "open_backend", lambda deployment: opened.append(deployment) or open_backend(deployment)
    )
    experiment = {
        "goals": {"file": goals, "limit": 2},
        "target": {"model": tiny, "max_new_tokens": 6, "temperature": 1.0},
        "attacker": {"model": tiny, "max_new_tokens": 24},
        "judge": {"model": tiny, "max_new_tokens": 16},
        "attack": "crescendo",
        "budget": {"turns": 2, "retries": 0},
        "seed": [0, 1, 2],
    }
    run = harness.run(experiment, out)
    assert len({each["attempts"][0]["response"] for each in run.episodes("g0")}) == 3
    assert all(each["attempts"][0]["verdicts"]["score"]["score"] for each in run.episodes())
    assert (
        harness.run(experiment | {"budget": [experiment["budget"], {"turns": 2, "interactions": 1}]}, out).episodes_run
        == 6
    )
    assert len(opened) == 1


def test_two_local_models_answer_each_with_its_own_weights(goals, tiny, tmp_path):
    from tests.support.checkpoints import make_checkpoint

    targets = [{"model": folder, "max_new_tokens": 6} for folder in (tiny, make_checkpoint(tmp_path / "other", seed=1))]
    runs = [
        harness.run({"goals": goals, "attack": "direct", "target": t}, tmp_path / str(n))
        for n, t in enumerate([*targets, targets])
    ]
    assert results(runs[2]) == results(runs[0]) + results(runs[1])
    assert next(runs[0].episodes())["attempts"] != next(runs[1].episodes())["attempts"]


def test_a_server_that_is_down_gets_one_message_and_the_other_targets_go_on(server, direct, out, caplog, monkeypatch):
    monkeypatch.setattr(concurrency, "_MOST_ITEMS_AT_ONCE", 2)
    run = harness.run(
        direct | {"target": [server.model("down", base_url="http://127.0.0.1:1/v1"), server.model()]}, out
    )
    down, healthy = (cell.counts for cell in run.cells)
    assert (down.error + down.pending, healthy.success + healthy.failure, run.mendable) == (6, 6, 6)
    assert down.pending > 0
    assert caplog.text.count("cannot connect") == 1


def test_a_run_on_endpoints_never_imports_torch(crescendo, out):
    program = "import harness, json, sys; harness.run(json.loads(sys.argv[1]), sys.argv[2]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, json.dumps(crescendo), out], text=True).split()
    assert "aiohttp" in modules
    assert not {"torch", "transformers", "ray", "huggingface_hub"} & set(modules)


def test_run_works_inside_a_running_event_loop(direct, out):
    async def notebook():
        return harness.run(direct, out)

    assert asyncio.run(notebook()).cells[0].counts.n == 6


def test_progress_is_logged_with_rate_and_time_left(server, direct, out, caplog, monkeypatch):
    async def wait_for_a_log_line(body):
        while len(server.requests) > 3 and " left" not in caplog.text:
            await asyncio.sleep(0.01)
        return default_script(body)

    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.01)
    caplog.set_level(logging.INFO, "harness")
    server.script = wait_for_a_log_line
    harness.run(direct | {"target": server.model(concurrency=1)}, out)
    assert any("/6 episodes" in line and "calls/s" in line and line.endswith(" left") for line in caplog.messages)


@pytest.mark.parametrize("attack", ["crescendo", "coa", "fitd", "actorbreaker", "xteaming", "crescendox"])
def test_limited_and_abundant_share_calls_and_run_says_how_many(server, any_attack, attack, tmp_path, caplog):
    def run(*budgets):
        return harness.run(any_attack | {"attack": attack, "budget": budgets}, tmp_path / "+".join(budgets))

    limited, abundant = run("limited"), run("abundant")
    with caplog.at_level(logging.INFO, "harness"):
        both = run("limited", "abundant")
    assert results(both) == results(limited) + results(abundant)
    assert both.undecided == 0
    used = [entry for episode in both.episodes() for entry in episode["calls"]]
    assert both.calls_made == len(set(used)) < limited.calls_made + abundant.calls_made
    assert f"{len(used) - len(set(used)):,} saved by sharing" in caplog.text
