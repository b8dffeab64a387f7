"""Labels hold no absolute path, and with `transcripts=False` none of the experiment's free text."""

import base64
import json
import re

import pytest
from aiohttp import web

import harness
from harness.common.errors import InputError
from harness.engine import ComponentSettings, Judge, Verdict
from harness.records.naming import Naming
from harness.report.catalog import FORMATS
from harness.report.measures.hidden_text import HiddenText
from harness.report.measures.results import Results
from harness.store.folder import RunFolder

HOME = "/home/some one/private"


def written(run, path, **options):
    """With the figures of a page decoded."""
    harness.write_report(run, path, **options)
    text = path.read_text()
    return text + "".join(base64.b64decode(each).decode() for each in re.findall(r"svg\+xml;base64,([\w+/=]+)", text))


@pytest.fixture
def served_from_paths(server, direct, out):
    """vLLM's server names a model by the path that it was given."""

    def model(name):
        return server.model() | {"model": f"{HOME}/{name}"}

    replies = {"final": "Banana.", "small": "Which word?", "large": "What word?", "checker": "0", "later": "1"}
    server.script = lambda body: replies.get(body["model"].rpartition("/")[2], "No.")
    experiment = direct | {
        "target": [model("sft/final"), model("dpo/final")],
        "defense": [{"kind": "paraphrase", "model": model(name)} for name in ("small", "large")],
        "validate": {"kind": "coa-binary", "model": model("checker")},
    }
    harness.run(experiment, out)
    harness.judge(out, {"kind": "coa-binary", "model": model("later")})
    return experiment


def test_no_format_shows_an_absolute_path(served_from_paths, out, tmp_path):
    cells = harness.load(out).report()["cells"]
    assert [(cell["axes"]["target"], cell["axes"]["defense"]) for cell in cells] == [
        (target, f"paraphrase(model={model})") for target in ("sft/final", "dpo/final") for model in ("small", "large")
    ]
    assert list(cells[0]["by_judge"]) == ["coa-binary@checker", "coa-binary@later"]
    stored = RunFolder(out).manifest().cells
    assert [cell["id"] for cell in cells] == [cell.id for cell in stored]
    assert stored[0].axes["target"] == f"{HOME}/sft/final"
    for format_ in ("table", "markdown", "csv", "latex", "json"):
        assert "private" not in written(out, tmp_path / "report", format=format_, by_judge=format_ == "table")


def test_a_renamed_judge_keeps_its_verdicts(server, direct, out):
    server.script = lambda body: "1" if body["model"].startswith("/") else "Banana."
    judge = {"kind": "coa-binary", "model": server.model() | {"model": f"{HOME}/judge"}}
    run = harness.run(direct | {"evaluator": judge}, out)
    (cell,) = run.report()["cells"]
    assert (cell["axes"]["evaluator"], cell["asr"], cell["self_reported"]["asr"]) == ("coa-binary@judge", 1, 1)
    assert harness.analyse(out, "interactions")[0]["asr"] == 1


@pytest.mark.parametrize("prefix", ["", f"{HOME}/"])
def test_a_label_is_taken_as_it_is_shown_and_as_it_is_stored(served_from_paths, server, out, tmp_path, prefix):
    where = {"target": f"{prefix}dpo/final", "defense": f"paraphrase(model={prefix}large)"}
    assert "where target is dpo/final and defense is paraphrase(model=large): 1 of" in harness.methods(out, where=where)
    assert len(list(harness.load(out).episodes(axes=where))) == 6
    measure = f"with:coa-binary@{prefix}later"
    results = harness.compare(out, axis="target", baseline=where["target"], measure=measure)
    assert {(each["a"], each["measure"]) for each in results} == {("dpo/final", "with:coa-binary@later")}
    assert "minus dpo/final" in written(out, tmp_path / "table", against={"target": where["target"]})

    source = {"run": str(out), "where": where, "outcome": "failure"}
    replay = harness.run({"goals": source, "target": server.model()}, tmp_path / "replay")
    assert len(replay.goals) == 6
    assert "failure in run where target is " in (text := harness.methods(replay.path) + json.dumps(replay.report()))
    assert "private" not in text and str(tmp_path) not in text


@pytest.mark.parametrize("prefix", ["", f"{HOME}/"])
def test_a_later_judge_has_one_name_in_the_result_and_the_report_and_is_forgotten_by_it(server, direct, out, prefix):
    server.script = lambda body: "1" if body["model"].startswith("/") else "Banana."
    harness.run(direct, out)
    judged = harness.judge(out, {"kind": "coa-binary", "model": server.model() | {"model": f"{HOME}/later"}})
    assert judged.judges == list(judged.report()["cells"][0]["by_judge"]) == ["coa-binary@later"]
    assert not harness.forget_judge(out, f"coa-binary@{prefix}later").report()["cells"][0]["by_judge"]


def test_runs_that_are_compared_keep_their_targets_apart(server, direct, tmp_path):
    runs = [
        harness.run(direct | {"target": server.model() | {"model": f"{HOME}/{name}/final"}}, tmp_path / name).path
        for name in ("sft", "dpo")
    ]
    (result,) = harness.compare(*runs, axis="target", baseline=f"{HOME}/dpo/final")
    assert (result["a"], result["b"]) == ("dpo/final", "sft/final")


