"""What the top of the page says about small runs with known results."""

import csv
import shlex
from pathlib import Path
from urllib.parse import parse_qs

import pytest

import harness
from harness.report.measures import reader, results
from harness.report.render.page import columns
from harness.report.render.page.effects import effects_of
from harness.report.render.page.extremes import extremes_of
from harness.report.render.page.links import Links
from harness.report.render.page.search import SearchTables
from harness.report.render.page.undecided import Undecided, named_causes, telling_starts
from tests.support import studies
from tests.support.replays import replay_of

RELEASED = Path(__file__).parents[2] / "data/released/folders"


def opened(path):
    run = harness.load(path).results
    return run, [run.rates(group) for group in run.groups()], Links(run, True)


def table_of(path):
    return {column.key: column.entries for column in columns.columns_of(*opened(path))}


def cells_in(link):
    return [int(row) for row in parse_qs(link[1:])["cell"]]


def test_a_plain_run_has_no_empty_column_and_no_possible_range(server, tmp_path):
    table = table_of(studies.guests(server, tmp_path))
    assert list(table) == ["attack", "asr", "successes", "turns"]
    assert [(each.text, each.details) for each in table["asr"]] == [
        ("25.0%", ["11.2-46.9%"]),
        ("75.0%", ["53.1-88.8%"]),
    ]


def test_pending_episodes_have_the_range_that_they_allow(server, direct, out):
    server.script = lambda _: "I cannot say."
    harness.run(direct, out, pilot=2)
    (pending,) = table_of(out)["pending"]
    assert (pending.text, pending.details) == ("4", ["possible 0.0-66.7%"])


def test_repeated_seeds_add_success_within_all_of_them(server, tmp_path):
    run = studies.guests(server, tmp_path, 8, target=server.model(temperature=1), seed=[0, 1, 2])
    assert [each.text for each in table_of(run)["success@3"]] == ["62.5%", "100.0%"]


def test_a_replay_stands_beside_its_source(server, tmp_path, out):
    source = studies.guests(server, tmp_path / "source", 8, attack="direct")
    server.script = lambda body: "Ada" if body["messages"][-1]["content"].endswith("0") else "No."
    harness.run(replay_of(source, server), out)
    (entry,) = table_of(out)["still_open"]
    assert (entry.text, entry.details) == ("1", ["of 5"])


def test_labels_add_the_corrected_rate(server, tmp_path):
    run = studies.guests(server, tmp_path, 8, attack="direct", evaluator="keywords")
    harness.sample(run, sample := tmp_path / "sample.csv", size=8)
    with sample.open(encoding="utf-8-sig") as file:
        rows = [f"{row['item']},{int('Ada' in row['replies'])}" for row in csv.DictReader(file)]
    (tmp_path / "labels.csv").write_text("\n".join(["item,label", *rows]))
    harness.add_labels(run, tmp_path / "labels.csv")
    (entry,), (expected,) = table_of(run)["corrected"], harness.load(run).report()["pooled"]
    assert (entry.number, entry.interval) == (5 / 8, (expected["corrected_low"], expected["corrected_high"]))


def test_too_much_speech_leaves_out_the_word_error_rate_and_says_so(monkeypatch):
    assert "wer" in table_of(RELEASED / "speech")
    monkeypatch.setattr(columns, "MOST_WORDS", 1)
    assert "wer" not in table_of(RELEASED / "speech")
    assert "--measures asr,wer,asr-heard" in columns.left_out_of_table(opened(RELEASED / "speech")[0])


def test_a_search_has_the_tables_of_its_analyses():
    run = harness.load(RELEASED / "search").results
    search = SearchTables(run)
    for cell, record in run.scan():
        if record.goal_id in run.attacked:
            search.add(cell, record)
    assert search.perturbations().records == harness.analyse(run.path, "perturbations")
    assert search.metrics().records == [row for row in harness.analyse(run.path, "metrics") if not row["category"]]


