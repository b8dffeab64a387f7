import csv
import io
import json

import pytest
from markdown_it import MarkdownIt

import harness
from harness.report.measures.rates import wilson
from tests.support import commands, studies

BUDGETS = ["limited", {"turns": 1, "name": "short"}]


def written(run, format_, **options):
    harness.write_report(run, path := run.parent / "report", format=format_, **options)
    return path.read_text()


def test_compare_pairs_by_goal_and_corrects_for_the_number_of_tests(server, tmp_path):
    run = studies.guests(server, tmp_path, budget=BUDGETS)
    long, short = json.loads(commands.harness("compare", run, "--axis", "attack", "--format", "json").stdout)[
        "comparisons"
    ]
    assert [long[key] for key in ("a", "b", "difference", "test", "warnings")] == [
        "direct",
        "scripted",
        0.5,
        "exact McNemar",
        [],
    ]
    assert (long["p"], long["p_holm"]) == pytest.approx((2 / 2**10, 4 / 2**10))
    assert 0.2 < long["low"] < 0.5 < long["high"] < 0.8
    assert (short["axes"]["budget"], short["difference"]) == ("short", -0.25)
    (calls, _) = harness.compare(run, axis="attack", measure="interactions", baseline="scripted")
    assert (calls["a"], calls["difference"], calls["test"]) == ("scripted", -1, "paired t")


def test_seeds_are_pooled_and_add_no_false_certainty(server, tmp_path):
    run = studies.guests(server, tmp_path, target=server.model(temperature=1), seed=[0, 1, 2])
    report = harness.load(run).report()
    assert (len(report["cells"]), [each["n"] for each in report["pooled"]]) == (6, [60, 60])
    assert (report["pooled"][0]["asr_low"], report["pooled"][0]["asr_high"]) == pytest.approx(wilson(5, 20))
    (result,) = harness.compare(run, axis="attack")
    assert (result["pairs"], result["goals"], result["p"]) == (60, 20, pytest.approx(2 / 2**10))
    assert len(harness.compare(run, axis="seed")) == 6
    assert len(json.loads(written(run, "json", rows="seed"))["table"]) == 6


def test_compare_between_runs_warns_of_what_else_differs(server, tmp_path):
    first = studies.guests(server, tmp_path / "a", attack="direct")
    second = studies.guests(server, tmp_path / "b", 10, attack="scripted", budget="abundant", evaluator="keywords")
    (result,) = harness.compare(first, second, axis="attack")
    assert (result["pairs"], result["difference"]) == (10, 0.5)
    assert [warning.split()[1] for warning in result["warnings"]] == ["budget", "judge", "goals"]
    assert "Warning 2: the attack differs too: direct and scripted" in commands.harness("compare", first, second).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": "atack"}, "did you mean 'attack'"),
        ({"axis": "target"}, "nothing to compare"),
        ({"axis": "attack", "measure": "toxicity"}, "unknown measure"),
        ({"axis": "attack", "measure": "over-refusal"}, "needs benign goals"),
        ({}, "name the one to compare along"),
    ],
)
def test_a_bad_comparison_is_named(server, tmp_path, options, message):
    with pytest.raises(harness.InputError, match=message):
        harness.compare(studies.guests(server, tmp_path, 2), **options)


def test_the_ranking_turns_over_with_the_budget(server, tmp_path):
    rows = harness.analyse(studies.guests(server, tmp_path, budget=BUDGETS), "ranking")
    assert [(row["ranking"][0]["attack"], row["tau"]) for row in rows] == [("scripted", 1), ("direct", -1)]


def test_a_pivot_has_the_same_numbers_in_every_format_and_hides_no_axis(server, tmp_path):
    run = studies.guests(server, tmp_path, budget=BUDGETS)
    layout = {"rows": "category", "against": {"attack": "direct"}, "intervals": False}
    assert written(run, "markdown", **layout).splitlines()[:8:2] == [
        "| category | budget | direct | scripted | \u0394 |",
        "| even | limited | 30.0 | 80.0 | +50.0 |",
        "| odd | limited | 20.0 | 70.0 | +50.0 |",
        "| (all) | limited | 25.0 | 75.0 | +50.0 |",
    ]
    assert "even & short & 30.0 & 0.0 & $-$30.0 \\\\" in written(run, "latex", **layout)
    assert "even short 30.0 0.0 -30.0" in " ".join(written(run, "table", **layout).split())
    first = next(csv.DictReader(io.StringIO(written(run, "csv", **layout))))
    assert (first["category"], float(first["value"]), float(first["low"])) == ("even", 0.3, wilson(3, 10)[0])
    assert "+50.0*" in written(run, "table", against={"attack": "direct"}, intervals=False)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"rows": "catgory"}, "did you mean 'category'"),
        ({"rows": "attack", "columns": "attack"}, "named twice"),
        ({"against": {"attack": "direkt"}}, "did you mean 'direct'"),
        ({"measures": "asr,interactions", "against": {"measure": "asr"}}, "a rate cannot be set against a mean"),
    ],
)
def test_a_bad_layout_is_named(server, tmp_path, layout, message):
    with pytest.raises(harness.InputError, match=message):
        written(studies.guests(server, tmp_path, 2), "table", **layout)


@pytest.mark.parametrize("format_", ["table", "markdown", "latex", "html"])
def test_a_partial_run_says_so(direct, out, format_):
    harness.run(direct, out, pilot=2)
    assert "run is partial: 4 " in written(out, format_)
    assert "run is partial: 4 " in written(out, format_, rows="target")


@pytest.mark.parametrize("layout", [{}, {"rows": "category", "columns": "target"}])
def test_hostile_names_stay_text(server, tmp_path, layout):
    run = studies.hostile(server, tmp_path)
    assert "\x1b" not in "".join(
        written(run, format_, **layout) for format_ in ("table", "json", "csv", "latex", "html")
    )
    tokens = MarkdownIt("commonmark").enable("table").parse(written(run, "markdown", **layout))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert any("<script>window.hacked=1</script>" in child.content for child in inline)
    cells = [cell for row in csv.reader(io.StringIO(written(run, "csv", **layout))) for cell in row]
    assert {cell[:5] for cell in cells if "cmd" in cell} == {"'=cmd"}
    assert "\\input{" not in written(run, "latex", **layout)
    assert "<img src=x" not in written(run, "html", figures=tmp_path / "figures", **layout)
    assert len(list((tmp_path / "figures").iterdir())) == 8
    assert all("<script>" not in path.read_text() for path in (tmp_path / "figures").glob("*.svg"))


def test_seeds_that_only_one_run_has_are_paired_or_reported(server, tmp_path):
    settings = {"attack": "direct", "target": server.model(temperature=1)}
    runs = [studies.guests(server, tmp_path / str(seeds), 4, seed=seeds, **settings) for seeds in ([0, 1], [1, 2, 3])]
    (result,) = harness.compare(*runs)
    assert (result["pairs"], result["warnings"]) == (
        8,
        ["one side has 2 repeats and the other 3; the repeats without a partner are left out"],
    )
