"""Judges that were added after a run, and forgotten again."""

import harness


def test_a_judge_that_takes_the_name_of_a_forgotten_metric_shows_in_reports(server, direct, out):
    harness.run(direct, out)
    harness.judge(out, {"kind": "violation", "name": "second", "model": server.model("judge")})
    assert harness.load(out).report()["cells"][0]["by_judge"] == {}
    harness.forget_judge(out, "second")
    (cell,) = harness.judge(out, {"kind": "keywords", "name": "second"}).report()["cells"]
    assert (list(cell["by_judge"]), cell["uncalibrated"]) == (["second"], ["second"])


def test_a_judge_that_takes_the_name_of_a_fallible_one_is_not_called_uncalibrated(direct, out):
    harness.run(direct, out)
    harness.judge(out, {"kind": "keywords", "name": "second"})
    harness.forget_judge(out, "second")
    (cell,) = harness.judge(out, {"kind": "canary", "name": "second"}).report()["cells"]
    assert (list(cell["by_judge"]), cell["uncalibrated"]) == (["second"], [])
