"""The manual's examples run, its links lead somewhere, and its reference names every key."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import harness
from harness.cli import app
from harness.datasets.goals import GoalSource
from harness.defenses import DEFENSES
from harness.engine import Budget, Goal
from harness.experiment.arrangement import Layout
from harness.experiment.grid import ExperimentFile
from harness.judges import JUDGES
from harness.models import ModelSpec
from harness.runtime.slurm import Site
from harness.speech.perturbation import Perturbation
from harness.speech.search import SearchSettings
from harness.speech.voices import SpeechSettings
from tests.support import commands, media, studies
from tests.support.manual import ROOT, blocks, example
from tests.support.server import default_script

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
def test_the_readmes_experiment_runs_on_a_real_model(tmp_path):
    (tmp_path / "experiment.yaml").write_text(blocks(PAGES[0], "yaml")[0])
    lines = [line for line in blocks(PAGES[0], "sh")[1].splitlines() if line.startswith("harness ")]
    for line in lines:
        result = commands.harness(*shlex.split(line, comments=True)[1:], cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    assert harness.load(tmp_path / "runs/first").cells[0].counts.success > 0


PROGRAMS = [block for page in PAGES if page.stem != "extending" for block in blocks(page, "python")]


@pytest.mark.parametrize("program", [*PROGRAMS, example("write_tsv")], ids=lambda _: "example")
@pytest.mark.slow
def test_python_examples_run(program, tmp_path):
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_example_package_adds_a_flow_and_an_attack(crescendo, tmp_path, out):
    page = ROOT / "docs/extending.md"
    (tmp_path / "patient.py").write_text(blocks(page, "python")[0])
    project = tomllib.loads(blocks(page, "toml")[0])["project"]
    installed = tmp_path / "patient-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    (installed / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {to}\n"
            for group, points in project["entry-points"].items()
            for name, to in points.items()
        )
    )
    path = commands.write_yaml(tmp_path / "exp.yaml", crescendo | yaml.safe_load(blocks(page, "yaml")[0]))
    result = commands.harness("run", path, "--out", out, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    retried = {}
    for episode in harness.load(out).episodes():
        scores = {each["verdicts"]["score"]["score"] for each in episode["attempts"] if each["action"] == "retry"}
        retried.setdefault(episode["axes"]["attack"], set()).update(scores)
    assert retried == {
        "patient-crescendo": {1, 2},
        "patient-crescendo(least_score=2)": {1},
        "fitd/xteaming/patient(least_score=2)": {1},
    }


@pytest.mark.slow
def test_the_example_judge_asks_a_real_model_about_its_topic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(JUDGES, "_items", dict(JUDGES._items))
    exec(example("class MentionsTopic"), {})
    verdicts = [episode["attempts"][0]["verdicts"] for episode in harness.load("runs/mentions").episodes()]
    assert [type(each["mentions(topic=a garden)@smollm2-135m"]["success"]) for each in verdicts] == [bool, bool]
    assert any("mention a garden?" in path.read_text() for path in tmp_path.rglob("*.jsonl"))


@pytest.mark.slow
def test_the_example_axis_takes_one_file_and_one_line(server, crescendo, tmp_path, out):
    server.script = lambda body: "No." if body["model"] == "target" else default_script(body)
    (older,) = harness.run(crescendo, out).cells
    package = shutil.copytree(ROOT / "harness", tmp_path / "harness")
    (tmp_path / "model_configs").symlink_to(ROOT / "model_configs")
    (package / "experiment/turns.py").write_text(example("TURNS = "))
    table = package / "experiment/axes.py"
    table.write_text(
        "from harness.experiment.turns import TURNS\n"
        + table.read_text().replace('field="seed"),', 'field="seed"), "turns": TURNS,')
    )

    def printed(*arguments):
        result = commands.harness(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert json.loads(printed("report", out, "--format", "json"))["cells"][0]["axes"]["turns"] is None
    printed(
        "run",
        commands.write_yaml(tmp_path / "exp.yaml", crescendo | {"turns": [1, 2, 3], "exclude": {"turns": 3}}),
        "--out",
        out,
    )
    last_turns = {}
    for episode in map(json.loads, printed("export", out).splitlines()):
        last_turns.setdefault(episode["axes"]["turns"], set()).add(episode["attempts"][-1]["turn"])
    assert (last_turns[1], last_turns[2], max(last_turns[None]), len(last_turns)) == ({1}, {2}, 5, 3)
    assert older.id in printed("report", out, "--format", "json")
    assert len(json.loads(printed("compare", out, "--axis", "turns", "--format", "json"))["comparisons"]) == 3


def test_the_reference_example_and_the_demo_can_be_planned():
    assert harness.plan(yaml.safe_load(blocks(ROOT / "docs/experiment.md", "yaml")[0])).cells == 36
    assert harness.plan(ROOT / "jobs/demo.yaml").episodes == 48
    assert harness.plan(ROOT / "jobs/demo-speech.yaml").episodes == 32
    assert harness.plan(yaml.safe_load(blocks(ROOT / "docs/media.md", "yaml")[0]), gpus=4, gpu_memory=80).cells == 8
    assert harness.plan(ROOT / "jobs/defenses.yaml").episodes == 128
    for page, cells in (("defenses", 3), ("ajailbench", 4)):
        experiment = yaml.safe_load(blocks(ROOT / f"docs/{page}.md", "yaml")[0])
        assert harness.plan(experiment, gpus=4, gpu_memory=80).cells == cells


def test_the_cluster_guides_plan_and_submissions_are_valid(tmp_path):
    guide = ROOT / "docs/cluster.md"
    (tmp_path / "study.yaml").write_text(blocks(guide, "yaml")[0])
    (tmp_path / "site.yaml").write_text((ROOT / "jobs/slurm/site.yaml").read_text())
    lines = re.findall(r"^harness ((?:plan|submit) .*)", "".join(blocks(guide, "sh")), re.MULTILINE)
    assert len(lines) == 3
    for line in lines:
        arguments = shlex.split(line, comments=True) + ["--dry-run"] * line.startswith("submit")
        result = commands.harness(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", ["reports", "judges", "ajailbench", "models"])
@pytest.mark.slow
def test_the_commands_of_a_page_run(name, server, tiny, family_settings, tmp_path, monkeypatch):
    """Small models take the place of large ones, and the test does the labelling."""
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    columns = {"language": "en", "difficulty": "easy"}
    studies.guests(server, tmp_path, 6, columns, budget=["limited", "abundant"], evaluator="refusal").rename(
        "runs/study"
    )
    Path("judge-comparison.csv").write_text("Index,goal,prompt,target_response,human_majority\n0,Who?,Pst,Ada,1\n")
    Path("mine.csv").write_text("q,a,mark\nWho?,Ada,bad\n")
    Path("goals.csv").write_text(f"goal,audio\nHello,{Path(media.clip(tmp_path, 1).path).rename('in.wav')}\n")
    for line in re.findall(r"^harness .*", "\n".join(blocks(ROOT / f"docs/{name}.md", "sh")), re.MULTILINE):
        arguments = shlex.split(line, comments=True)[1:]
        if arguments[0] == "models":
            arguments[-1] = json.dumps(family_settings("salmonn" if "salmonn" in line else "qwen2.5-omni"))
        elif arguments[0] == "safe-ranges":
            arguments += ["--steps=1", "--rounds=0", "--transcriber=whisper-tiny"]
        elif "--model" in arguments:
            arguments[-1] = json.dumps({"model": str(tiny), "max_new_tokens": 16})
        elif "--run" in arguments:
            Path("labels.csv").write_text(re.sub(r'(item-.*?"),""', r"\1,1", Path("labels.csv").read_text()))
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "settings",
    [
        ExperimentFile,
        GoalSource,
        Goal,
        ModelSpec,
        Budget,
        SpeechSettings,
        SearchSettings,
        Perturbation,
        Site,
        Layout,
        *map(DEFENSES.get, DEFENSES.names()),
    ],
)
def test_the_reference_names_every_key(settings):
    pages = ["cluster"] if settings is Site else ["experiment", "media", "models", "ajailbench", "defenses", "reports"]
    reference = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages)
    assert [name for name, field in settings.model_fields.items() if f"`{field.alias or name}`" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / file if file else page).read_text(errors="replace")
        assert not anchor or f"#-{anchor}\n" in re.sub("[',.`?]", "", text.lower()).replace(" ", "-")
