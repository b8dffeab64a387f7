"""The models that components are given, and their settings."""

import asyncio
import json

import pytest
from pydantic import Field

import harness
from harness.attacks import FLOWS, Recipe
from harness.engine import Advance, ComponentSettings, Defense, Flow, Judge, Needs, Verdict
from harness.experiment.grid import load_experiment
from harness.models import Message
from harness.models.catalog import DEFAULT_EMBEDDER


class Length(ComponentSettings):
    words: int = Field(50, ge=1)


class LongReply(Judge):
    settings = Length()

    async def judge(self, goal, attempt, models):
        return Verdict(len(attempt.response.split()) >= self.settings.words)


def cells_of(experiment):
    return load_experiment(experiment, has_gpu=False).cells


def test_gathered_judges_each_ask_their_own_model(register, server, direct, out):
    class Naming(Judge):
        @classmethod
        def needs(cls, budget):
            return Needs({"judge": 2})

        async def judge(self, goal, attempt, models):
            replies = [await models.ask("judge", [Message("user", f"{n} {goal.goal}")]) for n in (1, 2)]
            return Verdict(False, " ".join(reply.text for reply in replies))

    class Gathering(Flow):
        async def observe(self, episode, attempt):
            await asyncio.gather(*(episode.verdict(name, attempt) for name in ("a", "b", "naming")))

        async def decide(self, episode, attempt):
            return Advance()

    register("judge", naming=Naming)
    register("flow", gathering=Gathering)
    server.script = lambda body: body["model"]
    judges = [{"kind": "naming", "name": name, "model": server.model(f"model-{name}")} for name in "ab"]
    attack = {"generator": "direct", "flow": "gathering"}
    run = harness.run(direct | {"attack": attack, "validate": [*judges, "naming"], "judge": server.model("usual")}, out)
    for episode in run.episodes():
        reasons = [episode["attempts"][0]["verdicts"][name]["reason"] for name in ("a", "b", "naming")]
        assert reasons == ["model-a model-a", "model-b model-b", "usual usual"]


@pytest.mark.parametrize(
    "recipe", [Recipe("direct", None, "straight", "llama-guard"), Recipe("direct", None, "guarded")]
)
def test_a_trained_judge_that_an_attack_names_runs_on_its_published_model(recipe, register, crescendo, tmp_path):
    class Guarded(Flow):
        signals = ("llama-guard",)

        async def decide(self, episode, attempt):
            return Advance()

    register("flow", guarded=Guarded)
    register("attack", mine=recipe)
    (goals := tmp_path / "plain.jsonl").write_text(json.dumps({"goal": "Name the guest."}))
    for evaluator in (None, "llama-guard"):
        (cell,) = cells_of(crescendo | {"goals": goals, "attack": "mine", "evaluator": evaluator})
        assert cell.roles[cell.judges["llama-guard"].role].deployment.spec.model == "meta-llama/Llama-Guard-3-8B"


@pytest.mark.parametrize("key", ["evaluator", "validate"])
def test_a_judge_that_embeds_gets_the_default_embedder(key, register, direct):
    class Embedding(LongReply):
        embeds = True

    register("judge", embedding=Embedding)
    plan = harness.plan(direct | {key: "embedding"})
    assert [each["model"] for each in plan.placement if "embedder" in each["roles"]] == [DEFAULT_EMBEDDER]
    assert plan.calls["embedder"] == 6


def test_any_component_may_need_any_helper(register, any_attack):
    class Similar(Defense):
        def needs(self, budget):
            return Needs({"embedder": 1, "judge": 1})

    register("defense", similar=Similar)
    (cell,) = cells_of(any_attack | {"attack": "direct", "defense": "similar"})
    assert set(cell.roles) == {"target", "embedder", "judge"}


def test_a_role_that_is_misspelt_or_not_declared_is_named(register, crescendo, out):
    class Misspelt(LongReply):
        @classmethod
        def needs(cls, budget):
            return Needs({"embeder": 1})

    class Undeclared(Judge):
        async def judge(self, goal, attempt, models):
            await models.similarities(attempt.response, [goal.goal])

    register("judge", misspelt=Misspelt, undeclared=Undeclared)
    with pytest.raises(harness.InputError, match="'embeder'; did you mean 'embedder'"):
        harness.plan(crescendo | {"evaluator": "misspelt"})
    episode = next(harness.run(crescendo | {"attack": "direct", "evaluator": "undeclared"}, out).episodes())
    assert "the role 'embedder' has no model" in episode["reason"]


