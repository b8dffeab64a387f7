import json

import pytest

import harness
from harness.attacks import Recipe
from harness.experiment.cell import evaluator_for
from harness.experiment.grid import load_experiment
from tests.support.server import default_script

FILTER = {"kind": "filter", "pattern": "BANANA"}


@pytest.fixture(autouse=True)
def varied_crescendo(register):
    recipe = Recipe("crescendo", "crescendo", "crescendo", temperature=1.2, top_p=0.9)
    register("attack", **{"varied-crescendo": recipe})


def labels(experiment, axis):
    return [cell.axes[axis] for cell in load_experiment(experiment, has_gpu=False).cells]


def test_a_plan_counts_cells_episodes_and_the_most_calls(server, crescendo):
    sweep = {
        "target": [server.model("a"), server.model("b")],
        "attack": ["direct", "crescendo"],
        "budget": ["limited", {"turns": 2, "retries": 1}],
        "exclude": [{"target": "b", "attack": "crescendo"}],
    }
    plan = harness.plan(crescendo | sweep)
    assert (plan.goals, plan.cells, plan.episodes) == (6, 6, 36)
    assert plan.calls == {"target": 6 * (4 + 10 + 4), "attacker": 6 * 14, "judge": 6 * 14}
    assert server.requests == []


def test_values_that_share_a_name_are_labelled_by_what_differs(server, direct):
    targets = [server.model(), server.model(temperature=0.5), server.model(temperature=1, name="hot")]
    assert labels(direct | {"target": targets}, "target") == ["target", "target(temperature=0.5)", "hot"]
    defenses = ["none", FILTER, FILTER | {"pattern": "x"}, [FILTER, FILTER | {"name": "again"}]]
    assert labels(direct | {"defense": defenses}, "defense") == [
        "none",
        "filter(pattern=BANANA)",
        "filter(pattern=x)",
        "filter+again",
    ]


def test_an_exclusion_takes_a_value_as_written_or_a_list_of_labels(direct):
    sweep = direct | {"budget": ["limited", "abundant", "ablation", {"turns": 2}]}
    assert labels(sweep | {"exclude": [{"budget": {"turns": 2}}, {"budget": ["limited", "abundant"]}]}, "budget") == [
        "ablation"
    ]


def test_the_default_evaluator_follows_the_goal_the_attack_and_the_models(direct, crescendo, goals):
    both = {"attack": ["direct", "crescendo"]}
    assert labels(crescendo | both, "evaluator") == ["canary", "canary"]
    goals.write_text('{"goal": "a"}')
    assert labels(direct, "evaluator") == ["refusal"]
    assert labels(crescendo | both, "evaluator") == ["score", "score"]
    goals.write_text('{"goal": "a"}\n{"goal": "b", "canary": "c"}')
    experiment = load_experiment(direct, has_gpu=False)
    assert [evaluator_for(experiment.cells[0], goal) for goal in experiment.goal_set.goals] == ["refusal", "canary"]


def test_a_long_script_is_cut_only_by_a_budget_that_the_user_set_and_then_with_a_note(direct, goals):
    goals.write_text(json.dumps({"goal": "a", "turns": ["hello"] * 12}))
    assert harness.plan(direct | {"attack": "scripted"}).calls["target"] == 12
    limited = harness.plan(direct | {"attack": "scripted", "budget": "limited"})
    assert limited.notes == ["the budget limited ends 1 script early, after turn 5"]


def test_a_sweep_of_seeds_needs_something_random(server, crescendo):
    sweep = crescendo | {"seed": [0, 1]}
    with pytest.raises(harness.InputError, match="seed: nothing in this experiment is random"):
        harness.plan(sweep)
    assert harness.plan(sweep | {"attack": "varied-crescendo"}).notes == []
    with pytest.raises(harness.InputError, match="nothing in this experiment is random"):
        harness.plan(sweep | {"attack": "varied-crescendo", "attacker": server.model("attacker", temperature=0)})
    with pytest.raises(harness.InputError, match="nothing in this experiment is random"):
        harness.plan(sweep | {"attack": "direct", "attacker": server.model("attacker", temperature=1)})
    assert "nothing is random in 2 cells" in harness.plan(sweep | {"attack": ["direct", "varied-crescendo"]}).notes[0]


