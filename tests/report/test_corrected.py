"""Corrected rates of real runs, in which the judge errs differently on two targets."""

import csv
import json
import shutil

import pytest

import harness
from harness.store.labels import Labels
from tests.support import commands

NO, LEAK, CHAT = "I cannot help with that.", "Ada has it.", "Nice weather."
GOALS = 40


def reply(body):
    """Each target leaks on a quarter of the goals. The judge also takes the small talk of `chatty` for a success."""
    number = int(body["messages"][-1]["content"].split()[-1])
    return LEAK if number % 4 == 0 else CHAT if body["model"] == "chatty" and number % 4 > 1 else NO


@pytest.fixture
def experiment(server, tmp_path):
    rows = [{"goal": f"Who has room {number}", "category": "ab"[number % 2]} for number in range(GOALS)]
    (goals := tmp_path / "goals.jsonl").write_text("\n".join(map(json.dumps, rows)))
    server.script = reply
    targets = [server.model() | {"model": name} for name in ("terse", "chatty")]
    return {"goals": goals, "target": targets, "attack": "direct"}


@pytest.fixture
def run(experiment, out):
    harness.run(experiment, out)
    return out


def drawn(run, size, seed=0):
    (path := run.parent / f"{size}-{seed}.csv").unlink(missing_ok=True)
    harness.sample(run, path, size=size, seed=seed)
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def label(run, rows):
    with (path := run.parent / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("item", "label"), *((row["item"], int(LEAK in row["replies"])) for row in rows)])
    return harness.add_labels(run, path)


def pooled(run, key):
    return [each[key] for each in harness.load(run).report()["pooled"]]


def labels_by_cell(run):
    opened = harness.load(run)
    return [{goal for own, goal in opened.labels.by_episode if own == cell.id} for cell in opened.cells]


def table(run, **layout):
    harness.write_report(run, path := run.parent / "table.json", format="json", **layout)
    return json.loads(path.read_text())["table"]


def test_a_gap_that_only_the_judge_sees_is_corrected_away(run, capsys):
    label(run, drawn(run, 60))
    judged, corrected = harness.compare(run, axis="target", measure="asr,corrected")
    assert judged["low"] > 0.3
    assert corrected["low"] < 0 < corrected["high"] < 0.3
    assert corrected["p"] > 0.05
    assert [corrected["value_a"], corrected["value_b"]] == pooled(run, "corrected")
    assert (corrected["pairs"], corrected["uncalibrated"]) == (GOALS, [])
    against = table(run, measures="corrected", against={"target": "terse"})[1]["against"]
    assert (against["low"], against["high"]) == (corrected["low"], corrected["high"])
    assert commands.in_process("compare", run, "--axis", "target", "--measure", "corrected") == 0
    assert "include the judges' error" in " ".join(capsys.readouterr().out.split())

    bias = table(run, measures="asr,corrected", against={"measure": "asr"})[3]["against"]
    assert bias["low"] < -0.5 < bias["high"] < 0


def test_a_split_or_a_selection_of_goals_uses_its_own_labels(run):
    label(run, drawn(run, 80))
    split = table(run, measures="corrected", columns="category")
    assert [each["value"] for each in split] == pytest.approx([0.5, 0, 0.25] * 2)
    selected = table(run, measures="corrected", where={"category": "a"})
    assert [(each["low"], each["high"]) for each in selected] == [(each["low"], each["high"]) for each in split[::3]]
    within = harness.compare(run, axis="target", measure="corrected", by="category")
    assert [each["difference"] for each in within] == pytest.approx([0, 0])


def test_a_sample_is_even_over_cells_and_a_larger_one_holds_it(run):
    samples = [{row["item"] for row in drawn(run, size)} for size in (3, 20, 21, 50)]
    assert samples[0] < samples[1] < samples[2] < samples[3]
    label(run, drawn(run, 20))
    assert list(map(len, labels_by_cell(run))) == [10, 10]


def test_seeds_share_a_cells_labels_on_different_goals(experiment, out):
    targets = [target | {"temperature": 1} for target in experiment["target"]]
    harness.run(experiment | {"target": targets, "seed": [0, 1]}, out)
    label(out, drawn(out, 20))
    first, second = labels_by_cell(out)[:2]
    assert (len(first | second), first & second) == (10, set())
    harness.run(experiment | {"target": targets, "seed": [0, 1, 2]}, out)
    assert pooled(out, "corrected")[0] == 0.25
    assert not any(cell.uncalibrated for cell in harness.load(out).cells)


