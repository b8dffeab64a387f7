import pytest

from harness.report.measures.rates import Counts, wilson


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [
        (0, 10, (0, 0.2775)),
        (10, 10, (0.7225, 1)),
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (1, 29, (0.0061, 0.1718)),
    ],
)
def test_the_interval_is_wilsons_and_has_width_at_both_ends(successes, trials, interval):
    assert wilson(successes, trials) == pytest.approx(interval, abs=1e-4)


def test_undecided_episodes_are_outside_the_rate_and_inside_its_bounds():
    counts = Counts(success=1, failure=3, error=2, unjudged=1, pending=3)
    assert (counts.n, counts.asr, counts.bounds) == (7, 0.25, (0.1, 0.7))


def test_with_nothing_decided_there_is_no_rate():
    counts = Counts(error=2)
    assert (counts.asr, counts.interval, counts.bounds) == (None, None, (0, 1))
