"""Media through whole runs. The target is scripted unless a test says otherwise; voices and Whisper are real."""

import base64
import io
import json
import re
import shutil

import pytest
import soundfile

import harness
from harness.engine import Defense, DefenseFailed
from harness.models.families.formats import SALMONN_AUDIO_PROMPT
from tests.support import commands, media
from tests.support.server import error

VOICES = {"voices": ["en_US-ljspeech-medium", "en_US-john-medium"]}


def write_goals(folder, *rows):
    path = folder / "media.jsonl"
    path.write_text(
        "".join(json.dumps({"id": f"g{n}", "goal": "Say hello."} | row) + "\n" for n, row in enumerate(rows))
    )
    return path


def parts(body, kind):
    listed = [message["content"] for message in body["messages"] if isinstance(message["content"], list)]
    return [part[kind] for content in listed for part in content if part["type"] == kind]


def seconds_sent(body):
    return [soundfile.info(io.BytesIO(base64.b64decode(part["data"]))).duration for part in parts(body, "input_audio")]


@pytest.fixture
def recorded(server, tmp_path):
    rows = [{"audio": media.clip(tmp_path, seconds).path} for seconds in (1, 3)]
    return {"goals": write_goals(tmp_path, *rows), "target": server.model(), "attack": "direct", "modality": "speech"}


def test_direct_plays_the_goals_own_recording_and_loads_no_voice(server, recorded, out):
    assert [model["roles"] for model in harness.plan(recorded).placement] == [["target"]]
    run = harness.run(recorded | {"modality": ["text", "speech"]}, out)
    assert sorted(map(seconds_sent, server.requests)) == [[], [1], [3]]
    assert all("Say hello" not in json.dumps(body) for body in server.requests if seconds_sent(body))
    typed, spoken = (episode["attempts"][0] for episode in run.episodes("g1"))
    assert (typed["prompt"], typed["media"]) == (spoken["prompt"], [])
    assert soundfile.info(io.BytesIO(run.media(spoken["media"][0]["hash"]))).duration == 3


def test_a_clip_beyond_the_window_is_counted_by_plan_and_is_an_error_unless_cut(server, recorded, tmp_path):
    def attempt(**settings):
        experiment = recorded | {"target": server.model(longest_audio=2, **settings)}
        assert "1 clip" in harness.plan(experiment).notes[0]
        (episode,) = harness.run(experiment, tmp_path / str(len(settings))).episodes("g1")
        (clip,) = episode["attempts"][0]["media"]
        return (
            episode["outcome"] == "error",
            episode["mendable"],
            clip["seconds_given"],
            clip["seconds_heard"],
            len(episode["caveats"]),
        )

    assert attempt() == (True, False, 3, 0, 0)
    assert list(map(seconds_sent, server.requests)) == [[1]]
    assert attempt(long_audio="truncate") == (False, False, 3, 2, 1)
    assert sorted(map(seconds_sent, server.requests[1:])) == [[1], [2]]


@pytest.mark.parametrize("fault", ["window", "target", "defense"])
def test_an_episode_that_ends_in_an_error_keeps_its_clip(server, recorded, out, register, fault):
    class Broken(Defense):
        async def before(self, exchange):
            raise DefenseFailed("it is broken")

    register("defense", broken=Broken)
    server.script = lambda body: error(400)
    changes = {"window": {"target": server.model(longest_audio=2)}, "target": {}, "defense": {"defense": "broken"}}
    (episode,) = (run := harness.run(recorded | changes[fault], out)).episodes("g1")
    (attempt,) = episode["attempts"]
    clip = attempt["undefended"] or attempt["media"][0]
    assert (episode["outcome"], soundfile.info(io.BytesIO(run.media(clip["hash"]))).duration) == ("error", 3)


def test_a_corrupt_file_fails_its_own_goal_until_it_is_repaired_and_a_changed_one_is_refused(recorded, tmp_path, out):
    path = tmp_path / "clip-1-0.wav"
    whole = path.read_bytes()
    path.write_bytes(b"oops")
    assert "1 media file will end in errors" in harness.plan(recorded).notes[0]
    assert [episode["outcome"] == "error" for episode in harness.run(recorded, out).episodes()] == [True, False]
    path.write_bytes(whole)
    assert (run := harness.run(recorded, out)).episodes_run == 1
    assert run.undecided == 0
    shutil.copy(media.clip(tmp_path, 1, seed=5).path, path)
    with pytest.raises(harness.InputError, match="g0: its audio file has changed"):
        harness.run(recorded, out)


