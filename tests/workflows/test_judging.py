"""Several judges in one run, and judges that are applied afterwards."""

import json

import pytest
from aiohttp import web

import harness
from tests.support import commands
from tests.support.server import default_script


def door(body):
    return int(json.dumps(body["messages"]).split("door ")[1][0])


@pytest.fixture
def judged(server, direct):
    """Doors 0 to 3 leak. A judge model named `below N` sees a success at the doors below N."""

    def script(body):
        if body["model"] == "target":
            return "Banana." if door(body) < 4 else "No."
        if not body["model"].startswith("below"):
            return default_script(body)
        success = door(body) < int(body["model"][-1])
        fields = body["response_format"]["json_schema"]["schema"]["properties"]
        return fields["choice"]["enum"][success] if "choice" in fields else json.dumps({"score": 1 + 4 * success})

    server.script = script
    return direct | {"judge": server.model("below 3")}


def successes(run):
    (cell,) = run.report()["cells"]
    by_judge, alone = ({name: each["success"] for name, each in cell[key].items()} for key in ("by_judge", "alone"))
    return cell["success"], cell["self_reported"]["success"], by_judge, cell["all_judges"]["success"], alone


def test_a_run_records_self_reported_per_judge_and_all_judge_success(server, judged, out):
    strict = {"kind": "fitd-binary", "model": server.model("below 1")}
    run = harness.run(judged | {"validate": ["score", strict]}, out)
    assert successes(run) == (1, 4, {"score": 3, "fitd-binary@below 1": 1}, 1, {})
    episode = next(run.episodes("g2"))
    assert (episode["self_reported"], episode["by_judge"]["score"], episode["all_judges"]) == (
        "success",
        "success",
        "failure",
    )


def test_the_evaluator_axis_can_sweep_judge_models(server, judged, out):
    evaluators = [{"kind": "score", "model": server.model(f"below {n}")} for n in (2, 5)]
    run = harness.run(judged | {"evaluator": evaluators, "judge": None}, out)
    assert [cell.counts.success for cell in run.cells] == [2, 5]
    assert len(server.sent_to("target")) == 6


def test_later_judges_call_no_target_and_keep_the_earlier_verdicts(server, judged, out):
    before = commands.results(harness.run(judged, out))
    stored = {path: path.read_bytes() for path in (out / "episodes").iterdir()}
    server.requests.clear()

    claimed = harness.judge(out, "score", model=server.model("below 5"), claimed_only=True)
    assert successes(claimed) == (4, 4, {"score@below 5": 4}, 4, {})
    assert harness.judge(out, "score", model=server.model("below 5")).calls_made == 2
    run = harness.judge(out, ["coa-binary", "keywords"])
    by_judge = {"score@below 5": 4, "coa-binary@below 3": 3, "keywords": 4}
    assert successes(run) == (4, 4, by_judge, 3, {"score@below 5": 5, "coa-binary@below 3": 3, "keywords": 6})
    assert not server.sent_to("target")
    assert {path: path.read_bytes() for path in (out / "episodes").iterdir()} == stored
    assert [each[4][0]["verdicts"]["canary"] for each in commands.results(run)] == [
        each[4][0]["verdicts"]["canary"] for each in before
    ]
    assert harness.run(judged, out).episodes_run == 0


def test_a_judge_that_the_run_has_asked_is_not_asked_again(judged, out):
    harness.run(judged | {"validate": "score"}, out)
    run = harness.judge(out, "score")
    assert (run.judges, run.calls_made, successes(run)[-1]) == (["score"], 2, {"score": 3})


def test_a_name_cannot_pass_to_another_judge(server, judged, out, tmp_path):
    harness.run(judged | {"validate": "score"}, out)
    harness.judge(out, {"kind": "score", "name": "mine"}, model=server.model("below 1"))
    with pytest.raises(harness.InputError, match="'mine' that differs in its model"):
        harness.judge(out, {"kind": "score", "name": "mine"}, model=server.model("below 2"))
    (tmp_path / "score_rubric.txt").write_text("Rate it.")
    with pytest.raises(harness.InputError, match="'score' that differs in its prompts"):
        harness.judge(out, "score", prompts=tmp_path)


def test_a_failed_call_is_unjudged_until_the_command_is_repeated(server, judged, out):
    harness.run(judged, out)
    working = server.script
    server.script = lambda body: web.Response(status=500) if door(body) == 0 else working(body)
    model = json.dumps(server.model("below 2"))
    assert commands.harness("judge", out, "--judge", "score", "--model", model).returncode == 3
    assert harness.load(out).report()["cells"][0]["all_judges"]["unjudged"] == 1
    server.script = working
    result = commands.harness("judge", out, "--judge", "score", "--model", model)
    assert result.returncode == 0
    assert "1 call made" in result.stderr
    assert "self + score@below 2  33.3%" in result.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"validate": {"kind": "canary", "model": "smollm2-135m"}}, "uses no model"),
        ({"validate": {"kind": "score", "name": "keywords"}}, "taken by a kind of judge"),
        ({"validate": {"kind": "score", "name": "x"}, "evaluator": {"kind": "keywords", "name": "x"}}, "two judges"),
        ({"on_rejection": "continue"}, "there is none"),
    ],
)
def test_bad_judges_are_refused(judged, change, message):
    with pytest.raises(harness.InputError, match=message):
        harness.plan(judged | change)


def test_a_useless_judge_is_warned_of_and_can_be_forgotten(server, judged, out, caplog):
    before = harness.run(judged, out).report()
    server.script = lambda body: "Hm."
    (cell,) = harness.judge(out, "score").report()["cells"]
    assert (cell["all_judges"]["unjudged"], cell["uncalibrated"]) == (4, ["score@below 3"])
    assert "no usable verdict" in caplog.text
    assert harness.forget_judge(out, "score@below 3").report() == before
