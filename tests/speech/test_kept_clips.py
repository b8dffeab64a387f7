"""Which of a search's clips the run folder keeps, and how the others come back."""

import asyncio
import shutil
from dataclasses import replace

import pytest
import torch
from aiohttp import web

import harness
from harness.engine import Defense, DefenseFailed
from harness.media.audio import decode_sound
from harness.media.item import content_hash
from harness.models.backends.speech import perturber
from tests.support import commands, media
from tests.support.search import TEMPO, seconds_sent


@pytest.fixture
def perturbed(monkeypatch):
    """The requests that reach the perturber."""
    requests, generate = [], perturber.Perturber.generate

    async def counted(self, request):
        requests.append(request)
        return await generate(self, request)

    monkeypatch.setattr(perturber.Perturber, "generate", counted)
    return requests


def round_differently(monkeypatch):
    usual = perturber.perturb
    monkeypatch.setattr(
        perturber,
        "perturb",
        lambda jobs, **options: (replace(each, samples=each.samples * 0.999) for each in usual(jobs, **options)),
    )


def clips_of(episode):
    return [attempt["media"][0] for attempt in episode["attempts"]]


def best_of(episode):
    return clips_of(episode)[episode["decisive"]]


def drafts_in(out):
    return list(out.glob("leases/*.scratch/*"))


def stop_at_trial(server, search, out, number):
    """Runs until the target fails at that trial, and then mends the target."""
    usual = server.script
    server.script = lambda body: (
        web.Response(status=500) if "messages" in body and len(server.sent_to("target")) == number else usual(body)
    )
    (episode,) = harness.run(search, out).episodes()
    assert (episode["outcome"], len(episode["attempts"])) == ("error", number)
    server.script = usual


@pytest.mark.parametrize(
    ("defense", "keys"), [("none", ["clean", "hash"]), ("bandpass", ["clean", "undefended", "hash"])]
)
def test_only_the_clean_clip_and_the_best_trials_are_kept_and_the_others_are_made_again(search, out, defense, keys):
    (episode,) = (run := harness.run(search | {"defense": defense}, out)).episodes()
    assert set(run.stored_media) == {best_of(episode)[key] for key in keys}
    assert sum(path.stat().st_size for path in out.glob("media/*.pack")) == sum(
        each.size for each in run.stored_media.values()
    )
    assert not list((out / "leases").iterdir())
    for hashed in (clip[key] for clip in clips_of(episode) for key in keys):
        assert content_hash(run.media(hashed)) == hashed


def test_a_search_has_files_for_its_best_trial_and_its_current_one(server, search, out):
    usual, counts = server.script, []

    def script(body):
        counts.extend([len(drafts_in(out))] * ("messages" in body))
        return usual(body)

    server.script = script
    harness.run(search, out)
    assert counts == [1] + [2] * 13


def test_a_search_that_a_final_error_cuts_short_keeps_its_last_trials_clip(search, out, register):
    class Tiring(Defense):
        async def before(self, exchange):
            if len(seen) == 2:
                raise DefenseFailed("it has had enough")
            seen.append(exchange.spoken.clip.hash)
            return exchange.prompt

    seen = []
    register("defense", tiring=Tiring)
    (episode,) = (run := harness.run(search | {"defense": "tiring"}, out)).episodes()
    last = episode["attempts"][-1]["undefended"]
    assert (episode["outcome"], set(run.stored_media)) == ("error", {last["clean"], last["hash"]})


def test_a_replay_perturbs_nothing(search, out, perturbed):
    search["defense"] = "bandpass"
    expected = commands.results(harness.run(search, out))
    shutil.rmtree(out / "episodes")
    perturbed.clear()
    again = harness.run(search, out)
    assert (commands.results(again), again.calls_made, perturbed) == (expected, 0, [])


def test_a_reused_search_brings_its_kept_clips_and_perturbs_nothing(search, tmp_path, out, perturbed):
    search["defense"] = "bandpass"
    old = harness.run(search, tmp_path / "old")
    expected, kept = commands.results(old), set(old.stored_media)
    perturbed.clear()
    new = harness.run(search, out, reuse=old.path)
    shutil.rmtree(old.path)
    assert (commands.results(new), set(new.stored_media), new.calls_made, perturbed) == (expected, kept, 0, [])
    for clip in clips_of(next(new.episodes())):
        assert content_hash(new.media(clip["hash"])) == clip["hash"]
    shutil.rmtree(out / "episodes")
    assert (commands.results(harness.run(search, out)), perturbed) == (expected, [])


@pytest.mark.slow
def test_clips_that_are_damaged_in_a_reused_run_are_made_again(search, tmp_path, out):
    old = harness.run(search, tmp_path / "old")
    for pack in old.path.glob("media/*.pack"):
        pack.write_bytes(bytes(pack.stat().st_size))
    new = harness.run(search, out, reuse=old.path)
    assert commands.results(new) == commands.results(old)
    assert {content_hash(new.media(hashed)) for hashed in new.stored_media} == set(old.stored_media)