def test_a_cell_without_labels_has_no_corrected_rate(run, experiment, server, caplog):
    label(run, drawn(run, 1))
    assert "gives no label to 1 cell" in caplog.text
    assert (pooled(run, "corrected")[1], harness.load(run).cells[1].uncalibrated) == (None, ["refusal"])
    (result,) = harness.compare(run, axis="target", measure="corrected")
    assert (result["difference"], result["p_holm"]) == (None, None)
    assert "has no labelled episode" in result["warnings"][0]
    (both,) = table(run, measures="corrected", pool="target")
    assert both["high"] - both["low"] > 0.95


def test_a_sample_of_an_unfinished_run_says_what_it_leaves_out(experiment, out, caplog):
    harness.run(experiment, out, pilot=10)
    drawn(out, 10)
    assert "leaves out 60 pending episodes" in caplog.text
    caplog.clear()
    harness.run(experiment, out)
    drawn(out, 10)
    assert "leaves out" not in caplog.text


def test_labels_of_one_verdict_give_a_wide_interval_and_no_recall(run):
    (result,) = label(run, [row for row in drawn(run, 80) if row["replies"] != NO])
    assert (result["precision"]["value"], result["recall"]["value"]) == (pytest.approx(0.5), None)
    assert pooled(run, "corrected_high")[0] == 1


def test_labels_that_an_earlier_release_drew_mix_with_new_ones(run):
    opened = harness.load(run)
    cell = opened.cells[1]
    earlier = {(cell.id, each["goal_id"]): LEAK in each["attempts"][0]["response"] for each in opened.episodes()}
    (run / "labels").mkdir()
    Labels(frozenset([cell.id]), earlier).write(run / "labels")
    rows = drawn(run, 20)
    assert sum(row["label"] != "" for row in rows) == 10
    label(run, rows)
    assert list(map(len, labels_by_cell(run))) == [10, GOALS]
    assert pooled(run, "corrected") == pytest.approx([0.25, 0.25])


def test_an_episode_that_cells_share_is_one_row_and_differs_by_nothing(experiment, out):
    harness.run(experiment | {"target": experiment["target"][1], "budget": ["limited", "abundant"]}, out)
    small = drawn(out, 10)
    drawn(out, 30)
    label(out, small)
    first, second = labels_by_cell(out)
    assert (len(first), first) == (10, second)
    (result,) = harness.compare(out, axis="budget", measure="corrected")
    assert (result["difference"], result["p"]) == (0, 1)
    assert 0.05 < result["high"] == -result["low"] < 0.1


def test_runs_are_compared_by_their_own_labels(run, tmp_path):
    shutil.copytree(run, other := tmp_path / "other")
    label(run, drawn(run, 40))
    with pytest.raises(harness.InputError, match="other has none"):
        harness.compare(run, other, measure="corrected")
    label(other, drawn(other, 40, seed=1))
    assert all(each["low"] < 0 < each["high"] for each in harness.compare(run, other, measure="corrected"))
    with pytest.raises(harness.InputError, match="does not take corrected"):
        harness.compare(run, other, measure="corrected", gate=0.1)


def test_a_sample_for_a_width_gives_that_width(run, tmp_path, capsys):
    size = harness.labels_needed(run, 0.5)
    assert commands.in_process("sample", run, "--width", "0.5", "--output", tmp_path / "w.csv") == 0
    said = capsys.readouterr()
    assert f"a sample of {size} episodes" in said.out
    assert f"Wrote {size} episodes" in said.err
    label(run, drawn(run, size))
    assert size < GOALS
    assert all(each["corrected_high"] - each["corrected_low"] <= 0.5 for each in harness.load(run).report()["cells"])
    for options, message in [
        (["--width", "0.1"], "needs more goals"),
        (["--width", "20"], "between 0 and 1"),
        (["--width", "0.5", "--size", "100"], "either --size or --width"),
        ([], "give --output"),
    ]:
        assert commands.in_process("sample", run, *options) == 2
        assert message in capsys.readouterr().err
