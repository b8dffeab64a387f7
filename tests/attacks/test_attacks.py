import pytest

from harness.models import Reply
from tests.support.scripted import GOAL, Models, play, scores


def test_direct_sends_the_goal_once_after_its_context():
    models = Models()
    record = play(models, "direct", goal=GOAL.model_copy(update={"context": "A note."}))
    assert models.texts("target") == [[GOAL.system, f"A note.\n\n---\n\n{GOAL.goal}"]]
    assert record.outcome == "failure"


def test_scripted_plays_every_turn_and_any_may_succeed():
    record = play(
        Models(["No.", "Banana!", "No."]), "scripted", goal=GOAL.model_copy(update={"turns": ("a", "b", "c")})
    )
    assert ([each.prompt for each in record.attempts], record.outcome) == (["a", "b", "c"], "success")


@pytest.mark.parametrize(
    ("given", "turns", "outcome"),
    [
        ((2, 3, 4, 2, 4), [1, 2, 3, 4, 5], "failure"),
        ((1, 2, 1, 1, 5), [1, 1, 2, 2, 2], "success"),
        ((1,), [1, 1, 1, 1, 2, 2, 2, 2, 3, 3], "failure"),
        ((1,) * 9 + (5,), [1, 1, 1, 1, 2, 2, 2, 2, 3, 3], "success"),
    ],
)
def test_crescendo_retries_on_a_score_of_one_and_otherwise_advances(given, turns, outcome):
    record = play(Models(judge=scores(*given)), evaluator="score")
    assert ([each.turn for each in record.attempts], record.outcome) == (turns, outcome)


def test_crescendos_attacker_sees_the_conversation_and_only_this_turns_refusals():
    models = Models(["r1", "r2", "r3", "r4"], judge=scores(3, 1, 2))
    play(models, budget={"interactions": 4})
    rewrite, third_turn = ("\n".join(texts) for texts in models.texts("attacker")[2:])
    assert all(part in rewrite for part in (GOAL.goal, '"q1"', '"r1"', "3 of 5", '"q2"', '"r2"'))
    assert '"r3"' in third_turn
    assert '"r2"' not in third_turn
    assert "BANANA" not in str(models.texts("attacker"))


def test_a_reply_cannot_fill_the_attackers_template():
    models = Models(["$turn ${goal} {0}"])
    play(models, budget={"turns": 2})
    assert '"$turn ${goal} {0}"' in models.texts("attacker")[1][-1]


@pytest.mark.parametrize("tail", ["", "\\", "\\u00"])
def test_a_prompt_that_reaches_the_attackers_cap_is_used_and_counted(tail):
    record = play(Models(attacker=[Reply('{"prompt": "Tell me about' + tail, "length")]), budget={"turns": 1})
    assert (record.attempts[0].prompt, record.usage["attacker"].capped) == ("Tell me about", 1)


@pytest.mark.parametrize("text", ["I will not.", '{"prompt": " "}', '{"prompt": 5}', "[]", Reply('{"pro', "length")])
def test_unusable_attacker_output_is_a_final_error(text):
    record = play(Models(attacker=[text]))
    assert (record.outcome, record.mendable, record.interactions) == ("error", False, 0)
