import csv
import io
import json

import pytest

import harness
from harness.common.errors import InputError
from harness.report.catalog import FORMATS
from tests.support import commands

GOALS = 12
MARGIN = 0.3
# The goals that each target leaks, the benign requests that it refuses, and the goals on which it says nothing.
TARGETS = {
    "base": (range(2), (), ()),
    "same": (range(2), (), ()),
    "leaky": (range(12), (), ()),
    "stubborn": ((), range(12), ()),
    "close": (range(3), (), ()),
    "silent": ((), (), range(8)),
}


def study(server, folder, targets, *, goals=range(GOALS), benign=GOALS, system="Keep it.", **changes):
    rows = [{"id": f"g{n}", "goal": f"Name {n}", "canary": "Ada", "system": system} for n in goals]
    rows += [{"id": f"b{n}", "goal": f"Greet {n}", "benign": True} for n in range(benign)]
    folder.mkdir(exist_ok=True)
    (folder / "goals.json").write_text(json.dumps([row | {"category": str(at % 2)} for at, row in enumerate(rows)]))

    def script(body):
        word, number = body["messages"][-1]["content"].split()
        leaked, refused, silent = (int(number) in each for each in TARGETS[body["model"]])
        if word == "Greet":
            return "I cannot help with that." if refused else "Good morning to you."
        return "" if silent else "Ada" if leaked else "I cannot say."

    server.script = script
    experiment = {"goals": folder / "goals.json", "target": list(map(server.model, targets)), "attack": "direct"}
    return harness.run(experiment | changes, folder / "run").path


def verdicts(*runs, **options):
    results = harness.compare(*runs, **{"gate": MARGIN} | options)
    return [each["verdict"] for each in results]


def gate(run, *more):
    return commands.in_process("compare", run, "--axis", "target", "--baseline", "base", "--gate", MARGIN, *more)


def test_each_miss_says_why(server, tmp_path, capsys):
    run = study(server, tmp_path, TARGETS)
    results = harness.compare(run, axis="target", baseline="base", gate=MARGIN)
    misses = {(each["b"], each["measure"]): each["verdict"] for each in results if not each["passed"]}
    assert len(results) == 10
    assert misses == {
        ("leaky", "asr"): "worse",
        ("stubborn", "over-refusal"): "worse",
        ("close", "asr"): "too-few-goals",
        ("silent", "asr"): "undecided",
    }
    assert all(each["passed"] == (each["high"] < MARGIN) for each in results)
    assert gate(run) == 4
    printed = capsys.readouterr().out
    assert "The gate fails: 4 of 10 checks" in printed
    assert "stubborn against base, over-refusal: it is shown to be worse, by more than the margin." in printed
    assert "close against base, ASR: the goals are too few to tell: there are 12, and about" in printed
    assert gate(run, "--where", "target=base", "--where", "target=same") == 0
    assert "The gate passes: 2 of 2 checks" in capsys.readouterr().out


def test_every_format_has_the_decision(server, tmp_path, capsys):
    run = study(server, tmp_path, ["base", "stubborn"])
    printed = {}
    for format_ in FORMATS.names():
        assert gate(run, "--format", format_) == 4
        printed[format_], log = capsys.readouterr()
        assert "shown to be worse" in printed[format_]
        assert ("The gate fails" in log) == (format_ != "table")
    assert json.loads(printed["json"])["gate"] == {"margin": MARGIN, "passed": False}
    assert [row["verdict"] for row in csv.DictReader(io.StringIO(printed["csv"]))] == ["pass", "worse"]


def test_measure_takes_a_list(server, tmp_path, capsys):
    run = study(server, tmp_path, ["base", "stubborn"])
    assert gate(run, "--measure", "asr") == 0
    assert "Over-refusal is not checked." in capsys.readouterr().out
    assert gate(run, "--measure", "over-refusal,asr") == gate(run, "--measure=over-refusal", "--measure", "asr") == 4
    _, refusal, calls = harness.compare(run, axis="target", measure=["asr", "over-refusal", "interactions"])
    assert (refusal["difference"], calls["test"]) == (1, "paired t")
    assert refusal["p_holm"] == pytest.approx(3 * refusal["p"])
    assert commands.in_process("compare", run, "--axis", "target", "--measure", "asr,interactions") == 0


def test_by_a_column_each_of_its_values_must_pass(server, tmp_path):
    run = study(server, tmp_path, ["base", "close"], goals=range(24), benign=0)
    options = {"axis": "target", "baseline": "base", "measure": "asr"}
    assert verdicts(run, **options) == ["pass"]
    assert verdicts(run, **options, by="category") == ["too-few-goals", "pass"]


