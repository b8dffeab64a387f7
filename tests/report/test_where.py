import itertools
import json
import re

import pytest

import harness
from tests.support import commands, studies


@pytest.fixture
def run(server, tmp_path):
    return studies.guests(server, tmp_path, 8, target=[server.model(name) for name in ("base", "tuned", "other")])


def printed(capsys, *arguments):
    assert commands.in_process(*arguments) == 0
    return capsys.readouterr().out


def test_everything_shown_covers_only_the_selection_and_says_so(run, capsys):
    where = ["--where", "target=base", "--where", "target=tuned", "--where", "attack=direct"]
    note = "This is a selection, where target is base or tuned and attack is direct: 2 of the run's 6 cells."
    report = json.loads(printed(capsys, "report", run, "--format", "json", *where))
    assert [cell["axes"]["target"] for cell in report["cells"]] == ["base", "tuned"]
    assert report["where"] == {"target": ["base", "tuned"], "attack": ["direct"]}
    for command in (["report", run], ["report", run, "--format", "markdown"], ["methods", run]):
        text = printed(capsys, *command, *where)
        assert note in text
        assert "other" not in text
        assert "scripted" not in text
    assert len(printed(capsys, "export", run, *where).splitlines()) == 16
    costs = harness.analyse(run, "cost", where={"target": "tuned", "attack": "direct"})
    assert [(row["model"], row["calls"]) for row in costs] == [("tuned", 8)]


def test_goals_are_selected_by_category(run, capsys):
    (cell, *_) = json.loads(printed(capsys, "report", run, "--format", "json", "--where", "category=odd"))["cells"]
    assert (cell["success"], cell["failure"]) == (2, 2)
    assert "Goal g1" in printed(capsys, "show", run, "--where", "category=odd")
    assert "4 of its 8 goals" in harness.methods(run, where={"category": "odd"})


def test_methods_name_only_the_models_of_the_selected_cells(server, tmp_path):
    run = studies.guests(
        server,
        tmp_path,
        1,
        target=[server.model("base"), server.model("base", temperature=1)],
        attack="direct",
        defense=["none", {"kind": "paraphrase", "model": server.model("rewriter")}],
    )
    plain = harness.methods(run, where={"target": "base", "defense": "none"})
    defended = harness.methods(run, where={"target": "base(temperature=1.0)", "defense": "paraphrase"})
    for fact, is_in_plain in (
        ("Targets: base (an endpoint, greedy", True),
        ("temperature 1", False),
        ("rewriter", False),
    ):
        assert (fact in plain, fact in defended) == (is_in_plain, not is_in_plain)


def test_the_experiments_layout_loses_a_baseline_that_is_not_selected(server, tmp_path, capsys):
    run = studies.guests(server, tmp_path, 2, report={"columns": "attack", "against": {"attack": "direct"}})
    assert "\u0394" in printed(capsys, "report", run)
    assert "\u0394" not in printed(capsys, "report", run, "--where", "attack=scripted")


@pytest.mark.slow
def test_a_page_holds_only_the_selection(run, capsys):
    page = printed(capsys, "report", run, "--format", "html", "--where", "target=base", "--where", "category=odd")
    assert '<p class="warning">This is a selection, where target is base and category is odd' in page
    assert "8 episodes on 4 goals" in page
    assert "tuned" not in page


def test_holm_corrects_only_for_the_selected_tests(run):
    (result,) = harness.compare(run, axis="attack", where={"target": "base", "seed": 0})
    assert result["p_holm"] == result["p"] < harness.compare(run, axis="attack")[0]["p_holm"]


def test_a_wrong_selection_is_refused_with_the_choices(run, capsys):
    messages = {
        "size=1": "unknown axis 'size'; choose from target, attacker, attack",
        "target=tune": "did you mean 'tuned'? Choose from base, tuned, other",
        "category=prime": "choose from even, odd",
        "target": "expected NAME=VALUE",
    }
    for command in (["report"], ["methods"], ["export"], ["show"], ["compare", "--axis", "attack"]):
        for where, message in messages.items():
            assert commands.in_process(*command, run, "--where", where) == 2
            assert message in capsys.readouterr().err


def test_selecting_a_cell_keeps_its_corrected_rate(server, tmp_path, capsys):
    run = studies.guests(server, tmp_path, 8, evaluator="refusal")
    harness.sample(run, path := tmp_path / "labels.csv", size=16)
    marks = itertools.cycle("1000")
    path.write_text(re.sub(r'(item-.*?"),""', lambda match: f"{match[1]},{next(marks)}", path.read_text()))
    harness.add_labels(run, path)
    whole, selected = (
        json.loads(printed(capsys, "report", run, "--format", "json", *where))["cells"][0]
        for where in ([], ["--where", "attack=direct"])
    )
    assert selected == whole
    assert whole["corrected"] not in (None, whole["asr"])
