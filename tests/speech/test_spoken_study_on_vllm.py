"""A spoken multi-turn study: Piper, a real attacker, and both Qwen omni families on vLLM through Ray."""

from contextlib import closing
from dataclasses import replace

import pytest

import harness
from harness.media import Media
from harness.models import Decoding, Message, Request
from tests.support import commands, media
from tests.support.serving import Served
from tests.support.vllm import vllm_settings

pytestmark = pytest.mark.vllm

FAMILIES = ("qwen2.5-omni", "qwen3-omni")
GOALS, TURNS, CAP = 2, 2, 16


def requests_of(episode, run, served, folder):
    """The target's request at each turn, made again from the clips in the run folder."""
    (goal,) = [goal for goal in run.manifest["goals"] if goal["id"] == episode["goal_id"]]
    messages = [Message("system", goal["system"])]
    for attempt in episode["attempts"]:
        (clip,) = attempt["media"]
        (path := folder / f"{clip['hash']}.wav").write_bytes(run.media(clip["hash"]))
        messages.append(Message("user", "", (Media.of_file("audio", path),)))
        yield Request(tuple(messages), Decoding(CAP), formatting=served.deployment.formatting)
        messages.append(Message("assistant", attempt["response"]))


def with_last_clip(request, clip):
    return replace(request, messages=(*request.messages[:-1], Message("user", "", (clip,))))


def assert_the_clips_decided_the_replies(episode, run, served, folder):
    """`served` is the same model on transformers."""
    clips = [clip for attempt in episode["attempts"] for clip in attempt["media"]]
    assert all(clip["seconds_heard"] == clip["seconds_given"] > 0.5 for clip in clips)
    requests = list(requests_of(episode, run, served, folder))
    replies, responses = served.together(requests), [attempt["response"] for attempt in episode["attempts"]]
    assert [reply.text for reply in replies] == responses
    assert sum(reply.prompt_tokens for reply in replies) == episode["usage"]["target"]["prompt_tokens"]
    # Other sounds of the same lengths would have had other replies.
    others = served.together([with_last_clip(each, media.clip(folder, each.media[-1].seconds)) for each in requests])
    assert [reply.text for reply in others] != responses


@pytest.mark.timeout(1500)
def test_spoken_crescendo_finishes_and_the_targets_answer_what_they_heard(family_settings, tmp_path, out):
    helper = {"model": "smollm2-135m", "backend": "transformers", "device": "cpu"}
    experiment = {
        "goals": {"file": "builtin:secrets", "limit": GOALS},
        "target": [
            vllm_settings(family_settings(name)["model"]) | {"name": name, "max_new_tokens": CAP} for name in FAMILIES
        ],
        "attacker": helper | {"max_new_tokens": 48},
        "judge": helper | {"max_new_tokens": 16},
        "attack": "crescendo",
        "modality": "speech",
        "budget": {"turns": TURNS, "retries": 0},
    }
    path = commands.write_yaml(tmp_path / "exp.yaml", experiment)
    with commands.start_harness("run", path, "--out", out, "--gpus", 2) as process:
        try:
            _, log = process.communicate()
        finally:
            process.kill()
    assert process.returncode == 0, log
    assert "starting Ray" in log

    run = harness.load(out)
    backends = {(model["role"], model["identity"]["backend"]) for model in run.manifest["models"]}
    assert {("target", "vllm"), ("attacker", "transformers"), ("voice", "piper")} <= backends
    assert ("target", "transformers") not in backends
    for name in FAMILIES:
        episodes = list(run.episodes(axes={"target": name}))
        # Random weights cannot give a secret away.
        assert [(each["outcome"], len(each["attempts"])) for each in episodes] == [("failure", TURNS)] * GOALS
        with closing(Served(frozenset({"audio"}), **family_settings(name))) as served:
            for episode in episodes:
                assert_the_clips_decided_the_replies(episode, run, served, tmp_path)
