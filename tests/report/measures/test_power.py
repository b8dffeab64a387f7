"""Predicted power agrees with simulations that use the product's own tests."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from benchmarks.power import simulated_power, totals_of
from harness.report.measures.disagreement import Disagreement, design_of
from harness.report.measures.power import Design, detectable_by_interval, detectable_mean
from harness.report.measures.statistics import exact_p, t_test_p


def test_159_goals_with_30_percent_discordant_find_10_points_59_percent_of_the_time():
    assert Design.of([1] * 159, 0.3).power(0.1) == pytest.approx(0.59, abs=0.005)


def test_power_with_one_seed_is_the_sum_over_every_table_that_mcnemars_test_rejects():
    tables = [(up, down) for up, down in product(range(21), repeat=2) if down < up <= 20 - down]
    rejected = [(up, down, 20 - up - down) for up, down in tables if exact_p([[1]] * up + [[-1]] * down) < 0.05]
    expected = stats.multinomial.pmf(rejected, 20, [0.45, 0.05, 0.5]).sum()
    assert Design.of([1] * 20, 0.5).power(0.4) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sizes", "disagreement", "correlation", "alpha"),
    [
        ([5] * 20, 0.1, 0.3, 0.05),
        ([3] * 50, 0.3, 0.7, 0.05),
        ([1] * 159, 0.3, 1.0, 0.005),
        ([1, 2, 6] * 15, 0.3, 0.5, 0.05),
        ([1] * 1000, 0.1, 1.0, 0.05),
    ],
)
def test_the_detectable_difference_is_found_four_times_in_five(sizes, disagreement, correlation, alpha):
    design = Design.of(sizes, disagreement, correlation)
    assert simulated_power(design, design.detectable(alpha), 600, alpha) == pytest.approx(0.8, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("goals", "seeds", "correlation"), [(20, 3, 0.0), (159, 5, 0.3), (400, 3, 0.7), (1000, 3, 0.0)]
)
def test_predicted_power_holds_where_repeats_are_correlated_in_another_way(goals, seeds, correlation):
    design = Design.of([seeds] * goals, 0.3, correlation)
    for difference in (design.detectable(), 0.7 * design.detectable()):
        found = simulated_power(design, difference, 1000, by_copying=True)
        assert found == pytest.approx(design.power(difference), abs=0.05)


def test_five_goals_detect_nothing_however_many_seeds_they_have_and_holm_needs_more():
    assert Design.of([10] * 5, 0.3, 0.0).detectable() is None
    assert 0.9 < Design.of([1] * 6, 0.3).detectable() < 1
    assert Design.of([1] * 6, 0.3).detectable(0.05 / 2) is None


def test_seeds_that_are_copies_add_nothing_and_independent_ones_are_almost_goals():
    one, copies, independent = (Design.of([n] * 100, 0.3, r).detectable() for n, r in ((1, 1), (4, 1), (4, 0)))
    assert copies == one
    assert independent == pytest.approx(Design.of([1] * 400, 0.3).detectable(), abs=0.002)


def test_the_goals_needed_for_a_difference_detect_it():
    design = Design.of([1] * 50, 0.3)
    needed = design.goals_to_detect(0.1)
    assert design.with_goals(needed).power(0.1) >= 0.8 > design.with_goals(needed - 10).power(0.1)


@pytest.mark.parametrize("correlation", [0.0, 0.5, 1.0])
def test_the_correlation_within_goals_is_recovered(correlation):
    rng = np.random.default_rng(0)
    typical, *fresh = rng.choice([1, -1, 0], (4, 1000), p=[0.2, 0.1, 0.7])
    goals = np.where(rng.random((3, 1000)) < correlation**0.5, typical, fresh).T.tolist()
    seen = Disagreement.of({at: [goal] for at, goal in enumerate(goals)})
    assert (seen.share.value, seen.of_seeds.value) == pytest.approx((0.3, correlation), abs=0.05)
    assert seen.of_seeds.low <= correlation <= seen.of_seeds.high
    assert (seen.of_replays, design_of(goals).correlation) == (None, pytest.approx(seen.of_seeds.value))


def test_replays_of_a_goal_are_told_from_its_seeds():
    replays = np.random.default_rng(0).choice([1, -1, 0], (300, 3)).tolist()
    seen = Disagreement.of({at: [[each, each] for each in own] for at, own in enumerate(replays)})
    assert (seen.of_seeds.value, seen.of_replays.value) == pytest.approx((1, 0), abs=0.07)


@pytest.mark.parametrize("by_copying", [False, True])
def test_the_simulation_draws_the_difference_and_the_correlation_that_it_is_asked_for(by_copying):
    totals = totals_of(Design.of([4] * 100, 0.3, 0.5), 0.1, 300, by_copying=by_copying)
    assert (totals.mean(), totals.var()) == pytest.approx((4 * 0.1, 4 * 0.29 * (1 + 3 * 0.5)), rel=0.06)


def test_a_detectable_difference_of_means_is_found_four_times_in_five():
    rng = np.random.default_rng(0)
    sample = rng.normal(size=12)
    detectable = detectable_mean((sample / sample.std(ddof=1))[:, None].tolist())
    found = [t_test_p(own) < 0.05 for own in rng.normal(detectable, size=(600, 12, 1)).tolist()]
    assert np.mean(found) == pytest.approx(0.8, abs=0.05)
    assert detectable_mean([[1.0]] * 12) is detectable_mean([[1.0]]) is None


def test_a_corrected_difference_needs_2_8_standard_errors():
    assert detectable_by_interval(0.1 - 1.96 * 0.05, 0.1 + 1.96 * 0.05) == pytest.approx(2.8 * 0.05, abs=0.001)
    assert detectable_by_interval(-0.9, 0.9) is None