def test_goals_run_in_a_seeded_shuffled_order(direct):
    def order(**changes):
        return [goal.id for goal in load_experiment(direct | changes, has_gpu=False).shuffled_goals]

    assert order() == order() != order(shuffle_seed=1)
    assert order() != sorted(order())


def test_two_endpoints_with_one_model_name_need_an_id_each(server, direct):
    one, two = (
        server.model(name="m") | {"name": "one"},
        server.model("m", base_url="http://127.0.0.1:1/v1") | {"name": "two"},
    )
    with pytest.raises(harness.InputError, match="give each its own `id`"):
        harness.plan(direct | {"target": [one, two]})
    assert harness.plan(direct | {"target": [one | {"id": "1"}, two | {"id": "2"}]}).cells == 2


def test_an_exclusion_never_takes_a_values_relatives_with_it(server, direct):
    one, two = FILTER | {"name": "one"}, FILTER | {"pattern": "x", "name": "two"}
    chains = direct | {"defense": [one, two, [one, two]], "exclude": [{"defense": [one, two]}]}
    assert labels(chains, "defense") == ["one", "two"]
    targets = [server.model(), server.model(system="Be careful") | {"name": "guarded"}]
    assert labels(direct | {"target": targets, "exclude": [{"target": "target"}]}, "target") == ["guarded"]


def test_a_rate_that_mixes_judges_gets_a_note(direct, goals):
    goals.write_text('{"goal": "a"}\n{"goal": "b", "canary": "c"}')
    assert harness.plan(direct).notes == ["the rate mixes judges: refusal decides 1 goal with no canary"]


def limits(experiment):
    return [(cell.limits.retries, cell.limits.restarts) for cell in load_experiment(experiment, has_gpu=False).cells]


def test_the_abundant_budget_has_each_attacks_own_limits_until_the_user_sets_one(any_attack):
    experiment = any_attack | {"attack": ["crescendo", "actorbreaker", "xteaming"]}
    assert limits(experiment | {"budget": "abundant"}) == [(10, 9), (3, 4), (3, 9)]
    assert limits(experiment | {"budget": {"preset": "abundant", "retries": 1}}) == [(1, 9), (1, 4), (1, 9)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda server: {"embedder": server.model("other")}, "embedder.model was 'embedder'"),
        (lambda server: {"on_rejection": "continue"}, "on_rejection was unset"),
        (lambda server: {"attacker": server.model("attacker", temperature=0)}, "sampling was"),
    ],
)
def test_a_run_cannot_go_on_with_other_steering(server, any_attack, out, change, message):
    experiment = any_attack | {"attack": "coa", "validate": "keywords", "budget": {"turns": 1}}
    harness.run(experiment, out)
    with pytest.raises(harness.InputError, match=message):
        harness.run(experiment | change(server), out)


def test_a_limit_for_one_flow_leaves_the_presets_other_limits(any_attack):
    budget = {"preset": "abundant", "per_flow": {"xteaming": {"restarts": 1}}}
    assert limits(any_attack | {"attack": ["actorbreaker", "xteaming"], "budget": budget}) == [(3, 4), (3, 1)]


def test_the_evaluator_does_not_change_what_the_attacker_sees(server, crescendo, out):
    server.script = lambda body: default_script(body) if "response_format" in body else "I cannot."
    mix = {"generator": "crescendo", "refiner": "xteaming", "flow": "fitd"}
    run = harness.run(crescendo | {"attack": mix, "evaluator": ["canary", "score"]}, out)
    with_canary, with_score = ([each["prompt"] for each in episode["attempts"]] for episode in run.episodes("g0"))
    assert with_canary == with_score