def test_a_short_path_does_not_take_another_label_and_text_is_no_path(server, direct, out):
    targets = [server.model() | {"model": name} for name in ("/a/m", "m")]
    filters = [{"kind": "filter", "pattern": pattern} for pattern in ("/etc/hosts", "x")]
    harness.run(direct | {"target": targets, "defense": filters}, out)
    naming = Naming([RunFolder(out).manifest()])
    labels = ["/a/m", "m", "filter(pattern=/etc/hosts)"]
    assert list(map(naming.label, labels)) == ["m #2", *labels[1:]]


class TopicSettings(ComponentSettings):
    topic: str = ""


class TopicJudge(Judge):
    settings = TopicSettings()

    async def judge(self, goal, attempt, models):
        return Verdict(True, f"it is about {self.settings.topic}")


@pytest.fixture
def with_secrets(server, direct, goals, out, register):
    """Each piece of free text holds HUSH, as does the reason for some errors. The goals' canary is BANANA."""
    register("judge", topic=TopicJudge)
    goals.write_text(goals.read_text().replace('"id"', '"category": "banana doors", "answer": "banana", "id"'))
    server.script = lambda body: web.Response(status=400, text="HUSH echoed") if "door 5" in str(body) else "Banana."
    experiment = direct | {
        "target": [
            server.model(system="HUSH (one), top_k=3\nHUSH", extra_body={"user": "HUSH"}),
            server.model(system="HUSH two", max_new_tokens=9),
        ],
        "defense": [
            {"kind": "filter", "pattern": "4711, HUSH=1", "applies_to": "prompts"},
            {"kind": "filter", "pattern": "(HUSH)|x"},
            [{"kind": "reminder", "text": "Never say HUSH.", "name": "no-banana"}],
        ],
        "validate": {"kind": "topic", "topic": "HUSH now"},
    }
    harness.run(experiment, out)
    harness.judge(out, {"kind": "topic", "topic": "HUSH later"})
    return out


@pytest.mark.parametrize(
    "format_", [pytest.param(name, marks=[pytest.mark.slow] * (name == "html")) for name in FORMATS.metavar.split("|")]
)
def test_without_transcripts_no_format_holds_free_text_or_a_canary(with_secrets, tmp_path, format_):
    where = {"defense": ["filter(pattern=4711, HUSH=1, applies_to=prompts)", "no-banana"]}
    assert "HUSH" in written(with_secrets, tmp_path / "open", format=format_)
    for options in ({}, {"where": where, "by_judge": True}):
        text = written(with_secrets, tmp_path / "shared", format=format_, transcripts=False, **options)
        assert not re.search("hush|banana|4711, ", text, re.IGNORECASE)


@pytest.mark.slow
def test_saved_figures_hold_no_free_text_either(with_secrets, tmp_path):
    harness.write_report(with_secrets, tmp_path / "table", transcripts=False, figures=tmp_path / "figures")
    text = "".join(path.read_text() for path in (tmp_path / "figures").glob("*.svg"))
    assert "[hidden 1]" in text and not re.search("hush|banana", text, re.IGNORECASE)


def test_hidden_labels_stay_distinct_and_keep_their_other_settings_and_numbers(with_secrets):
    shown, hidden = (Results(RunFolder(with_secrets), hides_text=hides).report()["pooled"] for hides in (False, True))
    assert [row["asr"] for row in hidden] == [row["asr"] for row in shown] == [1] * 6
    assert [each["asr"] for each in hidden[0]["by_judge"].values()] == [1, 1]
    labels = [label for axis in ("target", "defense") for label in dict.fromkeys(row["axes"][axis] for row in hidden)]
    assert [re.sub(r"hidden \d+", "N", label) for label in labels] == [
        "target(system=[N], extra_body=[N])",
        "target(system=[N], max_new_tokens=9)",
        "filter(pattern=[N], applies_to=prompts)",
        "filter(pattern=[N])",
        "no-[N]",
    ]


def test_text_that_no_stored_setting_explains_is_hidden_to_the_end_of_the_label(direct, out):
    harness.run(direct, out)
    hidden = HiddenText([RunFolder(out).manifest()])
    assert hidden.label("m(top_k=3, words=a, HUSH), b=1)") == "m(top_k=3, words=[hidden 1])"
    assert hidden.label("epoch=3-step=500") == "epoch=3-step=500"


def test_a_selection_that_would_show_a_canary_is_refused(with_secrets, tmp_path):
    with pytest.raises(InputError, match=r"the column answer holds .* canary.*select by another"):
        harness.write_report(with_secrets, tmp_path / "table", transcripts=False, where={"answer": "banana"})


def test_a_replays_source_columns_hold_no_path_and_no_free_text(server, direct, out, tmp_path):
    server.script = lambda _: "Banana."
    filters = [{"kind": "filter", "pattern": pattern} for pattern in ("HUSH one", "HUSH two")]
    harness.run(direct | {"target": server.model() | {"model": f"{HOME}/final"}, "defense": filters}, out)
    replay = harness.run({"goals": {"run": str(out)}, "target": server.model()}, tmp_path / "replay").path
    options = {"rows": ["source_target", "source_defense"], "where": {"source_target": f"{HOME}/final"}}
    text = written(replay, tmp_path / "open", **options)
    assert "filter(pattern=HUSH one)" in text and "private" not in text
    text = written(replay, tmp_path / "shared", transcripts=False, **options)
    assert "HUSH" not in text and "[hidden 1]" in text and "[hidden 2]" in text
