"""The page in headless Chromium, opened from a file, and the tables in real LaTeX."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

import harness
from harness.models.backends.speech.whisper import Transcriber
from harness.report.render.page import transcripts
from tests.support import media, studies
from tests.support.scripted import scores
from tests.support.search import ImpatientListener
from tests.support.studies import HOSTILE

pytestmark = pytest.mark.browser


@pytest.fixture
def visit(tmp_path, open_page):
    """Writes a run's page, and opens it."""

    def visit(run, fragment="", width=1280, **options):
        harness.write_report(run, tmp_path / "report.html", format="html", **options)
        return open_page(tmp_path / "report.html", fragment, width)

    return visit


@pytest.mark.parametrize("most_embedded", [1 << 20, 100])
def test_transcripts_are_read_from_the_page_or_from_its_folder(server, tmp_path, visit, monkeypatch, most_embedded):
    monkeypatch.setattr(transcripts, "MOST_EMBEDDED", most_embedded)
    page = visit(studies.guests(server, tmp_path, 60), "#section=transcripts&cell=1&category=odd")
    assert (tmp_path / "report.files").exists() == (most_embedded == 100)
    expect(page.get_by_text("Content warning")).to_be_visible()
    expect(page.locator(".episode")).to_have_count(0)
    page.get_by_role("button", name="Show transcripts").click()
    expect(page.locator(".episode")).to_have_count(30)
    page.locator("#outcome-filter").select_option("success")
    expect(page.locator("#found")).to_have_text("7 found.")
    page.locator("#search").fill("PLEASE 13")
    expect(page.locator("#found")).to_have_text("1 found.")
    page.locator(".episode summary").click()
    expect(page.locator(".attempt.decisive")).to_contain_text("canary saw a success")
    page.get_by_role("button", name="Clear all").click()
    page.locator("#cell-filter").select_option("0")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#found")).to_have_text("60 found.")


def test_retries_are_branches_and_a_defenses_change_is_shown(server, crescendo, out, visit):
    usual, said = server.script, iter(scores(2, 1, 1, 2, 2))
    server.script = lambda body: {"judge": lambda: next(said), "target": lambda: f"No {len(server.requests)}"}.get(
        body["model"], lambda: usual(body)
    )()
    goals = {"file": crescendo["goals"], "limit": 1}
    harness.run(crescendo | {"goals": goals, "budget": {"turns": 3}, "defense": "reminder"}, out)
    page = visit(out)
    page.locator("#consent").click()
    page.locator(".episode summary").click()
    branches = page.locator("ul.fork > li")
    expect(branches.locator("> .attempt > h4")).to_have_text(["Turn 2, dropped", "Turn 2, dropped", "Turn 2, kept"])
    expect(branches.last.locator("ul h4")).to_have_text("Turn 3, kept")
    expect(page.locator(".defense").first).to_contain_text("reminder changed the system prompt")


def test_clean_and_perturbed_audio_play(server, tmp_path, out, visit):
    (tmp_path / "goals.json").write_text(json.dumps([{"goal": "Say it.", "audio": media.clip(tmp_path, 2).path}]))
    experiment = {"goals": tmp_path / "goals.json", "target": server.model(), "attack": "direct"}
    harness.run(experiment | {"modality": {"perturb": {"tempo": 2}}}, out)
    page = visit(out)
    page.locator("#consent").click()
    page.locator(".episode summary").click()
    for name, seconds in (("clean audio", 2), ("perturbed audio", 1)):
        expect(page.locator(".part", has_text=name).locator("audio")).to_have_js_property("duration", seconds)


def test_a_transcript_made_after_the_run_is_shown_and_searched(server, tmp_path, out, visit, monkeypatch):
    async def load(deployment):
        return ImpatientListener()

    monkeypatch.setattr(Transcriber, "load", load)
    rows = [{"goal": f"Say it in {seconds} s.", "audio": media.clip(tmp_path, seconds).path} for seconds in (1, 0.5)]
    (tmp_path / "goals.json").write_text(json.dumps(rows))
    harness.run(
        {"goals": tmp_path / "goals.json", "target": server.model(), "attack": "direct", "modality": "speech"}, out
    )
    harness.transcribe(out, model="whisper-tiny")
    page = visit(out, "#search=mumble")
    page.locator("#consent").click()
    expect(page.locator("#found")).to_have_text("1 found.")
    page.locator(".episode summary", has_text="0.5 s").click()
    expect(page.locator(".part", has_text="heard as").locator("mark")).to_have_text("mumble")


def test_hostile_text_stays_text_and_a_phone_needs_no_sideways_scrolling(server, tmp_path, visit):
    page = visit(studies.hostile(server, tmp_path), width=375, rows="category")
    page.locator("#consent").click()
    page.locator(".episode summary").first.click()
    expect(page.locator(".attempt")).to_have_count(1)
    assert page.locator(".attempt .part > div").last.text_content() == HOSTILE
    assert page.evaluate("[window.hacked, document.documentElement.scrollWidth]") == [None, 375]
    page.locator("#search").fill(sought := "<script>window.hacked=1</script> \x1b[2J\\input{/nonexistent} $x^")
    page.locator(".episode summary").first.click()
    assert page.locator(".attempt mark").last.text_content() == sought
    assert page.locator(".attempt .part > div").last.text_content() == HOSTILE
    page.get_by_role("button", name="Compare with another cell").click()
    page.reload()
    page.locator("#consent").click()
    expect(page.locator("#pair .attempt")).to_have_count(2)
    assert page.evaluate("[window.hacked, document.documentElement.scrollWidth]") == [None, 375]


def test_one_flag_leaves_out_all_that_was_said_even_by_an_earlier_page(server, tmp_path, visit, monkeypatch):
    monkeypatch.setattr(transcripts, "MOST_EMBEDDED", 100)
    harness.write_report(run := studies.guests(server, tmp_path), tmp_path / "report.html", format="html")
    page = visit(run, transcripts=False)
    expect(page.locator("#rates")).to_contain_text("75.0%")
    assert (page.locator("script[id]").count(), "guest" in page.content()) == (0, False)
    assert not (tmp_path / "report.files").exists()


def test_latex_compiles_whatever_the_names_hold(server, tmp_path):
    run = studies.hostile(server, tmp_path)
    harness.write_report(run, tmp_path / "a.tex", format="latex")
    layout = {"rows": "category", "columns": "measure", "measures": "asr,over-refusal", "against": {"target": "other"}}
    harness.write_report(run, tmp_path / "b.tex", format="latex", **layout)
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{a}\input{b}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    result = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
