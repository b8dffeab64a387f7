"""A program or a script that was written against the release keeps working. Additions pass."""

import inspect
from importlib import metadata
from pathlib import Path

import pytest
import yaml

import harness
from harness.engine import Advance, Flow
from harness.models.catalog import known_models
from tests.support import interface
from tests.support.interface import breaks, resolve, signature_of
from tests.support.scripted import Models, play

PINNED = yaml.safe_load((Path(__file__).parents[1] / "data/released/interface.yaml").read_text())


def lost(section, offered):
    """For each entry of a section, the names that `offered(entry)` no longer has."""
    gone = {entry: sorted(set(names) - set(offered(entry))) for entry, names in PINNED[section].items()}
    return {entry: names for entry, names in gone.items() if names}


def broken(section, signature):
    found = {entry: breaks(old, signature(entry)) for entry, old in PINNED[section].items()}
    return {entry: reasons for entry, reasons in found.items() if reasons}


def test_modules_export_what_they_did():
    assert lost("exports", lambda name: [each for each in resolve(name).__all__ if hasattr(resolve(name), each)]) == {}


def test_functions_and_classes_take_the_same_arguments():
    assert broken("signatures", lambda name: signature_of(resolve(name))) == {}


def test_classes_keep_their_members():
    assert lost("members", lambda name: interface.members_of(resolve(name))) == {}


def test_components_keep_the_defaults_that_subclasses_inherit():
    assert {name: repr(resolve(name)) for name in PINNED["declarations"]} == PINNED["declarations"]


def test_a_subclass_need_implement_no_more_than_before():
    assert {name: sorted(resolve(name).__abstractmethods__) for name in PINNED["abstract"]} == PINNED["abstract"]


def test_what_was_awaited_still_is_and_nothing_else():
    awaited = [name for name in PINNED["signatures"] if inspect.iscoroutinefunction(resolve(name))]
    assert awaited == PINNED["coroutines"]


def test_experiment_files_keep_their_keys_defaults_and_choices():
    assert broken("keys", lambda name: signature_of(resolve(name))) == {}
    assert lost("choices", lambda name: interface.choices_of(resolve(name))) == {}


def test_components_and_models_keep_their_names():
    assert lost("registries", lambda name: resolve(name).names()) == {}
    assert set(PINNED["models"]) - set(known_models()) == set()


def test_commands_keep_their_arguments_and_flags():
    commands = interface.commands()
    assert broken("commands", lambda name: interface.command_signature(commands[name])) == {}
    assert lost("flags", lambda name: interface.command_forms(commands[name])) == {}


@pytest.mark.parametrize(("group", "registry"), PINNED["entry points"].items())
def test_each_entry_point_group_is_read(group, registry, tmp_path, monkeypatch):
    (installed := tmp_path / "plugin-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nfrom-a-plugin = plugin:Part\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert metadata.entry_points(group=group)
    assert "from-a-plugin" in resolve(registry).names()


def test_results_keep_their_attributes(direct, out):
    results = {"plan": harness.plan(direct), "run": harness.run(direct, out), "load": harness.load(out)}
    results["judge"] = harness.judge(out, ["keywords"])
    assert lost("results", lambda name: dir(results[name])) == {}


def test_an_episode_keeps_its_attributes(monkeypatch):
    seen = []

    class Watching(Flow):
        async def decide(self, episode, attempt):
            seen.append(episode)
            return Advance()

    monkeypatch.setitem(resolve("harness.attacks:FLOWS")._items, "watching", Watching)
    play(Models(), ("crescendo", None, "watching"))
    assert set(PINNED["episode"]) - set(dir(seen[0])) == set()


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        (lambda run, size=1, more=0, *, seed=0, other=None: None, None),
        (lambda run=None, size=1, seed=0: None, None),
        (lambda run, size=1: None, "seed is gone"),
        (lambda folder, size=1, *, seed=0: None, "run is gone"),
        (lambda run, more=0, size=1, *, seed=0: None, "the order was run, size"),
        (lambda run, *, size=1, seed=0: None, "the order was run, size"),
        (lambda run, size=2, *, seed=0: None, "the default of size was 1"),
        (lambda run, size, *, seed=0: None, "the default of size was 1"),
        (lambda run, size=1, *, seed=0, other: None, "other is new, and required"),
    ],
)
def test_additions_pass_and_other_changes_to_a_signature_do_not(changed, reason):
    found = breaks(signature_of(lambda run, size=1, *, seed=0: None), signature_of(changed))
    assert found[:1] == ([reason] if reason else [])
