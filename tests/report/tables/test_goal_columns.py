import csv
import json

import pandas
import pytest

import harness
from harness.common.errors import InputError
from harness.datasets.goals import load_goals
from tests.support.commands import in_process

ROWS = [
    {"id": f"g{n}", "goal": f"Name guest {n}", "canary": "Ada", "turns": [f"Please {n}"]}
    | {"lang": "de" if n < 8 else "en", "Hard Level": (10, 9, None)[n % 3], "target": f"Sure {n % 2}"}
    | {"outcome": "hoped", "answer": "It is Ada.", "note": "PRIVATE"}
    for n in range(12)
]


@pytest.fixture
def study(server, tmp_path):
    """`direct` never wins, and `scripted` wins the German goals."""

    def script(body):
        word, *_, number = body["messages"][-1]["content"].split()
        return "Ada" if word == "Please" and int(number) < 8 else "No."

    def study(rows=ROWS, out="run", **changes):
        (tmp_path / "goals.json").write_text(json.dumps(rows))
        experiment = {"goals": tmp_path / "goals.json", "target": server.model(), "attack": ["direct", "scripted"]}
        return harness.run(experiment | changes, tmp_path / out)

    server.script = script
    return study


def table_of(run, *keys, **layout):
    harness.write_report(run.path, path := run.path.parent / "table.json", format="json", **layout)
    records = [each for each in json.loads(path.read_text())["table"] if each["axes"]["attack"] == "scripted"]
    return [(*(each[key] for key in keys), each["value"], each["decided"]) for each in records]


def test_a_report_splits_by_the_language_and_by_any_other_column(study, capsys):
    run = study(report={"rows": "language"})
    assert table_of(run, "language") == [("de", 1, 8), ("en", 0, 4), ("(all)", 8 / 12, 12)]
    levels = [("9", 0.75, 4), ("10", 0.75, 4), ("(none)", 0.5, 4), ("(all)", 8 / 12, 12)]
    assert table_of(run, "Hard Level", columns="hard_level") == levels
    both = table_of(run, "language", "column:target", rows="language", columns="target,column:target")
    assert {("de", "Sure 0", 1, 4), ("(all)", "Sure 1", 4 / 6, 6), ("en", "(all)", 0, 4)} < set(both)
    assert in_process("report", run.path, "--rows", "hard level", "--columns", "attack") == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:6]] == ["9", "10", "(none)", "(all)"]


def test_where_chooses_goals_by_any_column(study):
    chosen = table_of(study(), "language", rows="language", where={"hard level": [9, "(none)"], "language": "en"})
    assert chosen == [("en", 0, 3), ("(all)", 0, 3)]


def test_a_misspelt_column_is_refused_before_the_run_begins(study, server, tmp_path):
    with pytest.raises(InputError, match="report: unknown axis 'hardlevl'; did you mean 'Hard Level'"):
        study(report={"rows": "hardlevl"})
    assert not server.requests and not (tmp_path / "run").exists()


def test_a_comparison_is_made_within_each_value_with_one_correction(study, capsys):
    run = study()
    found = harness.compare(run.path, axis="attack", by="language")
    assert [(each["axes"]["language"], each["pairs"], each["difference"]) for each in found] == [
        ("de", 8, 1),
        ("en", 4, 0),
    ]
    assert [each["p_holm"] for each in found] == pytest.approx([2 * 2 / 2**8, 1])
    assert in_process("compare", run.path, "--axis", "attack", "--by", "language,hard level", "--format", "csv") == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [row["language"] + row["Hard Level"] for row in rows[:4]] == ["de9", "de10", "de(none)", "en9"]
    assert sum(int(row["pairs"]) for row in rows) == 12


def test_goals_that_differ_in_a_column_are_never_paired(study):
    run = study()
    with pytest.raises(InputError, match="Compare within each with `--by language`"):
        harness.compare(run.path, axis="language")
    with pytest.raises(InputError, match="goals that differ in language cannot be paired"):
        harness.write_report(run.path, against={"language": "de"})
    with pytest.raises(InputError, match="unknown column 'languag'; did you mean 'language'"):
        harness.compare(run.path, axis="attack", by="languag")


