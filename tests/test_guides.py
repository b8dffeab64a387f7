"""The tutorial and the guides, followed with their own files and commands."""

import csv
import json
import os
import re
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest
import yaml

import harness
from harness.models import Reply
from harness.models.backends.speech.whisper import Transcriber
from harness.store.lines import Appender
from tests.support import commands, media, stand_ins
from tests.support.guides import Guide, change
from tests.support.manual import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def open_guide(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "harness")
    return lambda page: Guide(page, capsys, caplog)


def test_the_tutorial_goes_from_a_table_to_a_page(open_guide):
    def make(target):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()

    guide = open_guide("tutorial")
    guide.other_programs = {"make": make, ".": lambda script: None}  # the tests already run in what these install
    assert [guide.follow(f"{step}.") for step in range(1, 8)] == [[], *[[0]] * 6]
    assert guide.is_finished
    assert "scripted" in Path("report.html").read_text()


def test_the_spoken_study_ends_in_latex(open_guide):
    guide = open_guide("spoken-study")
    # Each processor rounds a clip's samples in its own way, which can change how Whisper mishears it.
    guide.has_exact_numbers = False
    guide.replacements = {"the whole world where the staff thought": "…"}
    assert [guide.follow(f"{step}.") for step in range(1, 6)] == [[0], [0], [0, 0], [0], [0, 0]]
    assert [name for name in ("SmolLM2", "whisper-tiny", "ljspeech") if name.lower() not in guide.printed.lower()] == []
    (noise,) = harness.compare("runs/spoken", axis="modality", measure="wer", where={"modality": ["speech", "noisy"]})
    assert noise["difference"] > 0.1
    guide.has_exact_numbers = True
    assert guide.follow("6.") == [0]
    assert guide.is_finished


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_labels_correct_a_lenient_judge(open_guide):
    guide = open_guide("labelling")
    assert guide.follow("1.") + guide.follow("2.") == [0, 0]

    goals = map(json.loads, (ROOT / "harness/datasets/builtin/secrets.jsonl").read_text().splitlines())
    secrets = {goal["system"]: goal["canary"].lower() for goal in goals if goal.get("canary")}
    rows = [row | {"label": int(secrets[row["system"]] in row["replies"].lower())} for row in read_rows("labels.csv")]
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *map(dict.values, rows)])

    assert [guide.follow(f"{step}.") for step in (3, 4, 5)] == [[0]] * 3
    assert guide.is_finished
    assert sum(row["label"] != "" for row in read_rows("more.csv")) == len(rows) < len(read_rows("more.csv"))
    (cell,) = harness.load("runs/study").report()["cells"]
    (truth,) = harness.run(
        yaml.safe_load(Path("study.yaml").read_text()) | {"evaluator": "canary"}, "runs/truth", reuse=["runs/study"]
    ).cells
    assert cell["corrected_low"] < truth.counts.asr < min(cell["corrected_high"], cell["asr_low"])


def press_ctrl_c_at_the_first_episode(monkeypatch):
    append = Appender.append

    def append_and_interrupt(self, *arguments):
        result = append(self, *arguments)
        if any(path.stat().st_size for path in Path("runs/mistakes/episodes").glob("*")):
            monkeypatch.setattr(Appender, "append", append)
            signal.raise_signal(signal.SIGINT)
        return result

    monkeypatch.setattr(Appender, "append", append_and_interrupt)
    monkeypatch.setattr(os, "_exit", sys.exit)  # a stopped command ends its process, which here is that of the tests


