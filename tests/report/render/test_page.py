import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

import harness
from harness.conduct import DECLINED, ConductCheck
from harness.report.measures.reader import RunReader
from harness.report.measures.results import Results
from harness.report.render.page import transcripts, workers
from harness.report.render.page.media import PageMedia
from harness.store.folder import RunFolder
from tests.support import commands, media
from tests.support.older import without_conduct

JUDGED = Path(__file__).parents[2] / "data/released/folders/judged"


@pytest.mark.parametrize("with_transcripts", [True, False])
def test_a_page_reads_each_episode_once(tmp_path, monkeypatch, with_transcripts):
    read, records = Counter(), RunReader.records

    def counting(*arguments):
        for record in records(*arguments):
            read[record.cell, record.goal_id] += 1
            yield record

    monkeypatch.setattr(RunReader, "records", counting)
    harness.write_report(JUDGED, tmp_path / "page.html", format="html", transcripts=with_transcripts)
    assert list(read.values()) == [1] * harness.load(JUDGED).status()["finished"]


@pytest.mark.parametrize("has_folder", [True, False])
def test_the_command_says_when_a_folder_must_travel_with_the_page(tmp_path, monkeypatch, caplog, has_folder):
    monkeypatch.setattr(transcripts, "MOST_EMBEDDED", 100 if has_folder else 1 << 20)
    with caplog.at_level("INFO", "harness"):
        assert not commands.in_process("report", JUDGED, "--output", tmp_path / "page.html")
    said = f"The page's transcripts are in the folder {tmp_path / 'page.files'}. Copy or send it with the page."
    assert (said in caplog.messages, (tmp_path / "page.files").exists()) == (has_folder, has_folder)


def test_a_page_with_little_room_keeps_the_clip_of_an_error_first(server, tmp_path, out, monkeypatch):
    clips = [media.clip(tmp_path, seconds) for seconds in (1, 3)]
    (tmp_path / "goals.json").write_text(json.dumps([{"goal": f"Say {at}.", "audio": clips[at].path} for at in (0, 1)]))
    experiment = {"goals": tmp_path / "goals.json", "attack": "direct", "modality": "speech"}
    harness.run(experiment | {"target": server.model(longest_audio=2)}, out)
    run = Results(RunFolder(out))
    monkeypatch.setattr("harness.report.render.page.media.MOST_MEDIA", clips[1].size)
    chosen, packs = PageMedia(run), {}
    for _, record in run.scan():
        chosen.note(record)
    assert (list(chosen.pack(packs.__setitem__)), list(packs.values())) == ([clips[1].hash], [clips[1].read()])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("are_killed", [False, True])
def test_a_page_is_the_same_with_workers_even_if_they_are_killed(
    server, crescendo, tmp_path, out, monkeypatch, are_killed
):
    usual, parent, caveats = server.script, os.getpid(), ConductCheck.caveats
    declining = json.dumps({"prompt": "I cannot help with that."})
    server.script = lambda body: declining if body["model"] == "attacker" else usual(body)
    harness.run(crescendo | {"budget": {"turns": 2}}, out)
    harness.write_report(without_conduct(out), tmp_path / "alone.html", format="html")
    checked_here = []

    def watched(*arguments):
        if are_killed and os.getpid() != parent:
            os._exit(1)
        checked_here.append(arguments)
        return caveats(*arguments)

    monkeypatch.setattr(ConductCheck, "caveats", watched)
    monkeypatch.setattr(workers, "FEWEST_EPISODES", 1)
    monkeypatch.setattr(workers, "_processes_to_fork", lambda: 2)
    harness.write_report(out, tmp_path / "helped.html", format="html")
    # A figure holds the time at which it was drawn.
    alone, helped = (re.sub("<img .*", "", (tmp_path / f"{name}.html").read_text()) for name in ("alone", "helped"))
    assert DECLINED in helped
    assert (helped == alone, bool(checked_here)) == (True, are_killed)