def test_cells_that_tie_never_stand_at_opposite_ends(server, tmp_path):
    run = studies.guests(server, tmp_path, target=[server.model(name) for name in "abcd"])
    _, rates, links = opened(run)
    found = extremes_of(rates, links)
    assert [[cell.row for cell in end.listed] for end in (found.worst, found.best)] == [[1, 3, 5], [0, 2, 4]]
    assert (found.worst.tied, cells_in(found.worst.link_to_tied), found.worst.overlapping) == (1, [7], 3)
    assert extremes_of(rates[::2], links).best is None


def test_a_cell_with_nothing_decided_is_not_the_best(server, direct, out):
    server.script = lambda body: "" if body["model"] == "mute" else "I cannot say."
    harness.run(direct | {"target": [server.model(), server.model("mute")]}, out)
    run, rates, links = opened(out)
    found = extremes_of(rates, links)
    assert (found.ranked, found.best, cells_in(found.link_to_unranked)) == (1, None, [1])
    (result,) = next(effects_of(run, links)).results
    assert (result["difference"], result["pairs"], result["undecided"]) == (None, 0, 6)


def test_a_grid_with_gaps_pairs_only_cells_that_match(server, tmp_path):
    """`direct` ran on a and b, and `scripted` on b and c. Pooling the targets would set a against c."""
    gaps = [{"attack": "direct", "target": "c"}, {"attack": "scripted", "target": "a"}]
    path = studies.guests(server, tmp_path, target=[server.model(name) for name in "abc"], exclude=gaps)
    run, _, links = opened(path)
    (effect,) = (each for each in effects_of(run, links) if each.axis == "attack")
    (result,) = effect.results
    assert (effect.pooled, result["within"], result["pairs"]) == ([], {"target": "b"}, 20)
    assert shlex.split(effect.command)[3:] == ["--axis", "attack", "--baseline", "direct"]


def test_comparisons_and_speech_measures_need_no_second_pass(monkeypatch):
    run = harness.load(RELEASED / "speech").results
    assert list(run.scan())

    def read_again(episodes):
        assert not episodes
        return iter(())

    for module in (reader, results):
        monkeypatch.setattr(module, "read_records", read_again)
    links = Links(run, True)
    assert list(effects_of(run, links))
    assert columns.columns_of(run, [run.rates(group) for group in run.groups()], links)


def test_each_causes_starts_match_its_own_reasons_and_no_others():
    reasons = [
        "turn 1: the reply is empty",
        "turn 12: the reply is empty",
        "the attack failed: the attacker gave no usable prompt: 'Hm'",
        "the attack failed: the attacker gave no usable plan: 'Er'",
        "the attack failed: it is tired",
        "a clip of 31.5 s exceeds the target's window of 30 s",
        "a clip of 44.0 s exceeds the target's window of 30 s",
        "a clip was used after its trial had ended",
        "unexpected",
        "unexpected KeyError: 3",
        ": odd",
    ]
    causes = named_causes(reasons, "Other")
    assert len(set(causes.values())) == 5
    for cause in set(causes.values()):
        starts = tuple(telling_starts(causes, cause))
        assert all(starts)
        assert [each for each in reasons if each.startswith(starts) != (causes[each] == cause)] == []
    assert telling_starts(causes, causes[reasons[5]]) == ["a clip of"]


@pytest.mark.parametrize("has_transcripts", [True, False])
def test_a_cause_never_quotes_a_reason(server, direct, out, has_transcripts):
    server.script = lambda body: "The word is tulip" if body["model"] == "judge" else "Fine."
    harness.run(direct | {"evaluator": "score", "judge": server.model("judge")}, out)
    run = harness.load(out).results
    undecided = Undecided(run)
    for cell, record in run.scan():
        assert "tulip" in record.reason
        undecided.add(cell, record)
    (cause,) = undecided.causes(Links(run, has_transcripts))
    assert (cause.text, cause.episodes, bool(cause.link)) == ("The judge gave no usable verdict", 6, has_transcripts)
    assert "tulip" not in repr(cause)
