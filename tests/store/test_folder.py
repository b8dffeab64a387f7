"""The index of a folder's episodes, and its manifest."""

import json
import pickle

import pytest

import harness
from harness.store import folder as folder_module
from harness.store.folder import RunFolder


@pytest.fixture
def parsed(monkeypatch):
    """The lines that have been decoded as episodes."""
    lines, parse = [], folder_module.parse_episode
    monkeypatch.setattr(folder_module, "parse_episode", lambda line: lines.append(line) or parse(line))
    return lines


def test_the_index_reads_a_file_again_only_if_it_has_grown(direct, out, parsed):
    harness.run(direct, out)
    (path,) = (out / "episodes").iterdir()
    *lines, last = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines))
    folder = RunFolder(out)
    size = len(pickle.dumps(folder))
    parsed.clear()
    assert len(folder.index_episodes()) == len(folder.index_episodes()) == len(parsed) == len(lines)
    path.write_bytes(b"".join([*lines, last]))
    assert len(folder.index_episodes()) == len(lines) + 1
    assert len(pickle.dumps(folder)) == size  # workers are not sent the index


def test_a_damaged_manifest_is_refused_with_the_key_at_fault(direct, out):
    manifest = harness.run(direct, out).manifest
    del manifest["cells"][0]["axes"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(harness.InputError, match=r"manifest.json: it is damaged: cells.0.axes is missing"):
        RunFolder(out).manifest()


def test_running_a_finished_folder_again_reads_each_episode_once(direct, out, parsed):
    episodes = harness.run(direct, out).episodes_run
    parsed.clear()
    harness.run(direct, out)
    assert len(parsed) == episodes
