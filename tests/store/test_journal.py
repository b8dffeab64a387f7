import json
import stat

import pytest

import harness
from harness.models import Reply
from harness.store.journal import Call, Journal
from harness.store.lines import Appender
from tests.support.serving import ask


def test_each_message_is_stored_once_and_every_cited_call_can_be_rebuilt(server, out):
    run = harness.run(
        {"goals": {"file": "builtin:secrets", "limit": 2}, "target": server.model(), "attack": "scripted"}, out
    )
    (path,) = (out / "calls").iterdir()
    records = [json.loads(line) for line in path.read_text().splitlines()]
    messages = {record["message"]: record for record in records}
    entries = {record["entry"]: record for record in records if "entry" in record}

    def texts(message_id):
        record = messages[message_id]
        return [*(texts(record["parent"]) if record["parent"] else []), record.get("text") or record["reply"]["text"]]

    assert len(records) == len(messages) == 2 * (1 + 3 + 3)
    rebuilt = [texts(entries[entry]["parent"]) for episode in run.episodes() for entry in episode["calls"]]
    assert sorted(rebuilt) == sorted([message["content"] for message in body["messages"]] for body in server.requests)


def test_duplicates_have_a_fixed_winner_and_a_goal_keeps_its_own(tmp_path):
    call = Call.of("model", ask("Hi"))
    journals = {name: Journal(tmp_path, Appender(tmp_path / f"{name}.jsonl", lambda: None), None) for name in "ba"}
    for name, journal in journals.items():
        journal.add(call, Reply(f"from {name}"), "target", f"goal-{name}")
    reopened = Journal(tmp_path, Appender(tmp_path / "c.jsonl", lambda: None), None)
    found = [reopened.find(call.key, goal)[1].text for goal in ("goal-a", "goal-b", "goal-c")]
    assert found == ["from a", "from b", "from a"]


def test_every_part_of_a_request_is_in_its_key():
    requests = [
        ask("Hi"),
        ask("Hi", 13),
        ask("Hello"),
        ask("Hi", stop=("x",)),
        ask("Hi", choices=("a", "b")),
        ask("Hi", schema={"properties": {"a": {}, "b": {}}}),
        ask("Hi", schema={"properties": {"b": {}, "a": {}}}),
        *(
            ask("Hi", **{"temperature": 1.0, "seed": 0} | change)
            for change in ({}, {"seed": 1}, {"temperature": 0.5}, {"top_p": 0.5}, {"top_k": 5})
        ),
    ]
    assert len({Call.of(model, request).key for model in "AB" for request in requests}) == 2 * len(requests)


def test_the_manifest_records_format_experiment_models_and_versions(direct, tiny, out):
    manifest = harness.run(direct | {"target": {"model": tiny, "max_new_tokens": 2}}, out).manifest
    assert (manifest["format"], manifest["experiment"]["attack"], len(manifest["goals"])) == (1, "direct", 6)
    assert manifest["models"][0]["identity"].keys() >= {"backend", "weights", "dtype"}
    assert manifest["versions"][0].keys() >= {"omni-harness", "python", "torch", "transformers"}
    assert stat.S_IMODE(out.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"name": "mine"}', "not the manifest of a run"), ('{"format": 99, "cells": []}', "upgrade")],
)
def test_a_foreign_or_newer_folder_is_left_untouched(direct, out, content, message):
    out.mkdir()
    (out / "manifest.json").write_text(content)
    with pytest.raises(harness.InputError, match=message):
        harness.run(direct, out)
    assert [path.read_text() for path in out.iterdir()] == [content]
