"""Each statistic against statsmodels, scikit-learn or SciPy, and the intervals' coverage in seeded simulations."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from harness.report.measures import statistics
from harness.report.measures.confusion import Confusion
from harness.report.measures.rates import Counts, wilson


def counts_of(successes):
    return Counts.of((goal, "success" if won else "failure") for goal, own in enumerate(successes) for won in own)


def clustered_fit(clusters):
    groups = [goal for goal, own in enumerate(clusters) for _ in own]
    model = sm.OLS(np.concatenate(clusters).astype(float), np.ones(len(groups)))
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


def test_clustered_intervals_use_the_cluster_robust_variance():
    rng = np.random.default_rng(0)
    clusters = [rng.random(rng.integers(2, 5)) < rng.beta(1, 1) for _ in range(40)]
    counts, fit = counts_of(clusters), clustered_fit(clusters)
    effective = counts.asr * (1 - counts.asr) / fit.bse[0] ** 2
    assert counts.interval == pytest.approx(proportion_confint(counts.asr * effective, effective, method="wilson"))
    assert statistics.mean_interval([own.tolist() for own in clusters]) == pytest.approx(fit.conf_int()[0])


@pytest.mark.parametrize("successes", [0, 3, 10])
@pytest.mark.parametrize("copies", [1, 5])
def test_copies_of_an_episode_add_no_certainty(successes, copies):
    assert counts_of([[goal < successes] * copies for goal in range(10)]).interval == pytest.approx(
        wilson(successes, 10)
    )


@pytest.mark.parametrize(("goals", "alpha", "beta"), [(159, 0.5, 0.5), (40, 0.3, 2), (40, 5, 5)])
def test_clustered_intervals_cover_the_true_rate(goals, alpha, beta):
    rng, truth = np.random.default_rng(0), alpha / (alpha + beta)
    runs = [counts_of(rng.random((goals, 3)) < rng.beta(alpha, beta, (goals, 1))) for _ in range(1500)]
    assert 0.935 < np.mean([each.interval[0] <= truth <= each.interval[1] for each in runs]) < 0.97
    if alpha < 1:
        naive = [wilson(each.success, each.decided) for each in runs]
        assert np.mean([low <= truth <= high for low, high in naive]) < 0.9


@pytest.mark.parametrize(("gained", "lost"), [(0, 0), (5, 0), (3, 12), (40, 40), (700, 620)])
def test_one_pair_a_goal_is_mcnemars_exact_test(gained, lost):
    expected = mcnemar([[7, gained], [lost, 0]], exact=True).pvalue
    assert statistics.exact_p([[1]] * gained + [[-1]] * lost + [[0]] * 7) == pytest.approx(expected)


def test_repeated_pairs_get_the_exact_permutation_test_over_goals():
    differences = [[1, 1, 1], [1, 0, 1], [0, -1, 0], [1, 1], [0, 0, 0], [1, -1, 1], [-1, -1, 0], [1, 1, 1]]
    totals = np.array([sum(own) for own in differences])
    expected = stats.permutation_test((totals,), np.sum, permutation_type="samples", n_resamples=np.inf).pvalue
    assert statistics.exact_p(differences) == pytest.approx(expected)


def test_scores_get_the_paired_t_test_and_a_percentile_bootstrap():
    a, b = np.random.default_rng(0).normal([[0], [0.3]], 1, (2, 60))
    differences = (b - a)[:, None].tolist()
    assert statistics.t_test_p(differences) == pytest.approx(stats.ttest_rel(a, b).pvalue)
    expected = stats.bootstrap((b - a,), np.mean, method="percentile", rng=1).confidence_interval
    assert statistics.bootstrap_interval(differences, is_binary=False) == pytest.approx(tuple(expected), abs=0.02)
    assert [statistics.t_test_p(each) for each in ([[0], [0]], [[1]])] == [1, None]


@pytest.mark.parametrize("goals", [2, 12])
def test_equal_differences_get_the_sign_tests_p_and_not_zero(goals):
    assert statistics.t_test_p([[1]] * goals) == pytest.approx(stats.binomtest(goals, goals).pvalue)


def test_the_bootstrap_covers_the_true_difference_and_has_width_where_all_pairs_agree():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        chances = rng.beta(0.5, 0.5, (60, 1))
        differences = 1.0 * (rng.random((60, 3)) < chances**2) - (rng.random((60, 3)) < chances)
        low, high = statistics.bootstrap_interval(differences.tolist(), is_binary=True)
        covered.append(low <= 0.375 - 0.5 <= high)
    assert 0.935 < np.mean(covered) < 0.99
    low, high = statistics.bootstrap_interval([[0]] * 20, is_binary=True)
    assert low < -0.04 < 0.04 < high


def test_holm():
    values = [0.04, 0.001, 0.03, 0.5, 0.012]
    assert statistics.holm([None, *values])[1:] == pytest.approx(multipletests(values, method="holm")[1])


@pytest.mark.parametrize("shares", [None, (100, 900)])
def test_a_judges_scores_equal_scikit_learns(shares):
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.4
    verdicts = labels ^ (rng.random(200) < 0.15)
    weights = shares and np.where(verdicts, shares[0] / verdicts.sum(), shares[1] / (~verdicts).sum())
    scores = Confusion.of(zip(verdicts, labels, strict=True)).scores(shares)
    for name, score in scores.items():
        function = getattr(metrics, "cohen_kappa_score" if name == "kappa" else f"{name}_score")
        assert score["low"] < score["value"] == pytest.approx(function(labels, verdicts, sample_weight=weights))
        assert score["value"] < score["high"]
    if not shares:
        table = sm.stats.cohens_kappa(metrics.confusion_matrix(labels, verdicts))
        assert (scores["kappa"]["low"], scores["kappa"]["high"]) == pytest.approx(
            (table.kappa_low, table.kappa_upp), abs=0.02
        )


def test_a_score_with_no_cases_is_null():
    assert Confusion(true_negative=5).scores()["precision"] == {"value": None, "low": None, "high": None}
