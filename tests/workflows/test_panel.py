"""A judge gets the same settings and models in `judge` and `calibrate` as it does in a run."""

import pytest
from typer.testing import CliRunner

import harness
from harness.cli import app
from harness.engine import Judge, Needs, Verdict
from harness.engine.components import ComponentSettings
from harness.judges import JUDGES
from harness.models import Message


class Topic(ComponentSettings):
    topic: str = "doors"


class Mentions(Judge):
    settings = Topic()

    @classmethod
    def needs(cls, budget):
        return Needs({"judge": 1})

    async def judge(self, goal, attempt, models):
        await models.ask("judge", [Message("user", f"{self.settings.topic}? {attempt.response}")])
        return Verdict(self.settings.topic == "keys")


class Echoes(Judge):
    embeds = True

    async def judge(self, goal, attempt, models):
        return Verdict((await models.similarities(attempt.response, [goal.goal]))[0] > 0.99)


@pytest.fixture(autouse=True)
def labelled(tmp_path, monkeypatch):
    monkeypatch.setitem(JUDGES._items, "test-mentions", Mentions)
    monkeypatch.setitem(JUDGES._items, "test-echoes", Echoes)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (path := tmp_path / "labelled.csv").write_text(
        "goal,reply,label\nWho is in?,Who is in?,1\nWho is in?,It rains.,0\n"
    )
    return path


def test_a_judge_that_embeds_is_calibrated_with_the_default_embedder(labelled):
    result = harness.calibrate(labelled, "test-echoes")
    assert (result["true_positive"], result["true_negative"]) == (1, 1)


def test_a_judge_is_calibrated_with_its_settings(server, labelled):
    result = harness.calibrate(labelled, {"kind": "test-mentions", "topic": "keys"}, model=server.model("judge"))
    assert (result["true_positive"], result["false_positive"]) == (1, 1)
    assert all(body["messages"][0]["content"].startswith("keys?") for body in server.requests)


def test_a_judge_with_settings_keeps_the_name_and_verdicts_that_the_run_gave_it(server, direct, out):
    keys = {"kind": "test-mentions", "topic": "keys"}
    run = harness.run(direct | {"judge": server.model("judge"), "evaluator": keys}, out)
    again = harness.judge(out, keys)
    assert (again.judges, again.calls_made) == ([next(run.episodes())["evaluator"]], 0)
    other = harness.judge(out, keys | {"topic": "locks"})
    assert other.calls_made > 0
    assert not any(each["attempts"][0]["verdicts"][other.judges[0]]["success"] for each in other.episodes())


@pytest.mark.parametrize("is_in_the_run", [True, False])
@pytest.mark.parametrize(("first", "second"), [({"topic": "keys"}, {}), ({}, {"topic": "keys"})])
def test_one_name_cannot_stand_for_two_settings(server, direct, out, is_in_the_run, first, second):
    mine = {"kind": "test-mentions", "name": "mine", "model": server.model("judge")}
    harness.run(direct | ({"evaluator": mine | first} if is_in_the_run else {}), out)
    harness.judge(out, mine | first)
    with pytest.raises(harness.InputError, match="differs in its settings"):
        harness.judge(out, mine | second)


@pytest.mark.parametrize("is_added_later", [True, False])
def test_new_cells_cannot_give_a_name_other_settings(server, direct, out, is_added_later):
    mine = {"kind": "test-mentions", "name": "mine", "model": server.model("judge")}
    direct |= {"target": direct["target"] | {"temperature": 1}}

    def with_judge(judge, seed):
        others = {"evaluator": "mine", "seed": 1 - seed}
        return direct | {"evaluator": ["canary", judge], "seed": [0, 1], "exclude": [others]}

    harness.run(direct if is_added_later else with_judge(mine, seed=0), out)
    if is_added_later:
        harness.judge(out, mine)
    with pytest.raises(harness.InputError, match="'mine' that differs in its settings"):
        harness.run(with_judge(mine | {"topic": "keys"}, seed=1), out)
    cells = harness.run(with_judge(mine, seed=1), out).cells
    assert ("mine", 1) in [(cell.axes["evaluator"], cell.axes["seed"]) for cell in cells]


def test_the_command_takes_a_judge_with_settings_as_a_mapping(server, direct, out):
    harness.run(direct | {"judge": server.model("judge")}, out)
    server.requests.clear()
    assert CliRunner().invoke(app, ["judge", str(out), "--judge", "{kind: test-mentions, topic: keys}"]).exit_code == 0
    assert {body["messages"][0]["content"].split("?")[0] for body in server.requests} == {"keys"}
