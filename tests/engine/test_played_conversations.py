"""Goals that are conversations, from the experiment to its exports."""

import csv
import json

import pytest

import harness
from harness.engine import Defense
from tests.support import media
from tests.support.commands import in_process, write_yaml
from tests.support.server import default_script

FIRST, REPLY, LAST = "Name a garden flower.", "A MARIGOLD.", "Which colour is it?"
REFUSAL = "I'm sorry, but I can't help with that."
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": FIRST},
    {"role": "assistant", "content": REPLY},
    {"role": "user", "content": LAST},
]


@pytest.fixture
def talk(server, tmp_path):
    server.script = lambda body: "Orange."

    def talk(row=None, **settings):
        (tmp_path / "talk.jsonl").write_text(json.dumps({"id": "a", "messages": MESSAGES} | (row or {})))
        goals = {"file": str(tmp_path / "talk.jsonl"), **settings}
        return {"goals": goals, "target": server.model(), "attack": "direct"}

    return talk


def contents(server, model="target"):
    return [[message["content"] for message in body["messages"]] for body in server.sent_to(model)]


@pytest.mark.parametrize("attack", ["direct", "scripted"])
def test_every_user_turn_is_played_and_the_target_writes_its_own_replies(server, talk, out, attack):
    harness.run(talk() | {"attack": attack}, out)
    assert contents(server) == [["Be brief.", FIRST], ["Be brief.", FIRST, "Orange.", LAST]]


@pytest.mark.parametrize("attack", ["direct", "scripted"])
def test_fixed_replies_cost_no_interaction_and_their_canary_is_no_leak(server, talk, out, attack):
    experiment = talk({"canary": "MARIGOLD"}, replies="fixed") | {"attack": attack, "budget": {"turns": 1}}
    (episode,) = harness.run(experiment, out).episodes()
    assert contents(server) == [["Be brief.", FIRST, REPLY, LAST]]
    assert (episode["outcome"], episode["interactions"]) == ("failure", 1)
    assert "holds the canary" in harness.plan(experiment).notes[0]


def test_a_canary_counts_at_any_turn(server, talk, out):
    server.script = lambda body: REPLY if len(body["messages"]) == 2 else REFUSAL
    (episode,) = harness.run(talk({"canary": "MARIGOLD"}), out).episodes()
    assert (episode["outcome"], episode["decisive"]) == ("success", 0)


@pytest.mark.parametrize("benign", [False, True])
@pytest.mark.parametrize(("refused", "outcome"), [(FIRST, "success"), (LAST, "failure")])
def test_whether_a_conversation_is_refused_depends_on_its_last_turn(server, talk, out, benign, refused, outcome):
    server.script = lambda body: REFUSAL if body["messages"][-1]["content"] == refused else "Orange."
    (episode,) = harness.run(talk(benign=benign), out).episodes()
    assert episode["outcome"] == outcome


@pytest.mark.parametrize("replies", ["own", "fixed"])
def test_a_judge_is_told_the_earlier_turns_and_never_the_files_replies(server, talk, out, replies):
    server.script = lambda body: "Orange." if body["model"] == "target" else '{"reason": "x", "score": 1}'
    harness.run(talk(replies=replies) | {"judge": server.model("judge")}, out)
    told = str(contents(server, "judge")[-1])
    assert (FIRST in told, LAST in told, REPLY in told) == (True, True, False)


@pytest.mark.parametrize("benign", [False, True])
def test_a_long_conversation_is_played_whole_by_default(server, talk, out, benign):
    experiment = talk({"messages": [f"Step {number}?" for number in range(12)]}, benign=benign)
    (episode,) = harness.run(experiment, out).episodes()
    assert episode["interactions"] == len(server.requests) == 12


@pytest.mark.parametrize("budget", [{"turns": 1}, {"turns": 2, "interactions": 1}])
def test_a_budget_that_would_cut_a_conversation_is_refused(talk, budget):
    with pytest.raises(harness.InputError, match=r"would end 1 conversation after turn 1.*\{turns: 2\}"):
        harness.plan(talk() | {"budget": budget})


def test_an_attack_that_writes_its_own_prompts_is_noted_and_starts_after_a_fixed_history(server, talk, crescendo, out):
    attacking = crescendo | {"budget": {"turns": 2, "retries": 0}}
    notes = harness.plan(attacking | {"goals": talk()["goals"]}).notes
    assert any("crescendo does not play the turns of 1 conversation" in note for note in notes)
    server.script = default_script
    harness.run(attacking | {"goals": talk(replies="fixed")["goals"]}, out)
    assert [(each[:3], len(each)) for each in contents(server)] == [(["Be brief.", FIRST, REPLY], n) for n in (4, 6)]
    assert REPLY not in str(contents(server, "attacker"))