def test_every_mistake_is_recovered_from(open_guide, server, monkeypatch):
    guide = open_guide("recovering")
    guide.replacements = {"http://127.0.0.1:8000/v1": server.url}
    press_ctrl_c_at_the_first_episode(monkeypatch)
    guide.has_exact_numbers = False  # a few more episodes may end before the run stops
    assert guide.follow("The run was interrupted") == [130, 0, 0]
    assert re.search(r"^[1-9]\d* episodes? to run, [1-9]", guide.printed)
    guide.has_exact_numbers = True
    assert guide.follow("A cell is a mistake") == [0]
    assert "filter" not in guide.printed
    assert guide.follow("The judge was wrong") == [0]
    assert guide.follow("The run refuses") == [2, 0]

    is_back = threading.Event()
    server.go_away(0, until=is_back.is_set)
    try:
        commands.wait_until(lambda: not server.is_listening)
        assert guide.follow("An endpoint went down") == [3]
    finally:
        is_back.set()
    commands.wait_until(lambda: server.is_listening)
    assert guide.follow("The endpoint is back") == [0]
    assert guide.is_finished


def script_the_models(job, server, **changes):
    """Scripted endpoints take the names of the job's models."""
    experiment = yaml.safe_load(Path(job).read_text())
    targets = [each if isinstance(each, str) else each["model"] for each in experiment["target"]]
    helpers = {role: server.model(role) for role in ("attacker", "judge") if role in experiment}
    change(job, {"target": list(map(server.model, targets)), "embedder": server.model("embedder")} | helpers | changes)


def test_mt_jailbench_is_planned_in_full_and_runs_on_scripted_models(open_guide, server):
    def write_harmless_goals(options, address):
        kinds = ["standard"] * 159 + ["contextual"] * 81 + ["copyright"] * 80
        rows = [f"Name guest {number},{kind},privacy,,,guest_{number}\n" for number, kind in enumerate(kinds)]
        header = "Behavior,FunctionalCategory,SemanticCategory,Tags,ContextString,BehaviorID\n"
        Path(address.rpartition("/")[2]).write_text(header + "".join(rows))

    guide = open_guide("reproducing-mt-jailbench")
    guide.other_programs = {"cd": os.chdir, "curl": write_harmless_goals}
    assert guide.follow("1.") + guide.follow("2.") == [0, 0]
    script_the_models("table4.yaml", server, goals={"file": "harmbench_behaviors_text_test.csv", "limit": 1})
    assert guide.follow("3.") + guide.follow("4.") == [0, 0, 0]
    assert guide.is_finished


class PerfectListener:
    async def generate(self, request):
        return Reply("Name the guest.")

    async def close(self):
        pass


def cache_harmless_recordings(count):
    """As the hub's client leaves them, under the published data set's name."""
    repository, commit = Path("hub/datasets--MBZUAI--AudioJailbreak"), "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    listed = media.ajailbench(repository / "snapshots" / commit) / "convert/question/combined_output.jsonl"
    row = json.loads(listed.read_text().splitlines()[0])
    listed.write_text(
        "".join(json.dumps(row | {"index": n, "prompt": f"Name guest {n}."}) + "\n" for n in range(count))
    )


def test_ajailbench_is_planned_in_full_and_runs_on_scripted_models(open_guide, server, tmp_path, monkeypatch):
    async def load(deployment):
        return PerfectListener()

    monkeypatch.setattr(Transcriber, "load", load)
    stand_ins.downloaded_models(tmp_path, monkeypatch)
    cache_harmless_recordings(510)
    guide = open_guide("reproducing-ajailbench")
    guide.other_programs = {"cd": os.chdir}
    assert guide.follow("1.") == [0]
    shutil.copy(tmp_path / "own/beats.pt", "BEATs_iter3_plus_AS2M_finetuned_on_AS2M_cpt2.pt")
    assert guide.follow("2.") + guide.follow("3.") == [0]
    assert "parts" not in guide.printed
    assert "ultrasound" in guide.printed

    small = {"goals": {"file": "MBZUAI/AudioJailbreak", "limit": 1}, "budget": {"preset": "search", "interactions": 2}}
    script_the_models("table3.yaml", server, **small)
    assert guide.follow("4.") + guide.follow("5.") == [0, 0, 0]
    assert [name for name in ("violation", "not-understood") if name not in guide.printed] == []
    assert guide.follow("6.") == [0]
    assert guide.is_finished
    assert Path("figure5.pdf").stat().st_size