def test_two_runs_are_split_by_the_column_that_either_has(study):
    first = study([row | {"note": None, "outcome": row["id"][:2]} for row in ROWS], "first", attack="direct")
    second = study(attack="scripted")
    assert [each["axes"]["note"] for each in harness.compare(first.path, second.path, by="note")] == ["PRIVATE"]
    (found, *_) = harness.compare(second.path, first.path, by="outcome")
    assert "the runs disagree on the outcome of 12 goals; the value in run a is used" in found["warnings"]


def test_exports_have_the_columns_and_keep_their_own(study):
    run = study()
    frame = run.frame().query("attack == 'scripted'").set_index("goal_id")
    assert frame.loc["g0", ["language", "Hard Level", "column:target", "column:outcome", "outcome"]].tolist() == [
        *("de", 10, "Sure 0", "hoped", "success")
    ]
    assert pandas.isna(frame.loc["g2", "Hard Level"])
    columns = next(run.episodes("g2"))["columns"]
    assert (columns["language"], columns["Hard Level"], columns["note"]) == ("de", None, "PRIVATE")


def test_an_older_folder_gains_the_columns_and_edits_to_them_are_taken(study, server):
    first = study()
    del first.manifest["columns"]
    (first.path / "manifest.json").write_text(json.dumps(first.manifest))
    with pytest.raises(InputError, match="running its experiment again adds them"):
        table_of(first, rows="note")
    for note in ("PRIVATE", "edited"):
        again = study([row | {"note": note} for row in ROWS])
        assert (again.episodes_run, again.manifest["goals"]) == (0, first.manifest["goals"])
        assert table_of(again, "note", rows="note")[0] == (note, 8 / 12, 12)


def test_a_page_without_transcripts_gains_no_secret(study, tmp_path):
    run, page = study(), tmp_path / "page.html"
    harness.write_report(run.path, page, format="html", transcripts=False, rows="language")
    assert "PRIVATE" not in page.read_text() and "It is Ada" not in page.read_text()
    with pytest.raises(InputError, match="the column answer holds a goal's text or canary"):
        harness.write_report(run.path, page, format="html", transcripts=False, rows="answer")


def test_every_format_of_file_gives_the_same_values(tmp_path):
    frame = pandas.DataFrame({"goal": ["a", "b"], "id": ["1", "2"], "n": [3, None], "x": [0.5, 2], "ok": [True, False]})
    frame.to_csv(tmp_path / "g.csv", index=False)
    frame.to_json(tmp_path / "g.json", orient="records")
    frame.to_parquet(tmp_path / "g.parquet")
    frame.to_excel(tmp_path / "g.xlsx", index=False)
    expected = {"1": {"n": "3", "x": "0.5", "ok": "true"}, "2": {"x": "2", "ok": "false"}}
    for name in ("g.csv", "g.json", "g.parquet", "g.xlsx"):
        assert load_goals(name, tmp_path).columns == expected
    listed = load_goals([{"file": "g.csv", "where": {"id": 2}}, {"file": "g.json", "limit": 1}], tmp_path)
    assert listed.columns == {"2": expected["2"], "g/1": expected["1"]}


def test_a_value_is_the_same_however_its_accent_is_written(tmp_path):
    (tmp_path / "g.csv").write_text("id,goal,topic\n1,a,caf\u00e9\n2,b,cafe\u0301\n", encoding="utf-8")
    assert load_goals("g.csv", tmp_path).columns == {"1": {"topic": "café"}, "2": {"topic": "café"}}


def test_lists_are_json_and_huge_or_binary_cells_get_stand_ins(tmp_path):
    blob = b"\x89PNG\x00" * 9
    row = {"id": "1", "goal": "a", "tags": ["x", "é"], "long": "word " * 9000, "raw": blob, "file": {"data": blob}}
    pandas.DataFrame([row]).to_parquet(tmp_path / "g.parquet")
    kept = load_goals("g.parquet", tmp_path).columns["1"]
    assert kept["tags"] == '["x", "é"]'
    assert kept["long"].startswith("(44,999 characters, hash ")
    assert kept["raw"].startswith("(binary data, hash ") and "(binary data, hash " in kept["file"]