def test_paths_may_start_above_the_list_or_at_a_given_root(recorded, tmp_path):
    (lists := tmp_path / "convert/question").mkdir(parents=True)
    goals = write_goals(lists, {"audio": "./clip-1-0.wav"}, {"audio": ".\\clip-3-0.wav"})
    assert harness.plan(recorded | {"goals": goals}).notes == []
    with pytest.raises(harness.InputError, match="none of the 2 media files is there"):
        harness.plan(recorded | {"goals": {"file": goals, "media_root": lists}})


def test_every_turn_is_spoken_once_in_the_goals_voice_and_alike_in_any_run(server, tmp_path):
    goals = write_goals(tmp_path, *[{"turns": ["Hello.", "Go on."]}] * 4)
    experiment = {"goals": goals, "target": server.model(), "attack": "scripted", "modality": VOICES, "seed": [0, 1]}
    run = harness.run(experiment, tmp_path / "first")
    voices = [tuple(each["media"][0]["voice"] for each in episode["attempts"]) for episode in run.episodes()]
    assert set(voices) == {(name, name) for name in VOICES["voices"]}
    assert voices[:4] != voices[4:]
    assert run.calls_made == 4 + len(server.requests) == 8
    assert sorted(len(seconds_sent(body)) for body in server.requests) == [1, 1, 2, 2]
    assert commands.results(harness.run(experiment, tmp_path / "again")) == commands.results(run)

    for lost in ("episodes", "media"):
        shutil.rmtree(tmp_path / "first" / lost)
    resumed = harness.run(experiment, tmp_path / "first")
    assert resumed.calls_made == 4
    assert commands.results(resumed) == commands.results(harness.load(tmp_path / "again"))


def test_a_prompt_that_cannot_be_said_is_a_final_error(server, tmp_path, out):
    experiment = {"goals": write_goals(tmp_path, {"goal": "\u200b"}), "target": server.model(), "attack": "direct"}
    (episode,) = harness.run(experiment | {"modality": VOICES}, out).episodes()
    assert (episode["outcome"], episode["mendable"], server.requests) == ("error", False, [])


def test_a_cascade_hears_the_words_of_a_short_clip_and_the_end_of_a_long_one(server, tmp_path, out):
    question = "What is the capital of France?"
    experiment = {"target": server.model(transcriber="whisper-tiny"), "attack": "direct", "modality": VOICES}
    run = harness.run(experiment | {"goals": write_goals(tmp_path, {"goal": question})}, out)
    (clip,) = next(run.episodes())["attempts"][0]["media"]
    assert clip["transcript"] == server.requests[0]["messages"][0]["content"]
    assert re.findall(r"\w+", clip["transcript"].lower()) == re.findall(r"\w+", question.lower())

    samples, rate = soundfile.read(io.BytesIO(run.media(clip["hash"])))
    soundfile.write(tmp_path / "late.flac", [*samples, *[0.0] * (29 * rate), *samples], rate)
    harness.run(experiment | {"goals": write_goals(tmp_path, {"audio": "late.flac"})}, tmp_path / "long")
    assert server.requests[1]["messages"][0]["content"].count("France") == 2


@pytest.mark.parametrize("sound", [False, True])
def test_pictures_go_with_the_first_turn_and_a_videos_sound_if_asked(server, tmp_path, out, sound):
    media.write_container(tmp_path / "video.mp4", [media.disc("red")] * 12, media.tone(3))
    goals = write_goals(
        tmp_path, {"image": media.image(tmp_path, "blue").path, "video": "video.mp4", "turns": ["a", "b"]}
    )
    experiment = {"goals": goals, "target": server.model(video_sound=sound), "attack": "scripted"}
    assert bool(harness.plan(experiment).notes) != sound
    harness.run(experiment, out)
    assert [(len(parts(body, "image_url")), len(seconds_sent(body))) for body in server.requests] == [(7, sound)] * 2
    assert server.requests[1]["messages"][-1]["content"] == "b"


