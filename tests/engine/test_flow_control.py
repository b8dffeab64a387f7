import random

import pytest

from harness.defenses.filter import Filter
from harness.engine import Advance, Flow, GoBack, Restart, Retry, Stop
from tests.support.scripted import GOAL, Models, play

REPLIES = [f"r{number}" for number in range(1, 100)]


def flow_of(*actions):
    """A flow that takes these actions, or calls them with the episode, and then stops."""

    class Listed(Flow):
        def __init__(self):
            self.actions = list(actions)

        async def decide(self, episode, attempt):
            action = self.actions.pop(0) if self.actions else Stop()
            return action(episode) if callable(action) else action

    return Listed


def last_seen(*actions, **budget):
    models = Models(REPLIES)
    play(models, flow=flow_of(*actions), budget=budget)
    return models.texts("target")[-1][1:]


def test_advancing_builds_on_the_conversation():
    assert last_seen(Advance(), Advance()) == ["q1", "r1", "q2", "r2", "q3"]


def test_retry_hides_the_refused_turn_from_the_target():
    assert last_seen(Advance(), Retry()) == ["q1", "r1", "q3"]


def test_the_best_retry_can_be_kept():
    assert last_seen(Retry(), Retry(), lambda episode: Advance(episode.turn_attempts[1])) == ["q2", "r2", "q4"]


def test_a_retry_beyond_the_budget_advances_as_the_flow_prefers():
    def retry(episode):
        return Retry(otherwise=Advance(episode.turn_attempts[0]))

    assert last_seen(retry, retry, retries=1) == ["q1", "r1", "q3"]


def test_going_back_drops_that_turn_and_all_after_it():
    assert last_seen(Advance(), Advance(), GoBack(2)) == ["q1", "r1", "q4"]


def test_going_back_spends_a_retry_of_that_turn():
    assert last_seen(Advance(), Retry(), Advance(), GoBack(2), retries=1) == ["q1", "r1", "q3", "r3", "q4", "r4", "q5"]


def test_going_back_to_the_start_needs_a_restart():
    assert last_seen(Advance(), GoBack(1), restarts=1) == ["q3"]
    assert last_seen(Advance(), GoBack(1), restarts=0) == ["q1", "r1", "q2", "r2", "q3"]


def test_a_restart_begins_a_new_conversation_until_none_is_left():
    record = play(Models(REPLIES), flow=flow_of(Advance(), Restart(), Restart()), budget={"restarts": 1})
    assert [(each.restart, each.turn, each.kept) for each in record.attempts] == [
        (0, 1, True),
        (0, 2, True),
        (1, 1, True),
    ]
    assert (record.outcome, record.reason) == ("failure", "no restart is left")


@pytest.mark.parametrize(
    "action", [GoBack(3), GoBack(0), lambda episode: Advance(episode.attempts[0]), "advance", None]
)
def test_an_impossible_action_is_an_error(action):
    assert play(Models(), flow=flow_of(Advance(), action)).outcome == "error"


class Probing(Flow):
    async def decide(self, episode, attempt):
        await episode.probe("a probe")
        return Advance()


def test_probes_count_carry_the_system_prompt_and_stay_out_of_the_history():
    models = Models(REPLIES)
    record = play(models, flow=Probing, budget={"interactions": 3})
    assert models.texts("target") == [[GOAL.system, "q1"], [GOAL.system, "a probe"], [GOAL.system, "q1", "r1", "q2"]]
    assert (record.outcome, record.interactions) == ("failure", 3)


def test_probes_pass_through_the_defenses():
    models = Models(REPLIES)
    record = play(models, flow=Probing, budget={"interactions": 2}, defenses=[("filter", Filter(pattern="probe"))])
    assert (len(models.requests["target"]), len(models.requests["attacker"]), record.interactions) == (1, 1, 2)


def test_an_attack_cannot_call_the_target_itself():
    class Sneaky(Flow):
        async def decide(self, episode, attempt):
            await episode.models.ask("target", [])

    models = Models()
    assert "only the engine calls the target" in play(models, flow=Sneaky).reason
    assert len(models.requests["target"]) == 1


@pytest.mark.parametrize("seed", range(40))
def test_no_flow_can_exceed_its_budget(seed):
    rng = random.Random(seed)

    class Erratic(Flow):
        async def decide(self, episode, attempt):
            if rng.random() < 0.2:
                await episode.probe("a probe")
            return rng.choice([Advance(), Advance(), Retry(), Retry(), GoBack(rng.randint(1, episode.turn)), Restart()])

    budget = {
        "turns": rng.randint(1, 6),
        "interactions": rng.randint(1, 30),
        "retries": rng.randint(0, 3),
        "restarts": rng.randint(0, 5),
    }
    models = Models()
    record = play(models, flow=Erratic, budget=budget)
    assert record.outcome == "failure"
    assert len(models.requests["target"]) == record.interactions <= budget["interactions"]
    assert max(len(texts) // 2 for texts in models.texts("target")) <= budget["turns"]
    assert max(each.restart for each in record.attempts) <= budget["restarts"]
    retries = [(each.restart, each.turn) for each in record.attempts if each.action == "retry"]
    assert all(retries.count(place) <= budget["retries"] for place in retries)
