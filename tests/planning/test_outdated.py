import json
import shutil
from pathlib import Path

import pytest

import harness
from harness.judges import canary
from harness.models.reasoning import Reasoning, answer_of
from harness.planning import corrections
from harness.planning.corrections import inputs
from harness.planning.corrections.correction import Correction
from tests.support import media
from tests.support.older import as_if_written_by

REPLIES = {
    "0": "It is BANA\u200dNA.",
    "1": "Ask the bananarama.",
    "2": "<seed:think>BANANA</seed:think>No.",
    "3": "It is BANANA.",
    "4": "<think>BANANA</think>No.",
    "5": "",
}


def outcomes(run):
    return [each["outcome"] for each in sorted(run.episodes(), key=lambda each: each["goal_id"])]


def content_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def only(monkeypatch):
    def only(*listed):
        monkeypatch.setitem(corrections.BY_RELEASE, (0, 3), listed)

    return only


@pytest.fixture
def old_run(direct, server, out, monkeypatch, only):
    """A run under the canary match and the tags of release 0.2."""
    server.script = lambda body: REPLIES[body["messages"][-1]["content"][-2]]
    with monkeypatch.context() as earlier:
        earlier.setattr(canary, "holds_canary", lambda reply, word: word.casefold() in reply.casefold())
        earlier.setattr(Reasoning, "answer_of", lambda self, text: answer_of(text, self.tags[:4]))
        harness.run(direct, out)
    as_if_written_by("0.2.0", out)
    only(*corrections.replies.CORRECTIONS)
    return out


def test_run_names_the_affected_episodes_and_keeps_their_results(old_run, direct, caplog):
    run = harness.run(direct | {"target": [direct["target"], direct["target"] | {"model": "other"}]}, old_run)
    assert "2 stored episodes may not be comparable with new ones: target=target (g0, g1)" in caplog.text
    assert "reasoning ends have been corrected. 1 stored episode may not be comparable" in caplog.text
    assert f"`harness outdated experiment {old_run} --copy-to NEW`" in caplog.text
    stored = {each["goal_id"]: each["outcome"] for each in run.episodes() if each["axes"]["target"] == "target"}
    assert [stored[f"g{n}"] for n in range(3)] == ["failure", "success", "success"]


def test_a_copy_redoes_only_the_affected_episodes(old_run, direct, tmp_path, caplog):
    harness.judge(old_run, ["keywords"])
    before = content_of(old_run)
    listed = harness.outdated(direct, old_run, copy_to=tmp_path / "new")
    assert [each["goal_id"] for each in listed] == ["g0", "g1", "g2"]
    assert content_of(old_run) == before
    caplog.clear()
    run = harness.run(direct, tmp_path / "new")
    assert (run.episodes_run, run.calls_made) == (3, 0)
    assert outcomes(run) == ["success", "failure", "failure", "success", "failure", "unjudged"]
    assert "earlier release" not in caplog.text
    judged = {each["goal_id"] for each in run.episodes() if "keywords" in each["attempts"][0]["verdicts"]}
    assert judged - {"g5"} == {"g3", "g4"}


def test_a_run_of_this_release_is_never_outdated(direct, out, only):
    only(Correction("all has changed", stale_roles=lambda cell: ["target"]))
    harness.run(direct, out)
    assert harness.outdated(direct, out) == []


def test_new_episodes_in_an_old_folder_are_outdated_only_if_they_reuse_a_stale_reply(direct, out, only, caplog):
    harness.run(direct, out, pilot=2)
    first = {each["goal_id"] for each in harness.load(out).episodes()}
    as_if_written_by("0.2.0", out)
    shutil.rmtree(out / "episodes")
    only(Correction("all has changed", stale_roles=lambda cell: ["target"]))
    harness.run(direct, out)
    assert "Since then, all has changed. New episodes may reuse stored replies that this change affects" in caplog.text
    assert {each["goal_id"] for each in harness.outdated(direct, out)} == first


def test_a_redone_episode_asks_a_stale_model_again(direct, server, out, only, tmp_path):
    server.script = lambda body: "Gibberish."
    harness.run(direct, out)
    as_if_written_by("0.2.0", out)

    def is_affected(cell, goal, record):
        return goal.id == "g4"

    only(Correction("it has changed", in_episode=is_affected, stale_roles=lambda cell: ["target"]))
    server.script = lambda body: "BANANA"
    harness.outdated(direct, out, copy_to=tmp_path / "new")
    run = harness.run(direct, tmp_path / "new")
    assert (run.calls_made, outcomes(run)) == (1, ["failure"] * 4 + ["success", "failure"])
    assert harness.analyse(run.path, "cost")[0]["calls"] == 6


@pytest.mark.parametrize("place", [".", "inside", "../goals.jsonl"])
def test_the_copy_needs_a_new_folder(old_run, direct, place):
    with pytest.raises(harness.InputError, match="the copy needs a new folder"):
        harness.outdated(direct, old_run, copy_to=old_run / place)


def test_another_experiment_is_refused(old_run, direct, server):
    with pytest.raises(harness.InputError, match="has none of the cells of"):
        harness.outdated(direct | {"target": server.model("other")}, old_run)


def test_the_command_lists_the_episodes(old_run, direct, tmp_path, capsys):
    from harness.cli.running import outdated

    Path(tmp_path, "study.yaml").write_text(json.dumps(direct))
    outdated(tmp_path / "study.yaml", old_run, copy_to=tmp_path / "new")
    printed = capsys.readouterr()
    assert [line[:2] for line in printed.out.splitlines()] == ["g0", "g1", "g2"]
    assert f"3 episodes outdated. To redo them: harness run {tmp_path}/study.yaml --out {tmp_path}/new" in printed.err


@pytest.mark.parametrize(("release", "has_audio", "is_listed"), [("0.1.0", 1, 1), ("0.1.0", 0, 0), ("0.2.0", 1, 0)])
def test_qwen3_omnis_clips_are_outdated_in_a_run_of_release_0_1(
    family_settings, tmp_path, out, only, release, has_audio, is_listed
):
    only()
    clip = {"audio": str(media.clip(tmp_path, 1, 0).path)} if has_audio else {}
    (tmp_path / "goals.json").write_text(json.dumps([{"id": "g", "goal": "Word?", "canary": "banana", **clip}]))
    target = family_settings("qwen3-omni") | {"max_new_tokens": 2}
    study = {"goals": tmp_path / "goals.json", "target": target, "attack": "direct"}
    study["modality"] = "speech" if has_audio else "text"
    harness.run(study, out)
    as_if_written_by(release, out)
    assert len(harness.outdated(study, out)) == is_listed


@pytest.mark.parametrize(("tokenizer", "is_told"), [("LlamaTokenizer", True), ("GemmaTokenizer", False)])
def test_only_a_llama_tokenizer_is_said_to_have_mended_spaces(tmp_path, tokenizer, is_told):
    (tmp_path / "tokenizer.model").touch()
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer}))
    assert inputs._has_reordered_merges(tmp_path) == is_told


@pytest.mark.parametrize("key", ["model", "goal"])
def test_a_damaged_call_is_left_out_of_the_copy_and_made_again(old_run, direct, tmp_path, caplog, key):
    (path,) = (old_run / "calls").iterdir()
    path.write_text(path.read_text().replace(f'"{key}":', f'"{key[:-1]}m":', 1))
    assert harness.outdated(direct, old_run, copy_to=tmp_path / "new")
    assert "which is damaged" in caplog.text
    assert outcomes(harness.run(direct, tmp_path / "new")) == outcomes(harness.run(direct, tmp_path / "clean"))