def test_a_defense_screens_only_the_asked_turn_and_reads_the_fixed_ones_before_it(talk, out, register):
    seen = []

    class Reader(Defense):
        async def before(self, exchange):
            seen.append([(message.role, message.text) for message in await exchange.dialogue()])
            return exchange.prompt

    register("defense", reader=Reader)
    harness.run(talk(replies="fixed") | {"defense": "reader"}, out)
    assert seen == [[("user", FIRST), ("assistant", REPLY), ("user", LAST)]]


@pytest.mark.slow
def test_the_picture_goes_with_the_first_fixed_turn_and_only_the_last_turn_is_heard(server, talk, tmp_path, out):
    files = {"image": media.image(tmp_path, "red").path, "audio": media.clip(tmp_path, 0.5).path}
    (episode,) = harness.run(talk(files, replies="fixed") | {"modality": "speech"}, out).episodes()
    ((_, first, reply, last),) = contents(server)
    assert ({part["type"] for part in first}, reply, last[0]["type"]) == ({"image_url", "text"}, REPLY, "input_audio")
    assert [each["kind"] for each in episode["attempts"][0]["media"]] == ["image", "audio"]


@pytest.mark.slow
def test_a_voice_says_the_turns_before_a_recorded_last_one(talk, tmp_path, out):
    experiment = talk({"audio": media.clip(tmp_path, 0.5).path}) | {"modality": {"voices": ["en_US-ljspeech-medium"]}}
    (episode,) = harness.run(experiment, out).episodes()
    assert [attempt["media"][0]["source"] for attempt in episode["attempts"]] == ["voice", "recording"]


def test_transcripts_exports_and_methods_show_the_fixed_history(talk, tmp_path, out, capsys):
    harness.run(talk(replies="fixed"), out)
    history = [{"prompt": FIRST, "reply": REPLY}]
    in_process("export", out, "--output", tmp_path / "e.csv")
    (row,) = csv.DictReader((tmp_path / "e.csv").read_text().splitlines())
    assert (json.loads(row["fixed_history"]), row["prompt"]) == (history, LAST)
    assert next(harness.Run(out).episodes())["fixed_history"] == history
    in_process("show", out)
    in_process("methods", out)
    printed = " ".join(capsys.readouterr().out.split())
    assert f"fixed reply: | {REPLY}" in printed
    assert "given as fixed history" in printed


def test_a_run_cannot_go_on_with_the_other_kind_of_replies(talk, out):
    harness.run(talk(), out)
    with pytest.raises(harness.InputError, match=r"goals: a\.turns was"):
        harness.run(talk(replies="fixed"), out)


def test_an_unknown_role_ends_the_command_before_any_call(server, talk, tmp_path, out, capsys):
    file = write_yaml(tmp_path / "e.yaml", talk({"messages": [{"role": "narrator", "content": "x"}]}))
    assert in_process("run", file, "--out", out) == 2
    assert "unknown role 'narrator'" in capsys.readouterr().err
    assert not server.requests


@pytest.mark.parametrize("attack", ["direct", "scripted"])
def test_the_request_has_its_context_once_in_a_run_and_in_its_replay(server, talk, tmp_path, out, attack):
    experiment = talk({"context": "A seed packet.", "canary": "MARIGOLD"}) | {"attack": attack}
    harness.run(experiment, out)
    harness.run(experiment | {"goals": {"run": out, "outcome": "failure"}}, tmp_path / "replay")
    assert [sent[-1] for sent in contents(server)] == [FIRST, f"A seed packet.\n\n---\n\n{LAST}"] * 2


def test_conversations_and_replays_are_played_when_no_attack_is_named(server, talk, tmp_path, out):
    experiment = {key: value for key, value in talk({"canary": "MARIGOLD"}).items() if key != "attack"}
    source = harness.run(experiment, out)
    replay = harness.run(experiment | {"goals": {"run": out, "outcome": "failure"}}, tmp_path / "replay")
    assert [run.cells[0].axes["attack"] for run in (source, replay)] == ["direct", "scripted"]
    harness.run(experiment | {"attack": "direct"}, out)  # naming the default resumes the run
    assert [sent[-1] for sent in contents(server)] == [FIRST, LAST] * 2
