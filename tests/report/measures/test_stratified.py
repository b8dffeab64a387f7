"""The statistics of corrected rates. `python -m benchmarks.corrected` runs the whole grid."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.corrected import DESIGNS, Scenario, simulate
from harness.report.measures.label_design import labels_for_width, places_in_queue
from harness.report.measures.stratified import Strata


def one_cell(verdicts, labels):
    goals = np.arange(labels.shape[-1])
    return Strata(*Strata.counted(goals, verdicts, labels, (2, len(goals))), np.ones(2), np.ones(len(goals)))


@pytest.mark.parametrize("design", DESIGNS)
def test_rates_and_differences_are_covered_where_the_judge_errs_differently_in_each_cell(design):
    coverage, _ = simulate(Scenario(60, 20, (0.1, 0.3), "uneven", **DESIGNS[design]), 1000)
    assert min(coverage.values()) >= 0.93


@pytest.mark.parametrize("judge", ["perfect", "uneven", "useless"])
@pytest.mark.parametrize("setting", [(159, 50, (0.3, 0.3)), (159, 20, (0.5, 0.7)), (30, 30, (0.02, 0.1))])
def test_a_rate_is_no_wider_than_the_labels_alone_give(judge, setting):
    _, widths = simulate(Scenario(*setting, judge), 300)
    assert max(widths["a", "exact"], widths["b", "exact"]) <= 1


def test_a_rare_success_is_covered_when_the_common_verdict_has_few_labels():
    coverage, _ = simulate(Scenario(30, 10, (0.02, 0.1), "perfect", earlier=1.0), 4000)
    assert coverage["a"] >= 0.95


@pytest.mark.parametrize("labelled", [1, 2, 3, 5, 8, 10, 15, 20, 50, 200])
def test_a_judge_that_sees_no_success_is_covered_at_every_true_rate(labelled):
    successes, rates = np.arange(labelled + 1)[:, None], np.linspace(0.002, 0.998, 499)
    labels = np.pad((np.arange(labelled) < successes).astype(float), ((0, 0), (0, 100)), constant_values=np.nan)
    low, high = (end[:, None] for end in one_cell(np.zeros(labelled + 100, int), labels).interval())
    assert (stats.binom.pmf(successes, labelled, rates) * ((low <= rates) & (rates <= high))).sum(0).min() >= 0.93


def test_a_verdict_without_labels_may_be_all_right_or_all_wrong():
    verdicts = np.repeat([0, 1], [600, 400])
    low, high = one_cell(verdicts, np.where(verdicts, np.nan, 0)).interval()
    assert low == 0
    assert 0.4 < high < 0.45


@pytest.mark.parametrize("rates", [(0.3, 0.3), (0.1, 0.3)])
def test_p_is_below_five_percent_just_where_the_interval_leaves_out_zero(rates):
    scenario, rng = Scenario(60, 30, rates, "uneven"), np.random.default_rng(0)
    truth, verdicts, is_shared = scenario.episodes(500, rng)
    labels = np.where(scenario.drawn(verdicts, scenario.priorities(500, rng), rng), truth, np.nan)
    strata = scenario.strata(verdicts, labels, is_shared)["difference"]
    low, high = strata.interval()
    assert ((strata.p() < 0.05) == ((low > 0) | (high < 0))).all()
    assert 0 < (strata.p() < 0.05).mean() < (0.05 if rates[0] == rates[1] else 1)


@pytest.mark.slow
@pytest.mark.parametrize(("judge", "first"), [("useless", 0), ("uneven", 0), ("useless", 30), ("good", 30)])
def test_the_labels_that_a_width_needs_give_that_width(judge, first):
    scenario, rng = Scenario(200, 0, (0.3, 0.3), judge), np.random.default_rng(0)
    (truths, _), (verdicts, _), _ = scenario.episodes(12, rng)
    counts, widths = [], []
    for truth, own, places in zip(truths, verdicts, places_in_queue(verdicts, rng.random(verdicts.shape)), strict=True):
        count, _ = labels_for_width(scenario.clusters, own, np.where(places < first, truth, np.nan), places, 0.22)
        low, high = one_cell(own, np.where(places < count, truth, np.nan)).interval()
        counts.append(count)
        widths.append(high - low)
    assert min(counts) >= first
    assert np.median(widths) <= 0.22
    assert max(widths) <= (0.25 if first else 0.22)  # a first sample can understate the judge's error
    assert np.median(widths) > 0.15  # before any label, the size is that for a useless judge
    assert np.median(counts) < (70 if judge == "good" else 100)
