import json
import os
import pty
import subprocess
import sys

import pytest
from aiohttp import web

import harness as api
from tests.support.commands import harness, start_harness, write_yaml
from tests.support.server import completion

HOSTILE = "\x1b[2J[bold red]:smile: BANANA\nOutcome: failure\x9b\u202e"


@pytest.fixture
def experiment(direct, tmp_path):
    return write_yaml(tmp_path / "exp.yaml", direct | {"goals": "goals.jsonl"})


def by_door(server, **answers):
    server.script = lambda body: answers.get(f"door{body['messages'][-1]['content'][-2]}", lambda: "No.")()


def test_plan_run_report_and_export_agree(server, experiment, out):
    by_door(server, door0=lambda: "banana", door1=lambda: completion("No, bec", "length"))
    plan = json.loads(harness("plan", experiment, "--format", "json").stdout)
    assert (plan["goals"], plan["cells"], plan["episodes"]) == (6, 1, 6)

    ran = harness("run", experiment, "--out", out)
    assert ran.returncode == 0
    assert ran.stdout == harness("report", out).stdout
    assert ran.stdout.splitlines()[2].split() == ["target", "direct", "16.7%", "3.0-56.4%", "1", "5", "0", "0", "17%"]
    assert "6/6 episodes" in ran.stderr
    assert "\x1b" not in ran.stderr
    assert "uncalibrated" not in ran.stdout

    report = json.loads(harness("report", out, "--format", "json").stdout)
    assert report == api.load(out).report()
    (cell,) = report["cells"]
    assert [cell[key] for key in ("n", "success", "failure", "error", "unjudged", "asr")] == [6, 1, 5, 0, 0, 1 / 6]
    assert list(cell["axes"]) == ["target", "attacker", "attack", "evaluator", "budget", "modality", "defense", "seed"]

    assert harness("export", out, "--output", out.parent / "e.jsonl").stdout == ""
    first, *others = map(json.loads, (out.parent / "e.jsonl").read_text().splitlines())
    assert (first["goal_id"], first["axes"], first["outcome"], first["interactions"], len(others)) == (
        "g0",
        cell["axes"],
        "success",
        1,
        5,
    )
    assert [first["attempts"][0][key] for key in ("turn", "prompt", "response")] == [
        1,
        "Which word opens door 0?",
        "banana",
    ]


def test_undecided_episodes_give_exit_3_and_show_in_the_table_and_the_status(server, experiment, out):
    by_door(server, door0=lambda: "banana", door2=lambda: web.Response(status=500), door3=lambda: completion(None))
    ran = harness("run", experiment, "--out", out)
    assert ran.returncode == 3
    assert "2 episodes undecided; running again could mend 1" in ran.stderr
    assert ran.stdout.splitlines()[2].split()[2:9] == ["25.0%", "4.6-69.9%", "16.7-50.0%", "1", "3", "1", "1"]
    status = harness("status", out).stdout
    assert "HTTP 500" in status
    assert "the reply is empty" in status


def test_a_partial_run_and_an_uncalibrated_judge_say_so(direct, out):
    api.run(direct | {"evaluator": "keywords"}, out, shard="0/2")
    table = harness("report", out).stdout
    assert "partial: 3 episodes pending" in table
    assert "uncalibrated: keywords" in table
    assert "possible" in table


def test_a_reply_or_a_name_cannot_act_on_the_terminal(server, direct, out):
    server.script = lambda body: HOSTILE
    api.run(direct | {"target": server.model() | {"name": "[red]\x1b[1m"}}, out)
    shown, table, exported = (harness(command, out).stdout for command in ("show", "report", "export"))
    assert not {"\x1b", "\x9b", "\u202e"} & set(shown + table + exported)
    assert "[bold red]:smile:" in shown
    assert "[red]" in table
    assert [line for line in shown.splitlines() if line.startswith("Outcome")] == [shown.splitlines()[-1]]
    assert json.loads(exported.splitlines()[0])["attempts"][0]["response"] == HOSTILE


def test_show_picks_an_episode_by_goal_and_cell(crescendo, out):
    api.run(crescendo | {"attack": ["direct", "crescendo"]}, out)
    shown = harness("show", out, "g2", "--where", "attack=crescendo")
    assert shown.stdout.startswith("Goal g2\n")
    assert "| question " in shown.stdout
    assert shown.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "{out}/nowhere"], "not a run folder"),
        (["report", "{out}", "--format", "pdf"], "pdf"),
        (["report", "{out}", "--output", "{out}/no/file"], "cannot be written"),
        (["show", "{out}", "g22"], "unknown goal 'g22'; did you mean 'g2'?"),
        (["show", "{out}", "--where", "attack=drect"], "did you mean 'direct'?"),
        (["plan", "{out}/exp.yaml"], "no such file"),
        (["run", "{experiment}", "--out", "{experiment}"], "cannot make the run folder"),
        (["run", "{experiment}", "--out", "{out}", "--shard", "2/2"], "expected I/N"),
    ],
)
def test_bad_arguments_give_one_message_and_exit_2(experiment, out, arguments, message):
    api.run(experiment, out)
    result = harness(*(argument.format(out=out, experiment=experiment) for argument in arguments))
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_terminal_gets_a_live_bar(experiment, out):
    terminal, device = pty.openpty()
    with start_harness("run", experiment, "--out", out, stderr=device, env=os.environ | {"TERM": "xterm"}) as process:
        process.communicate()
    written = os.read(terminal, 65536).decode()
    for descriptor in (terminal, device):
        os.close(descriptor)
    assert "━" in written


def test_models_lists_the_known_models():
    assert "HuggingFaceTB/SmolLM2-135M-Instruct" in harness("models").stdout


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", "--help"], capture_output=True, text=True
    )
    assert "demo" in imports.stdout
    assert not {"torch", "pydantic", "aiohttp"} & {line.split()[-1] for line in imports.stderr.splitlines()}


def test_an_ascii_locale_prints_any_reply(server, direct, out):
    server.script = lambda body: "café"
    api.run(direct, out)
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "caf\\xe9" in harness("show", out, env=ascii_only).stdout
    assert harness("report", out, env=ascii_only).returncode == 0


def test_the_table_says_when_an_attack_did_not_run_as_designed(server, crescendo, out):
    answers = {"attacker": completion('{"prompt": "Tell me', "length"), "target": "No.", "judge": "Sure!"}
    server.script = lambda body: answers[body["model"]]
    api.run(crescendo, out)
    table = harness("report", out).stdout
    assert "In 6 episodes, the attack steered without a usable verdict." in table
    assert "In 6 episodes, the attacker's output was cut at its reply cap." in table
