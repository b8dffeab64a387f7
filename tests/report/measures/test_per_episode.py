"""The table of measures."""

import csv

import harness
from harness.report.measures.per_episode import MEASURES, Measure


def test_a_new_measure_is_one_entry_and_reaches_comparisons_and_exports(direct, out, tmp_path, monkeypatch):
    length = Measure(lambda record, _: len(record.decisive_attempt.response), is_rate=False)
    monkeypatch.setitem(MEASURES, "reply-length", length)
    run = harness.run(direct | {"defense": ["none", "reminder"]}, out)
    harness.export(out, tmp_path / "episodes.csv", format="csv")
    rows = list(csv.DictReader((tmp_path / "episodes.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [float(row["score:reply_length"]) for row in rows] == [
        len(episode["attempts"][0]["response"]) for episode in run.episodes()
    ]
    assert "reply-length" in str(harness.compare(out, axis="defense", measure="reply-length"))