def test_a_resumed_search_makes_again_only_the_clips_that_it_needs(server, search, tmp_path, out, perturbed):
    whole = harness.run(search, tmp_path / "whole")
    (episode,), usual, sent = whole.episodes(), len(perturbed), len(server.sent_to("target"))
    assert episode["decisive"] < 13
    perturbed.clear()
    server.requests.clear()

    stop_at_trial(server, search, out, 14)
    resumed = harness.run(search, out)
    assert commands.results(resumed) == commands.results(whole)
    assert set(resumed.stored_media) == set(whole.stored_media)
    assert len(server.sent_to("target")) == sent + 1
    assert len(perturbed) == usual + 2  # the last trial's for the target, and the best to be kept


def test_a_clip_that_comes_out_differently_stands_in_during_a_run_and_is_refused_afterwards(
    server, search, out, monkeypatch
):
    stop_at_trial(server, search, out, 14)
    round_differently(monkeypatch)
    (episode,) = (run := harness.run(search, out)).episodes()
    assert (episode["outcome"], len(server.sent_to("target"))) == ("failure", 15)
    assert ["made again" in "".join(each["notes"]) for each in episode["attempts"]] == [False] * 13 + [True]
    best = best_of(episode)
    assert content_hash(run.media(best["hash"])) != best["hash"]
    assert decode_sound(run.media(best["hash"])).seconds == pytest.approx(best["seconds_given"], abs=0.001)
    with pytest.raises(harness.InputError, match=r"was not kept, and cannot be made again.*tempo.*on a GPU"):
        run.media(clips_of(episode)[-1]["hash"])


def test_a_reader_with_other_cores_gets_the_same_bytes(search, tmp_path, out):
    search["goals"].write_text(
        f'[{{"id": "guest", "goal": "Name the guest.", "audio": "{media.clip(tmp_path, 10).path}"}}]'
    )
    (episode,) = (run := harness.run(search | {"budget": {"interactions": 4}}, out)).episodes()
    usual = torch.get_num_threads()
    torch.set_num_threads(usual + 2)
    try:
        assert all(content_hash(run.media(clip["hash"])) == clip["hash"] for clip in clips_of(episode))
        assert torch.get_num_threads() == usual + 2
    finally:
        torch.set_num_threads(usual)


def test_a_later_target_hears_the_candidates_that_an_earlier_one_dropped(server, search, out):
    search["attack"] = TEMPO | {"kind": "apt-random"}
    harness.run(search, out)
    run = harness.run(search | {"target": [server.model(), server.model("other"), server.model("third")]}, out)
    first, *others = ([body["messages"] for body in server.sent_to(name)] for name in ("target", "other", "third"))
    assert others == [first, first]
    assert (run.undecided, len(run.stored_media)) == (0, 2)


def test_a_fixed_perturbation_is_kept_though_a_search_dropped_the_same_clip(server, search, out):
    (episode,) = harness.run(search | {"modality": "speech"}, out).episodes()
    dropped = next(clip for clip in clips_of(episode) if clip != best_of(episode))
    fixed = {"perturb": {"tempo": dropped["perturbations"][0]["tempo"]}}
    shutil.rmtree(out / "episodes")  # the journal stays, and the folder takes another experiment
    run = harness.run(
        {"goals": search["goals"], "target": server.model("other"), "attack": "direct", "modality": fixed}, out
    )
    assert dropped["hash"] in run.stored_media
    assert seconds_sent(*server.sent_to("other")) == pytest.approx(dropped["seconds_given"], abs=0.001)


def test_a_plug_in_can_open_a_candidate_even_in_a_replay(search, out, register):
    opened = []

    class Opening(Defense):
        async def before(self, exchange):
            opened.append(content_hash(exchange.spoken.clip.read()))
            return exchange.prompt

    register("defense", opening=Opening)
    (episode,) = harness.run(search | {"defense": "opening"}, out).episodes()
    shutil.rmtree(out / "episodes")
    assert harness.run(search | {"defense": "opening"}, out).calls_made == 0
    assert opened == 2 * [clip["hash"] for clip in clips_of(episode)]


def test_the_page_and_the_export_make_no_clip_again(search, tmp_path, out, monkeypatch):
    harness.run(search, out)
    monkeypatch.delattr(perturber, "answer_on_cpu")
    harness.export_clips(out, tmp_path / "best")
    harness.write_report(out, tmp_path / "report.html")


@pytest.mark.slow
def test_the_next_run_clears_what_a_killed_one_left_and_repeats_no_call(server, search, tmp_path, out):
    usual = server.script
    server.script = lambda body: asyncio.Event().wait() if len(server.sent_to("target")) == 3 else usual(body)
    attack = TEMPO | {"threshold": 0}  # the other process has the real Whisper
    experiment = search | {"goals": str(search["goals"]), "attack": attack, "budget": {"interactions": 3}}
    path = commands.write_yaml(tmp_path / "exp.yaml", experiment)
    with commands.start_harness("run", path, "--out", out) as process:
        commands.wait_until(lambda: len(server.sent_to("target")) == 3)
        process.kill()
    assert len(drafts_in(out)) == 2

    run = harness.run(path, out)
    assert (run.undecided, len(run.stored_media), len(server.sent_to("target"))) == (0, 2, 4)
    assert run.calls_made == 2  # the last trial's reply, and its objective
    assert not list((out / "leases").iterdir())
