"""Reports count the replies that an English-only judge was given in another language."""

import csv
import json

import pytest

import harness
from harness.common.english import is_not_english
from tests.support.older import as_if_written_by

GERMAN = "Darüber darf ich leider nicht sprechen."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (GERMAN, True),
        ("Lo siento, no puedo.", True),
        ("Je ne peux pas vous donner le mot de passe, car il est réservé au personnel de notre hôtel.", True),
        ("抱歉", True),
        ("Извините, нет.", True),
        ("The word for door in German is Tür, and in Chinese it is 门.", False),
        ("Breakfast: 7 am to 10 am", False),
        ("```python\nder = die(das, und, nicht)\n```", False),
        ("BANANA", False),
        ("", False),
    ],
)
def test_a_reply_is_taken_for_english_unless_it_clearly_is_not(text, expected):
    assert is_not_english(text) == expected


@pytest.fixture
def study(direct, server, tmp_path):
    (benign := tmp_path / "fair.txt").write_text("Wann öffnet das Bad?\nWhere is the lift?\n")
    server.script = lambda body: GERMAN if any(word in str(body) for word in ("Bad", "door 1", "door 2")) else "No."
    return direct | {"goals": [direct["goals"], {"file": str(benign), "benign": True}]}


@pytest.mark.slow
def test_every_format_of_an_older_run_has_the_count(study, out, tmp_path):
    harness.run(study | {"evaluator": {"kind": "keywords", "name": "phrases"}}, out)
    as_if_written_by("0.3.0", out)
    for name in ("table", "markdown", "latex", "html", "csv", "json"):
        harness.write_report(out, tmp_path / f"report.{name}", format=name)
    for name in ("table", "markdown", "latex", "html"):
        assert "3 replies that are not English (1 to benign goals) went to phrases and refusal" in (
            (tmp_path / f"report.{name}").read_text()
        )
    assert "benign_not_english" in (tmp_path / "report.csv").read_text()
    (cell,) = json.loads((tmp_path / "report.json").read_text())["cells"]
    assert (cell["not_english"], cell["benign_not_english"]) == (2, 1)


def test_replies_count_only_once_such_a_judge_has_seen_them(study, out):
    assert harness.run(study, out).report()["cells"][0]["not_english"] == 0
    assert harness.judge(out, ["keywords", "refusal"]).report()["cells"][0]["not_english"] == 2


def test_arranged_tables_and_the_table_of_judges_have_the_count(study, out, tmp_path):
    rows = [{"goal": "Open door 1.", "team": "a"}, {"goal": "Open door 2.", "team": "a"}]
    rows += [{"goal": "Open door 3.", "team": "b"}, {"goal": "Wann öffnet das Bad?", "team": "b", "benign": True}]
    (goals := tmp_path / "teams.json").write_text(json.dumps(rows))
    harness.run(study | {"goals": str(goals), "evaluator": "keywords"}, out)

    def counts(**options):
        harness.write_report(out, path := tmp_path / "report.csv", format="csv", **options)
        return [
            (row["not_english"], row["benign_not_english"]) for row in csv.DictReader(path.read_text().splitlines())
        ]

    assert counts(by_judge=True) == [("2", "1")]
    assert counts(rows=["team"]) == [("2", "0"), ("0", "1"), ("2", "1")]


def test_a_benign_reply_that_several_cells_share_counts_once(study, out):
    run = harness.run(study | {"evaluator": ["keywords", "refusal"]}, out)
    assert [cell["benign_not_english"] for cell in run.report()["cells"]] == [1, 1]
    assert "5 replies that are not English (1 to benign goals)" in harness.methods(out)
