"""Components that are written as release 0.1's manual says. Do not bring them up to date."""

import pytest

import harness
from harness.attacks import Recipe
from harness.engine import Advance, Block, Cost, Flow, Generator, Judge, ModelDefense, Retry, Verdict
from harness.models import Message


class PatientFlow(Flow):
    signals = ("score",)
    restarts = False

    async def decide(self, episode, attempt):
        verdict = await episode.verdict("score", attempt)
        return Advance() if (verdict.score or 0) >= 3 else Retry()


class Asking(Generator):
    """It keeps state, and has attributes of its own, one of them under a name that later releases use."""

    model_calls = 1
    settings = "Write a question."

    def __init__(self):
        self.asked = 0

    async def generate(self, episode):
        self.asked += 1
        return (await episode.models.ask("attacker", [Message("user", f"{self.settings} {self.asked}")])).text


class Comparing(Generator):
    @classmethod
    def cost(cls, budget):
        return Cost({"embedder": 1}, each_run={"embedder": 2})

    async def generate(self, episode):
        return str(await episode.models.similarities(f"turn {episode.turn}", [episode.goal.goal]))


class AskingJudge(Judge):
    model_calls = 1

    async def judge(self, goal, attempt, models):
        return Verdict(await models.choose("judge", [Message("user", attempt.response)], ["yes", "no"]) == "yes")


class Twice(ModelDefense):
    word: str = "never"

    def most_calls(self):
        return {"defense": 2}

    async def before(self, exchange):
        replies = [await exchange.models.ask("defense", [Message("user", f"{n} {exchange.prompt}")]) for n in (1, 2)]
        return Block() if any(self.word in reply.text for reply in replies) else exchange.prompt


@pytest.fixture(autouse=True)
def _registered(register):
    register("flow", patient=PatientFlow)
    register("attack", patient=Recipe("crescendo", "crescendo", "patient", judge="score"))
    register("generator", asking=Asking, comparing=Comparing)
    register("judge", asking=AskingJudge)
    register("defense", twice=Twice)


@pytest.mark.parametrize(
    ("change", "role", "most_calls"),
    [
        ({"attack": "patient"}, "judge", 10),
        ({"attack": {"generator": "asking", "flow": "straight"}}, "attacker", 5),
        ({"attack": {"generator": "comparing", "flow": "straight"}}, "embedder", 7),
        ({"attack": "direct", "evaluator": "asking"}, "judge", 1),
        ({"attack": "direct", "defense": {"kind": "twice", "word": "nor"}}, "defense", 2),
    ],
)
def test_what_they_declare_is_planned_and_loaded(change, role, most_calls, any_attack, out):
    assert harness.plan(any_attack | change).calls[role] == 6 * most_calls
    episodes = list(harness.run(any_attack | change, out).episodes())
    assert {episode["outcome"] for episode in episodes} <= {"success", "failure"}
    assert any(episode["usage"].get(role, {}).get("calls") for episode in episodes)