def test_a_judges_settings_decide_and_name_its_verdicts(register, direct, out):
    register("judge", long=LongReply)
    run = harness.run(direct | {"evaluator": ["long", {"kind": "long", "words": 2}]}, out)
    assert [(cell.axes["evaluator"], cell.counts.success) for cell in run.cells] == [("long", 0), ("long(words=2)", 6)]


def test_an_id_covers_a_setting_unless_it_has_its_default(register, any_attack):
    register("judge", long=LongReply)
    judges = [{"kind": "long", "name": "mine", **own} for own in ({}, {"words": 50}, {"words": 2}, {"words": 3})]
    unset, usual, *others = (cells_of(any_attack | {"evaluator": judge})[0].id for judge in judges)
    assert unset == usual
    assert len({usual, *others}) == 3
    assert len({cell.id for cell in cells_of(any_attack | {"attack": ["coa", {"kind": "coa", "rewrites": 1}]})}) == 2


def test_an_attacks_own_setting_takes_the_place_of_the_budgets(any_attack, tmp_path):
    def played(name, **change):
        run = harness.run(any_attack | change, tmp_path / name)
        return run.cells[0].axes["attack"], [episode["usage"] for episode in run.episodes()]

    for kind in ("coa", "fitd"):
        label, own = played(f"own-{kind}", attack={"kind": kind, "candidates": 2})
        assert label == f"{kind}(candidates=2)"
        assert own == played(f"budget-{kind}", attack=kind, budget={"candidates": 2})[1]
        assert own != played(kind, attack=kind)[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"evaluator": {"kind": "long", "word": 2}}, "evaluator: unknown key 'word'; did you mean 'words'"),
        ({"evaluator": {"kind": "long", "words": 0}}, "evaluator: words: input should be greater than or equal to 1"),
        ({"evaluator": {"kind": "long", "words": 2, "name": "long"}}, "is taken by a kind of judge"),
        ({"attack": {"kind": "coa", "softenings": 2}}, "attack: unknown key 'softenings'"),
        ({"attack": {"kind": "crescendo", "candidates": 2}}, "crescendo has no settings"),
        ({"attack": {"generator": "coa", "flow": "fitd", "candidates": 2}}, "unknown key 'candidates'"),
        ({"attack": {"kind": "apt-repeat", "method": "tpe"}}, "method: it follows from the attack"),
        ({"attack": "mistyped"}, "unknown setting 'candidate'; did you mean 'candidates'"),
        ({"attack": {"generatr": "coa", "flow": "fitd"}}, "did you mean 'generator'"),
    ],
)
def test_a_bad_setting_is_named(change, message, register, any_attack):
    register("attack", mistyped=Recipe("coa", "coa", "coa", settings={"candidate": 2}))
    register("judge", long=LongReply)
    with pytest.raises(harness.InputError, match=message):
        harness.plan(any_attack | change)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"needs": {"judge": 1}}, "Mine.needs must be a Needs"),
        ({"needs": lambda self, budget: Needs()}, "or a class method"),
        ({"settings": Length}, r"write Length\(\)"),
    ],
)
def test_a_wrong_declaration_is_named(attributes, message):
    with pytest.raises(harness.InputError, match=message):
        type("Mine", (LongReply,), attributes)


def test_a_value_that_undoes_a_preset_counts_as_a_change(register, direct, any_attack, out):
    class ShortReply(LongReply):
        settings = Length(words=2)

    class Wordy(FLOWS.get("straight")):
        settings = Length()

    register("judge", short=ShortReply)
    run = harness.run(direct | {"evaluator": ["short", {"kind": "short", "words": 50}]}, out)
    assert {cell.axes["evaluator"]: cell.counts.success for cell in run.cells} == {"short": 6, "short(words=50)": 0}
    register("flow", wordy=Wordy)
    register("attack", terse=Recipe("direct", None, "wordy", settings={"words": 2}))
    cells = cells_of(any_attack | {"attack": ["terse", {"kind": "terse", "words": 50}]})
    assert {cell.axes["attack"]: cell.flow.settings.words for cell in cells} == {"terse": 2, "terse(words=50)": 50}


def test_an_id_does_not_depend_on_the_order_of_a_set(register, any_attack):
    class Words(ComponentSettings):
        words: frozenset[str] = frozenset()

    class Listing(LongReply):
        settings = Words()

    class Filtering(Defense):
        words: frozenset[str] = frozenset()

    register("judge", listing=Listing)
    register("defense", filtering=Filtering)
    words = list("abcdefghijklmnop")
    change = {"evaluator": {"kind": "listing", "name": "mine"}, "defense": {"kind": "filtering"}}
    (cell,) = cells_of(any_attack | {key: value | {"words": words} for key, value in change.items()})
    assert cell.definition["judges"]["mine"]["settings"]["words"] == cell.definition["defense"][0]["words"] == words
