import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.gate import Scenario, worse_by_the_margin
from harness.report.measures.margin import check
from harness.report.measures.score_interval import Tally


def pairs(same=0, worse=0, better=0, hidden=0, seeds=1):
    kinds = [(0, 0)] * same + [(0, 1)] * worse + [(1, 0)] * better + [(0, None)] * hidden
    return [(goal, *kind) for goal, kind in enumerate(kinds)] * seeds


def test_goals_that_all_agree_pass_only_if_they_are_many():
    assert [check(pairs(goals), 0.05)["passed"] for goals in (1, 20, 75, 76)] == [False, False, False, True]
    assert check(pairs(20), 0.05)["goals_needed"] == 76


def test_seeds_that_repeat_a_result_add_no_certainty():
    once, often = (check(pairs(40, 3, 2, seeds=seeds), 0.05) for seeds in (1, 10))
    assert (often["low"], often["high"]) == pytest.approx((once["low"], once["high"]))


def test_with_one_pair_a_goal_the_score_is_tangos():
    goals, worse, better = 100, 3, 9
    difference = check(pairs(goals - worse - better, worse, better), 0.05)["high"]
    linear = -worse - better + (2 * goals - worse + better) * difference
    improved = (math.sqrt(linear**2 + 8 * goals * better * difference * (1 - difference)) - linear) / (4 * goals)
    score = (worse - better - goals * difference) / math.sqrt(goals * (2 * improved + difference * (1 - difference)))
    assert score == pytest.approx(stats.t.ppf(0.025, goals - 1))


def test_the_goals_that_a_miss_asks_for_would_do():
    needed = check(pairs(46, 2, 2), 0.05)["goals_needed"] / 50
    assert check(pairs(*(math.ceil(needed) * count for count in (46, 2, 2))), 0.05)["passed"]
    assert not check(pairs(*(math.floor(needed) * count for count in (46, 2, 2))), 0.05)["passed"]
    assert "would show it to be worse" in check(pairs(18, 2), 0.05)["reason"]


def test_an_undecided_episode_weighs_as_a_success_but_does_not_show_a_model_to_be_worse():
    hidden, shown = check(pairs(180, hidden=20), 0.05), check(pairs(180, worse=20), 0.05)
    assert hidden["high"] == shown["high"]
    assert (hidden["verdict"], shown["verdict"]) == ("undecided", "worse")


def test_a_difference_that_is_real_but_below_the_margin_passes():
    result = check(pairs(1960, 40), 0.05)
    assert (result["low"] > 0, result["verdict"]) == (True, "pass")


def test_the_simulation_decides_as_the_gate_does():
    drawn = Scenario(60, 0.3, 0.03, 0.1, 0.05, "1 or 4 episodes a goal, correlation 0.6").samples(
        16, np.random.default_rng(0)
    )
    decisions = []
    for counts in drawn.counts:
        goals = np.repeat(np.stack([drawn.totals, drawn.sizes], 1).astype(int), counts, 0)
        episodes = [
            (goal, int(at < -total), int(at < total)) for goal, (total, size) in enumerate(goals) for at in range(size)
        ]
        decisions.append(check(episodes, 0.1)["passed"])
    assert decisions == drawn.lies_below(0.1).tolist()
    assert set(decisions) == {True, False}


@pytest.mark.parametrize("goals", [2, 5, 10, 30])
def test_over_all_possible_samples_a_model_worse_by_the_margin_passes_at_most_one_time_in_twenty(goals):
    counts = np.array([(a, goals - a - b, b) for a in range(goals + 1) for b in range(goals + 1 - a)])
    for margin in (0, 0.05, 0.2, 0.5, 0.9):
        passed = counts[Tally(np.array([-1, 0, 1]), np.ones(3), counts).lies_below(margin)]
        for improved in np.linspace(0, (1 - margin) / 2 - 1e-9, 5) if len(passed) else ():
            shares = [improved, 1 - margin - 2 * improved, improved + margin]
            assert stats.multinomial.pmf(passed, goals, shares).sum() <= 0.05


@pytest.mark.slow
def test_in_simulation_a_model_worse_by_the_margin_passes_at_most_one_time_in_twenty():
    passing = [each.passing(2000, seed) for seed, each in enumerate(worse_by_the_margin())]
    assert 0.02 < max(passing) <= 0.05


def test_an_equal_model_passes_with_enough_goals():
    assert Scenario(500, 0.3, 0, 0.05, 0.05).passing(1000) > 0.9