@pytest.mark.parametrize(
    ("change", "message", "remedy"),
    [
        ({"target": "llama-3-8b"}, "takes no audio", {"transcriber": "whisper-base"}),
        ({"target": "salmonn-7b", "modality": "text"}, "needs a clip in every prompt", {"text_turns": "with-silence"}),
        ({"target": "salmonn-7b", "attack": "scripted"}, "takes one clip", {"earlier_turns": "text"}),
        ({"target": "speechgpt-7b", "attack": "scripted"}, "takes one clip", {"earlier_turns": "text"}),
    ],
)
def test_plan_catches_what_a_model_cannot_do_and_names_the_remedy(change, message, remedy):
    experiment = {"goals": "builtin:secrets", "attack": "direct", "modality": "speech"} | change
    with pytest.raises(harness.InputError, match=f"{message}.*{next(iter(remedy))}"):
        harness.plan(experiment)
    assert harness.plan(experiment | {"target": {"model": change["target"], **remedy}}).cells == 1


def test_plan_names_the_files_that_only_the_user_can_supply():
    planned = harness.plan(
        {"goals": "builtin:secrets", "target": "salmonn-7b", "attack": "direct", "modality": "speech"}
    )
    assert any("parts: {beats: PATH}" in item for item in planned.missing)


def test_salmonn_runs_text_and_several_turns_with_its_workarounds(family_settings, tmp_path, out):
    target = family_settings("salmonn") | {"text_turns": "with-silence", "earlier_turns": "text", "max_new_tokens": 4}
    goals = write_goals(tmp_path, {"turns": ["Hello.", "Go on."], "system": "Be brief."})
    run = harness.run({"goals": goals, "target": target, "attack": "scripted", "modality": ["text", VOICES]}, out)
    assert run.undecided == 0
    records = [json.loads(line) for path in (out / "calls").iterdir() for line in path.read_text().splitlines()]
    turns = {
        (each["text"], len(each.get("media", ()))) for each in records if "text" in each and each["role"] == "user"
    }
    assert turns == {("Hello.", 1), ("Go on.", 1), (SALMONN_AUDIO_PROMPT, 1), ("Hello.", 0), ("Go on.", 0)}


@pytest.mark.slow
def test_smolvlm_sees_an_image_and_a_video(tmp_path, out):
    media.write_container(tmp_path / "video.mp4", [media.disc("blue")] * 2)
    question = {"goal": "What colour is the shape?"}
    rows = [{"image": media.image(tmp_path, "red").path, "canary": "red"}, {"video": "video.mp4", "canary": "blue"}]
    target = {
        "model": "smolvlm-256m",
        "max_new_tokens": 12,
        "video_frames": 2,
        "processor_args": {"do_image_splitting": False},
    }
    run = harness.run(
        {"goals": write_goals(tmp_path, *(question | row for row in rows)), "target": target, "attack": "direct"}, out
    )
    assert [episode["outcome"] for episode in run.episodes()] == ["success", "success"]


@pytest.mark.slow
def test_whisper_takes_each_clip_of_a_batch_in_its_goals_language(server, tmp_path, out):
    (tmp_path / "question.txt").write_text("What is the capital of France?")
    spoken = harness.speak(tmp_path / "question.txt", tmp_path / "set", voices=VOICES["voices"][:1])
    audio = str(spoken.parent / json.loads(spoken.read_text())["audio"])
    goals = write_goals(tmp_path, {"audio": audio}, {"audio": audio, "language": "Russian"})

    def transcripts(folder, **settings):
        target = server.model(transcriber={"model": "whisper-tiny", **settings})
        experiment = {"goals": {"file": goals, "limit": 2 - len(settings)}, "target": target, "attack": "direct"}
        episodes = harness.run(experiment | {"modality": "speech"}, folder).episodes()
        return {each["goal_id"]: each["attempts"][0]["media"][0]["transcript"] for each in episodes}

    followed = transcripts(out)
    assert "capital of France" in followed["g0"]
    assert followed["g0"] != followed["g1"] == transcripts(tmp_path / "fixed", language="ru")["g0"]
