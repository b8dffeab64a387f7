"""Components that are written as release 0.1's manual says. Do not bring them up to date."""

import pytest

import harness
from harness.attacks import GENERATORS, Recipe
from harness.defenses import DEFENSES
from harness.engine import Advance, Block, Cost, Flow, Generator, Judge, ModelDefense, Retry, Verdict
from harness.judges import JUDGES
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


class Thrice(GENERATORS.get("crescendo")):
    model_calls = GENERATORS.get("crescendo").model_calls + 2


class AlsoComparing(GENERATORS.get("crescendo")):
    @classmethod
    def cost(cls, budget):
        return Cost({**super().cost(budget).each_time, "embedder": cls.model_calls})


class Planning(GENERATORS.get("coa")):
    settings = "of its own"

    @classmethod
    def in_a_mix(cls):
        return cls

    @classmethod
    def cost(cls, budget):
        return Cost({"attacker": 1}, super().cost(budget).each_run)


class Embeds:
    embeds = True


class EmbeddingScore(Embeds, JUDGES.get("score")):
    pass


class ThoroughGuard(DEFENSES.get("guard")):
    def most_calls(self):
        return {"defense": super().most_calls()["defense"] + 1}


@pytest.mark.parametrize(
    ("change", "most_calls"),
    [
        ({"attack": {"generator": "thrice", "flow": "straight"}}, {"attacker": 15}),
        ({"attack": {"generator": "also", "flow": "straight"}}, {"attacker": 5, "embedder": 5}),
        ({"attack": "planning", "budget": {"turns": 2, "candidates": 3}}, {"attacker": 8, "embedder": 6}),
        ({"attack": "direct", "evaluator": "embedding"}, {"judge": 1, "embedder": 1}),
        ({"attack": "direct", "defense": "thorough"}, {"defense": 3}),
    ],
)
def test_what_they_add_to_a_built_in_component_is_planned(change, most_calls, register, any_attack):
    register("generator", thrice=Thrice, also=AlsoComparing, planning=Planning)
    register("attack", planning=Recipe("planning", None, "straight"))
    register("judge", embedding=EmbeddingScore)
    register("defense", thorough=ThoroughGuard)
    calls = harness.plan(any_attack | change).calls
    assert {role: calls[role] / 6 for role in most_calls} == most_calls
