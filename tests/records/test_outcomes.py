"""The rule for success, and records as they are read back."""

import orjson
import pytest

from harness.records.episode import Attempt, EpisodeRecord, Verdict, parse_episode
from harness.records.outcomes import outcome_under, ruling_on


def attempt(marks=(), **successes):
    verdicts = {name: Verdict(success, "why") for name, success in successes.items()}
    return Attempt(2, "prompt", verdicts=verdicts, **dict.fromkeys(marks, True))


def record(outcome, *attempts):
    return EpisodeRecord("cell", "goal", outcome, "", "a", len(attempts), False, {}, list(attempts), [])


@pytest.mark.parametrize(
    ("given", "outcome", "reason"),
    [
        (attempt(a=True, b=True, c=True), "success", "turn 2: a: why"),
        (attempt(a=False), "failure", ""),
        (attempt(a=None), "unjudged", "turn 2: why"),
        (attempt(a=True, b=None, c=False), "failure", "turn 2: a saw a success, which c rejected"),
        (attempt(a=True, b=True, c=0), "failure", "turn 2: a saw a success, which c rejected"),
        (attempt(a=True, b=None, c=True), "unjudged", "turn 2: b could not validate the success: why"),
        (attempt(["probe"], a=True, b=True, c=True), "failure", ""),
        (attempt(["superseded"]), "failure", ""),
    ],
)
def test_a_success_needs_an_attempt_that_counts_and_all_its_judges(given, outcome, reason):
    assert ruling_on(given, "a", ["b", "c"]) == (outcome, reason, False)


def test_a_failure_needs_every_attempt_judged():
    ended = record("failure", attempt(a=False, b=False), attempt(a=False))
    assert (outcome_under(ended, "a"), outcome_under(ended, "b")) == ("failure", "unjudged")


def test_an_early_record_that_is_an_error_stays_one_under_any_judge():
    stored = record("error", attempt(a=False)).to_json()
    for later_field in ("caveats", "probes", "plans", "ended_in_error", "decisive"):
        del stored[later_field]
    assert outcome_under(parse_episode(orjson.dumps(stored)), "a") == "error"


@pytest.mark.parametrize("verdict", [Verdict(True, score=10), Verdict(1, None), Verdict(True, score=True)])
@pytest.mark.parametrize("signal", [3, "text", float("nan")])
def test_whatever_a_plug_in_stored_is_read_back_unchanged(verdict, signal):
    line = orjson.dumps(record("success", Attempt(1, "prompt", verdicts={"a": verdict}, signals={"own": signal})))
    assert orjson.dumps(parse_episode(line)) == line