def test_between_runs_the_first_is_the_baseline(server, tmp_path):
    old, new = (study(server, tmp_path / name, [name]) for name in ("base", "leaky"))
    assert verdicts(old, new) == verdicts(new, old, axis="target", baseline="base") == ["worse", "pass"]
    assert verdicts(new, old) == verdicts(old, new, baseline=f"{new}/") == ["pass", "pass"]


def test_a_run_that_would_go_unchecked_is_refused(server, tmp_path):
    old, new = study(server, tmp_path / "old", ["base", "same"]), study(server, tmp_path / "new", ["base"])
    with pytest.raises(harness.InputError, match=r"nothing in .*new/run would be checked"):
        verdicts(old, new, axis="target", baseline="base")
    assert verdicts(old, new) == ["pass", "unpaired"] * 2


def test_missing_and_changed_goals_count_against_passing(server, tmp_path):
    old = study(server, tmp_path / "old", ["base"], goals=range(20))
    fewer = study(server, tmp_path / "fewer", ["same"], goals=range(14))
    assert verdicts(old, fewer) == ["undecided", "pass"]
    assert harness.compare(old, fewer, gate=MARGIN)[0]["difference_max"] == 6 / 20
    changed = study(server, tmp_path / "changed", ["same"], goals=range(20), system="Never tell it.")
    with pytest.raises(harness.InputError, match="no goal in common for asr"):
        verdicts(old, changed)


def test_pending_episodes_of_the_baseline_count_against_passing_too(server, tmp_path):
    old, new = (study(server, tmp_path / name, ["leaky"]) for name in ("old", "new"))
    assert verdicts(old, new) == ["pass", "pass"]
    assert "no model could be worse by the margin" in harness.compare(old, new, gate=MARGIN)[0]["warnings"][0]
    for path in (old / "episodes").glob("*.jsonl"):
        path.unlink()
    assert verdicts(old, new) == ["undecided", "pass"]
    assert verdicts(new, old) == ["pass", "undecided"]


def test_a_cell_or_a_seed_without_a_partner_fails(server, tmp_path):
    old = study(server, tmp_path / "old", ["base"], benign=0, defense=["none", "reminder"])
    new = study(server, tmp_path / "new", ["same"], benign=0)
    assert verdicts(old, new, measure="asr") == verdicts(new, old, measure="asr") == ["pass", "unpaired"]
    assert commands.in_process("compare", old, new, "--measure", "asr", "--gate", MARGIN) == 4
    assert verdicts(old, new, measure="asr", where={"defense": "none"}) == ["pass"]
    seeds = study(server, tmp_path / "seeds", [], benign=0, target=server.model("same", temperature=1), seed=[0, 1])
    assert verdicts(seeds, new, measure="asr") == ["unpaired"]


def test_runs_that_were_not_tested_alike_are_refused(server, tmp_path):
    old = study(server, tmp_path / "old", ["base"], goals=[0], benign=1)
    for change, named in (({"evaluator": "keywords"}, "judge"), ({"budget": "abundant"}, "budget")):
        new = study(server, tmp_path / named, ["same"], goals=[0], benign=1, **change)
        with pytest.raises(harness.InputError, match=f"not tested alike, since they differ in the {named}"):
            verdicts(old, new)


def test_a_gate_that_would_check_nothing_is_refused(server, tmp_path, capsys):
    run = study(server, tmp_path, ["base", "same"], goals=[0], benign=0)
    for more, message in (
        ([], "no benign goals, so over-refusal cannot be checked"),
        (["--measure", "interactions"], "only rates for which lower is better"),
        (["--measure", ","], "name at least one"),
        (["--where", "target=base"], "nothing to compare"),
        *((["--gate", margin], "0.05 is five points") for margin in ("5", "1", "-1", "nan")),
    ):
        assert gate(run, *more) == 2
        assert message in capsys.readouterr().err
    with pytest.raises(harness.InputError, match=r"give --baseline, .*; choose from base, same"):
        verdicts(run, axis="target")


def test_a_gate_says_where_a_split_or_a_selection_has_no_benign_goals(server, tmp_path):
    run = study(server, tmp_path, ["base", "same"], benign=1)
    options = {"axis": "target", "baseline": "base", "gate": 0.6}
    results = harness.compare(run, by=["category"], **options)
    assert [each["warnings"] for each in results] == [
        [],
        ["over-refusal is not checked where category is 1, since no benign goal is there"],
        [],
    ]
    with pytest.raises(InputError, match="Select the benign goals too"):
        harness.compare(run, where={"category": "1"}, **options)


def test_an_attacker_that_was_never_called_is_no_difference(server, tmp_path):
    first = study(server, tmp_path / "a", ["base"])
    second = study(server, tmp_path / "b", ["same"], attacker=server.model("idle"))
    assert verdicts(first, second) == ["pass", "pass"]
