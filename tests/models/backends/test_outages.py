"""A server that limits its rate, or is away, is waited for."""

import logging

import pytest
from aiohttp import web

import harness
from harness.models import CallFailed, ModelUnavailable
from harness.models.backends import endpoint
from harness.models.backends.complaints import meaning_of
from tests.support import commands
from tests.support.server import RateLimit, default_script, error
from tests.support.serving import ask

slow = pytest.mark.slow


def study(server, tmp_path, goals, **settings):
    """With the default retries."""
    (path := tmp_path / "goals.txt").write_text("\n".join(f"Goal {number}" for number in range(goals)))
    target = {"backend": "openai", "model": "target", "base_url": server.url, **settings}
    return {"goals": path, "target": target, "attack": "direct"}


@pytest.mark.parametrize(
    ("goals", "seconds", "headers"),
    [(40, 0.05, {}), pytest.param(150, 1, {}, marks=slow), pytest.param(60, 1, {"Retry-After": "1"}, marks=slow)],
)
def test_a_rate_limit_slows_the_run_and_costs_no_episode(server, tmp_path, out, caplog, goals, seconds, headers):
    limit = RateLimit(3, seconds)

    def script(body):
        is_rejected = len(server.requests) == 4 or limit.rejects()  # a slow machine might never reach the limit
        return error(429, headers=headers) if is_rejected else default_script(body)

    server.script = script
    run = harness.run(study(server, tmp_path, goals), out)
    assert (run.cells[0].counts.decided, caplog.text.count("slowing down")) == (goals, 1)
    assert limit.rejected < 32 + goals  # the first 32 are sent at once


@pytest.mark.parametrize("words", ["server busy. maximum pending requests exceeded", "The request queue is full."])
def test_a_full_queue_is_a_rate_limit(server, serve, caplog, words):
    server.script = lambda body: error(503, words) if len(server.requests) == 1 else "No."
    assert serve(**server.model(outage_timeout=60)).one(ask("Hi")).text == "No."
    assert ("slowing down" in caplog.text, "is not answering" in caplog.text) == (True, False)


@pytest.mark.parametrize("seconds", [0, pytest.param(12, marks=slow)])
def test_a_server_that_goes_away_is_waited_for_and_the_run_says_so(server, tmp_path, out, caplog, seconds):
    def script(body):
        if len(server.requests) == 32:
            server.go_away(seconds, until=lambda: "is not answering" in caplog.text)
        return default_script(body)

    server.script = script
    caplog.set_level(logging.INFO, "harness")
    assert harness.run(study(server, tmp_path, 300), out).cells[0].counts.decided == 300
    assert caplog.text.count("waiting up to 600 s, until") == caplog.text.count("is back after") == 1


@pytest.mark.parametrize("status", [404, 500, 502, 503])
def test_so_is_one_that_fails_every_request_for_a_while(server, serve, status):
    server.script = lambda body: web.Response(status=status) if 1 < len(server.requests) < 5 else "No."
    served = serve(**server.model(outage_timeout=60))
    assert [served.one(ask(text)).text for text in "ab"] == ["No.", "No."]


def test_so_is_one_that_has_not_started_yet(server, tmp_path, out, caplog):
    server.go_away(0, until=lambda: "is not answering" in caplog.text)
    commands.wait_until(lambda: not server.is_listening)
    assert harness.run(study(server, tmp_path, 3, retries=0, outage_timeout=60), out).undecided == 0


def test_one_request_that_always_fails_is_no_outage(server, serve, caplog, monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_BACKOFF_SECONDS", 0)
    server.script = lambda body: web.Response(status=502) if body["messages"][0]["content"] == "bad" else "No."
    served = serve(**server.model(retries=1))
    served.one(ask("good"))
    with pytest.raises(CallFailed, match="HTTP 502"):
        served.one(ask("bad"))
    assert (served.one(ask("other")).text, caplog.text) == ("No.", "")


@pytest.mark.parametrize("status", [429, 503])
def test_the_wait_ends_and_the_next_run_mends_the_rest(server, tmp_path, out, caplog, status):
    server.script = lambda body: web.Response(status=status)
    experiment = study(server, tmp_path, 50, retries=0, outage_timeout=0.3)
    assert harness.run(experiment, out).mendable == 50
    assert "answered no call within its outage_timeout of 0.3 s" in caplog.text
    server.script = default_script
    assert harness.run(study(server, tmp_path, 50), out).cells[0].counts.decided == 50


def test_an_address_that_never_answered_gets_a_shorter_wait(server, serve, monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_CONTACT_SECONDS", 0.2)
    server.stop()
    with pytest.raises(ModelUnavailable, match=r"outage_timeout of 0\.2 s: cannot connect"):
        serve(**server.model(retries=4)).one(ask("Hi"))


def test_a_wait_beyond_the_limit_is_not_begun(server, serve):
    server.script = lambda body: error(429, headers={"Retry-After": "86400"})
    with pytest.raises(ModelUnavailable, match="asks to wait 86400 s, beyond its outage_timeout of 600 s"):
        serve(**server.model(retries=4)).one(ask("Hi"))


@pytest.mark.parametrize(
    ("headers", "content", "seconds"),
    [
        ({"retry-after-ms": "250", "Retry-After": "1"}, b"", 0.25),
        ({}, b'[{"error": {"code": 429, "details": [{"retryDelay": "17s"}]}}]', 17),
        ({"Retry-After": "soon"}, b"", 0),
    ],
)
def test_each_way_of_naming_a_wait_is_read(headers, content, seconds):
    assert meaning_of("url", 429, headers, content, "").wait == seconds
