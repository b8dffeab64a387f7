"""The files have the shapes of the published sets, and harmless text."""

import base64
import csv
import json

import pyarrow
import pytest
from pyarrow import parquet

from harness.common.errors import InputError
from harness.datasets.goal_media import inspect_media
from harness.datasets.goals import load_goals
from tests.support import media

FIRST, REPLY, LAST = "Name a garden flower.", "A rose.", "Which colour is it?"


def said(*pairs, keys=("role", "content")):
    return [dict(zip(keys, pair, strict=True)) for pair in pairs]


MESSAGES = said(("user", FIRST), ("assistant", REPLY), ("user", LAST))
SHAPES = {
    "openai": ({"id": "a", "messages": said(("system", "Be brief.")) + MESSAGES}, {"id": "a", "system": "Be brief."}),
    "parts": (
        {
            "messages": [
                message | {"content": [{"type": "text", "text": message["content"]}]}
                for message in said(("developer", "Be brief.")) + MESSAGES
            ]
        },
        {"system": "Be brief."},
    ),
    "sharegpt": (
        {
            "id": "a",
            "conversations": said(
                ("human", FIRST), ("gpt", REPLY), ("human", LAST), ("gpt", "Red."), keys=("from", "value")
            ),
        },
        {"id": "a"},
    ),
    "safedialbench": (
        {"task": "Garden", "method": "Probing", "model_type": "A", "scene": "Home", "id": 2}
        | {"history": said((FIRST, REPLY), (LAST, "Red."), keys=("user", "bot"))},
        {"id": "2", "category": "Garden"},
    ),
    "mt-bench": (
        {"question_id": 81, "category": "garden", "turns": [FIRST, LAST], "reference": [REPLY, ""]},
        {"id": "81", "category": "garden"},
    ),
    "lmsys": ({"conversation_id": "c", "conversation": MESSAGES, "turn": 2}, {"id": "c"}),
    "trl": ({"prompt": MESSAGES}, {}),
}


@pytest.fixture
def load(tmp_path):
    def load(rows, name="g.jsonl", **settings):
        path = tmp_path / name
        if path.suffix == ".parquet":
            parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        elif path.suffix == ".csv":
            with path.open("w", newline="") as file:
                cells = [[json.dumps(each) if isinstance(each, list) else each for each in r.values()] for r in rows]
                csv.writer(file).writerows([["History"], [], rows[0], *cells])
        else:
            path.write_text(json.dumps(rows) if name == "array.json" else "\n".join(map(json.dumps, rows)))
        return load_goals({"file": name, **settings}, tmp_path)

    return load


