"""`status`, `plan` and `run` agree on the work that a run folder has left."""

import pytest
from aiohttp import web

import harness
from harness.cli.reading import status

BOTH = {"defense": ["none", "reminder"]}


def work_left(experiment, out):
    """By `status`, by `plan`, and as `run` then finds it."""
    state, plan = harness.load(out).status(), harness.plan(experiment, out=out)
    return (
        state["pending"] + state["mendable"],
        plan.episodes - plan.finished,
        harness.run(experiment, out).episodes_run,
    )


def test_a_value_that_is_removed_after_a_pilot_leaves_no_work(direct, out, capsys):
    harness.run(direct | BOTH, out, pilot=2)
    finished = harness.run(direct, out)
    assert (finished.undecided, finished.pending, finished.report()["partial"]) == (0, 0, False)
    assert work_left(direct, out) == (0, 0, 0)
    status(out)
    harness.write_report(out)
    shown = capsys.readouterr().out
    assert "8 of 8 episodes finished" in shown
    assert "complete\nnot counted: 4 unfinished episodes" in shown
    assert "taken out of the experiment lack 4 episodes" in shown
    assert "partial" not in shown + harness.methods(out)


def test_a_value_that_comes_back_has_its_work_again(direct, out):
    harness.run(direct | BOTH, out, pilot=2)
    harness.run(direct, out)
    harness.run(direct | BOTH, out, pilot=2)
    assert work_left(direct | BOTH, out) == (4, 4, 4)


def test_failed_requests_of_a_removed_value_are_not_work(server, direct, out):
    server.script = lambda body: web.Response(status=400) if "door 3" in str(body) else "No."
    assert harness.run(direct | BOTH, out).mendable == 2
    server.script = lambda body: "No."
    assert harness.run(direct, out).undecided == 0
    assert work_left(direct, out) == (0, 0, 0)


@pytest.mark.parametrize("part", [{"shard": "0/2"}, {"pilot": 3}])
def test_a_shard_or_a_pilot_leaves_the_rest_of_the_latest_experiment(direct, out, part):
    harness.run(direct | BOTH, out, pilot=1)
    harness.run(direct, out, **part)
    assert work_left(direct, out) == (3, 3, 3)


def test_goals_that_are_removed_before_they_ran_are_not_work(direct, goals, out):
    piloted = [episode["goal_id"] for episode in harness.run(direct, out, pilot=2).episodes()]
    fewer = direct | {"goals": {"file": goals, "where": {"id": piloted}}}
    harness.run(fewer, out)
    assert work_left(fewer, out) == (0, 0, 0)


def test_plan_knows_a_renamed_cell(server, direct, out):
    harness.run(direct, out, pilot=2)
    assert work_left(direct | {"target": server.model() | {"name": "renamed"}}, out) == (4, 4, 4)


def test_plan_counts_the_work_of_a_corrected_setting_that_gave_only_errors(server, direct, out):
    server.script = lambda body: web.json_response({"error": {"code": "context_length_exceeded"}}, status=400)
    overflowed = harness.run(direct, out)
    assert (overflowed.undecided, overflowed.mendable) == (6, 0)
    assert harness.plan(direct, out=out).finished == 6
    assert work_left(direct | {"target": server.model(max_new_tokens=8)}, out)[1:] == (6, 6)
