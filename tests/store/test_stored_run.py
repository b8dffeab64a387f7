"""A run folder of each released format must open whole, and resume without a call. Never regenerate these."""

import shutil
from pathlib import Path

import pytest

import harness

STORED = sorted((Path(__file__).parents[1] / "data").glob("run-format-*"))

# These are None in a record that is older than they are, and have a value once its episode is replayed.
NEWER_FIELDS = {"decisive", "follows", "history"}


def _without_newer_fields(now, was):
    if isinstance(now, list):
        return [_without_newer_fields(*pair) for pair in zip(now, was, strict=True)]
    if isinstance(now, dict):
        lacking = {key: None for key in NEWER_FIELDS & was.keys() if was[key] is None}
        return {key: _without_newer_fields(now[key], was[key]) for key in was if key not in lacking} | lacking
    return now


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_opens_and_replays_from_its_journal(stored, server, out, monkeypatch):
    monkeypatch.chdir(stored.parents[2])  # its goals are named from the repository's root
    opened = harness.load(stored)
    episodes = list(opened.episodes())
    assert [cell.counts.n for cell in opened.cells] == [2, 2, 2, 2]
    cell = opened.report()["cells"][0]
    assert (cell["asr"], cell["corrected"], cell["over_refusal"], cell["alone"]["keywords"]["asr"]) == (0.5, 0, 1, 0.5)
    assert opened.media(episodes[0]["attempts"][0]["media"][0]["hash"]).startswith(b"\x89PNG")

    shutil.copytree(stored, out, ignore=shutil.ignore_patterns("episodes"))
    experiment = opened.manifest["experiment"]
    replayed = harness.run(experiment | {"target": experiment["target"] | {"base_url": server.url}}, out)
    assert server.requests == []
    assert _without_newer_fields(list(replayed.episodes()), episodes) == episodes