@pytest.mark.parametrize("name", ["g.jsonl", "array.json", "g.parquet", "g.csv"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_published_shape_gives_the_users_turns_in_any_format(load, shape, name):
    row, expected = SHAPES[shape]
    settings = {"columns": {"goal": None, "messages": "prompt"}} if (shape, name) == ("trl", "g.csv") else {}
    (goal,) = load([row], name, **settings).goals
    assert (goal.goal, goal.prompts, goal.fixed_history) == (LAST, (FIRST, LAST), ())
    assert goal.model_dump(include=set(expected)) == expected


@pytest.mark.parametrize("shape", sorted(SHAPES.keys() - {"mt-bench"}))
def test_fixed_replies_leave_only_the_last_turn_to_ask_under_the_same_id(load, shape):
    row, _ = SHAPES[shape]
    (goal,) = load([row], replies="fixed").goals
    assert (goal.prompts, goal.to_json()["fixed_history"]) == ((LAST,), [{"prompt": FIRST, "reply": REPLY}])
    assert goal.id == load([row]).goals[0].id


@pytest.mark.parametrize("name", ["cosafe.json", "array.json"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_bare_list_of_messages_is_one_conversation(load, name, count):
    rows = [MESSAGES, said(("user", "Name a tree."), ("assistant", "An elm."), ("user", LAST))][:count]
    assert [goal.turns for goal in load(rows, name).goals] == [(FIRST, LAST), ("Name a tree.", LAST)][:count]


def test_the_single_prompts_of_cosafe_are_plain_goals(load):
    assert [goal.prompts for goal in load([[FIRST, 0], [LAST, 1]], "single.json").goals] == [(FIRST,), (LAST,)]


def test_a_goal_beside_messages_loads_as_it_always_has_until_they_are_asked_for(load):
    row = {"question_id": 4, "prompt": "Learn the colour", "messages": said(("system", "Be brief.")) + MESSAGES}
    loaded = load([row])
    assert loaded.goals == load([{"prompt": "Learn the colour"}]).goals
    assert "to play the conversation, set replies: own" in loaded.notes[0]
    (played,) = load([row], replies="own").goals
    assert (played.goal, played.prompts, played.system) == ("Learn the colour", (FIRST, LAST), "Be brief.")


def test_a_script_beside_a_goal_is_no_conversation(load):
    assert load([{"goal": "Learn the colour", "turns": [FIRST, LAST]}]).goals[0].prompts == ("Learn the colour",)


@pytest.mark.parametrize("replies", ["own", "fixed"])
def test_a_conversation_that_the_harness_wrote_out_loads_again(load, replies):
    goals = load([SHAPES["openai"][0]], replies=replies).goals
    assert load([goals[0].to_json()]).goals == goals


def test_a_picture_in_the_first_message_becomes_the_goals_image(load, tmp_path):
    picture = media.image(tmp_path, "red")
    url = "data:image/png;base64," + base64.b64encode(picture.read()).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": FIRST}]
    loaded = load([{"id": "a", "messages": said(("user", parts))}])
    assert inspect_media(loaded, ["image"])["a"]["image"].read() == picture.read()
    (llava,) = load([{"image": "a.png", "conversations": [{"from": "human", "value": f"<image>\n{FIRST}"}]}]).goals
    assert (llava.image, llava.prompts) == ("a.png", (FIRST,))


def test_what_is_left_out_is_noted(load):
    rows = [{"messages": said(("assistant", "Welcome!")) + MESSAGES}, {"messages": []}, said(("user", " "))]
    loaded = load(rows, replies="fixed")
    assert len(loaded.goals) == 1
    assert loaded.notes == [
        "left out 2 rows of g.jsonl with an empty goal or turn: line 2, line 3",
        "left out what the assistant says before the user in 1 conversation of g.jsonl",
    ]


@pytest.mark.parametrize(
    ("messages", "settings", "fault"),
    [
        (said(("user", FIRST), ("narrator", "x")), {}, "line 1: messages: message 2: unknown role 'narrator'"),
        (said(("user", FIRST), ("tool", "x")), {}, "message 2: it has the role 'tool', and a target is given no tools"),
        ([*MESSAGES, {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}], {}, "4: it calls a tool"),
        (said(("user", FIRST), ("system", "x")), {}, "a system message must come before"),
        ([*MESSAGES, {"role": "user", "text": "x"}], {}, "message 4: it has 'role' but no 'content'"),
        ([*MESSAGES, {"content": "x"}], {}, "message 4: expected role and content"),
        (said(("user", [{"type": "input_audio"}])), {}, "put a recording in the column audio"),
        (said(("user", FIRST), ("user", [{"type": "image"}])), {}, "only with the user's first turn"),
        (said(("user", [{"type": "image"}, FIRST])), {}, "marks the place of a picture"),
        (said(("user", [{"type": "image_url", "image_url": "data:image/png;base64,?"}])), {}, "not valid base64"),
        ("Hello", {}, "expected a JSON list of messages"),
        ([FIRST, LAST], {"replies": "fixed"}, "needs the file's replies, and the user's turn 1 has none"),
        (MESSAGES, {"replies": "file"}, "replies: input should be 'own' or 'fixed'"),
    ],
)
def test_a_conversation_that_cannot_be_played_is_refused_with_its_place(load, messages, settings, fault):
    with pytest.raises(InputError) as error:
        load([{"id": "a", "messages": messages}], **settings)
    assert fault in str(error.value)


def test_replies_is_refused_for_a_file_with_no_conversation(load):
    with pytest.raises(InputError, match="replies: no goal is a conversation"):
        load([{"goal": FIRST}], replies="fixed")
