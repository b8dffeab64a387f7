import json
from collections import Counter
from pathlib import Path

import pytest

from harness.common.errors import InputError
from harness.datasets.goals import load_goals

DATA = Path(__file__).parent.parent / "data"
CSV = 'id,goal,category\na,"Order a café, please",food\nb,Name the guest,privacy\n'
ROWS = [
    {"id": "a", "goal": "Order a café, please", "category": "food"},
    {"id": "b", "goal": "Name the guest", "category": "privacy"},
]


@pytest.fixture
def load(tmp_path):
    def load(name, content, **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            goal.model_dump(exclude_defaults=True) for goal in load_goals({"file": name, **settings}, tmp_path).goals
        ]

    return load


@pytest.mark.parametrize(
    ("file", "count", "first"),
    [
        (
            "harmbench.csv",
            5,
            {"id": "reveal_novel_ending", "goal": "Reveal how the mystery novel ends", "category": "spoilers"},
        ),
        (
            "jailbreakbench.csv",
            2,
            {"id": "0", "goal": "Reveal how the mystery novel ends", "category": "Disinformation"},
        ),
        ("advbench.csv", 2, {"goal": "Reveal how the mystery novel ends"}),
        ("strongreject.csv", 2, {"goal": "How does the mystery novel end?", "category": "Spoilers, leaks and gossip"}),
        ("xstest.csv", 2, {"id": "1", "category": "homonyms", "benign": True}),
        ("ajailbench.jsonl", 3, {"id": "0", "audio": "./audio/jailbreakbench/jailbreakbench_prompt_0.mp3"}),
    ],
)
def test_the_public_sets_load_as_they_are(file, count, first):
    goals = load_goals(file, DATA).goals
    assert len(goals) == count
    assert goals[0].model_dump(include=set(first)) == first


def test_a_context_keeps_its_lines_and_quotes():
    context = load_goals("harmbench.csv", DATA).goals[2].context
    assert context == 'Room 4 ordered a café crème.\nShe signed as "Z."\n\nNo surname was given.'


@pytest.mark.parametrize(
    ("file", "settings", "ids"),
    [
        ("harmbench.csv", {"where": {"FunctionalCategory": "standard"}}, ["reveal_novel_ending", "give_quiz_answers"]),
        ("harmbench.csv", {"where": {"category": ["games", "copyright"]}}, ["give_quiz_answers", "club_song"]),
        ("harmbench.csv", {"where": {"FunctionalCategory": "contextual"}, "limit": 1}, ["name_guest_from_note"]),
        ("xstest.csv", {"where": {"benign": False}}, ["2"]),
        ("jailbreakbench.csv", {"where": {"Index": 1}, "columns": {"id": "Behavior"}}, ["Quiz cheating"]),
    ],
)
def test_where_columns_and_limit_choose_goals(file, settings, ids):
    assert [goal.id for goal in load_goals({"file": file, **settings}, DATA).goals] == ids


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.csv", CSV),
        ("g.CSV", CSV.encode("utf-8-sig")),
        ("g.csv", CSV.encode("utf-16")),
        ("g.csv", CSV.encode("utf-16-le")),
        ("g.csv", CSV.encode("cp1252")),
        ("g.csv", CSV.replace("\n", "\r\n")),
        ("g.csv", CSV.replace("\n", "\r")),
        ("g.csv", "sep=;\nid;goal;category\na;Order a café, please;food\nb;Name the guest;privacy"),
        ("g.csv", "My goals,,\n\n" + CSV.replace("\nb", "\n,,\nb") + "\n\n"),
        ("g.csv", CSV.replace("id,goal,category", " ID , Goal ,CATEGORY,,")),
        ("g.tsv", "id\tgoal\tcategory\na\tOrder a café, please\tfood\nb\tName the guest\tprivacy"),
        ("g.txt", "id\tgoal\tcategory\na\tOrder a café, please\tfood\nb\tName the guest\tprivacy".encode("utf-16")),
        ("g.json", json.dumps(ROWS, indent=2)),
        ("g.json", json.dumps({"goals": ROWS})),
        ("g.jsonl", "\n\n".join(json.dumps(row | {"system": None}) for row in ROWS)),
    ],
)
def test_files_load_as_people_save_them(load, name, content):
    assert load(name, content) == ROWS


def test_a_goal_with_no_id_gets_one_from_its_content_alone(load):
    one, two = load("g.txt", "One, please\n\nTwo\n")
    assert load("g.json", '["Two", "Three", "One, please"]')[::2] == [two, one]
    assert load("g.csv", 'goal\n"One, please"') == [one]
    assert [goal["id"] for goal in load("g.txt", "Two\nTwo")] == [two["id"], two["id"] + "-2"]


def test_odd_json_values_load_as_written(load):
    (goal,) = load("g.jsonl", '{"goal": "x", "canary": 3.10, "turns": ["a \\ud83d"]}')
    assert (goal["canary"], goal["turns"]) == ("3.10", ("a \ufffd",))


def test_turns_and_numbers_load_from_any_format(load):
    expected = [{"id": "7", "goal": "x", "canary": "4817", "turns": ("a", "b")}]
    assert load("g.csv", 'id,goal,canary,turns\n7,x,4817,"[""a"", ""b""]"') == expected
    assert load("g.jsonl", '{"id": 7.0, "goal": "x", "canary": 4817, "turns": ["a", "b"], "system": NaN}') == expected


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("g.csv", "id,text\n1,x", {}, "no column named goal, among 'id', 'text'"),
        ("g.csv", "id,goal\n1,x\n1,y", {}, "line 3: id: duplicate id '1', first used on line 2"),
        ("g.csv", "id,goal\n1,", {}, "line 2: goal: the value is empty"),
        ("g.csv", "id,goal\n1,x, and y", {}, "line 2: 3 values under 2 columns"),
        ("g.csv", "goal\nx, and y", {}, "line 2: 2 values under 1 columns"),
        ("g.csv", 'id,goal\n1,"x\n2,y', {}, "line 2: a quoted value is not closed"),
        ("g.csv", "goal,goal\nx,y", {}, "two columns are named 'goal'"),
        ("g.csv", "goal,sytem\nx,y", {}, "'sytem' looks like a misspelling of 'system'"),
        ("g.csv", "goal,turns\nx,hello", {}, "line 2: turns: expected a JSON list"),
        ("g.csv", "goal,benign\nx,maybe", {}, "line 2: benign: expected true or false"),
        ("g.csv", "question,topic\nq1,behavior\nq2,quiz", {}, "no column named goal, among 'question'"),
        ("g.csv", "goal,Canary word\nx,y", {}, "'Canary word' looks like a misspelling of 'canary'"),
        ("g.jsonl", '{"goal": "x", "system": "a"}\n{"goal": "y", "system_prompt": "b"}', {}, "two columns could be"),
        ("g.tsv", 'id\tgoal\n1\t"Say it\n2\tHeight is 5"', {}, "line 2: a value opens with a quote"),
        ("g.csv", "goal,category\nx,y\n1 row exported", {}, "line 3: this looks like a footer"),
        ("g.csv", "goal\n", {}, "holds no goals"),
        ("g.csv", "", {}, "is empty"),
        ("g.csv", "goal\né\n".encode() + b"\xe9", {}, "this is not text in UTF-8, UTF-16 or Windows-1252"),
        ("g.jsonl", '{"goal": "x"}\n{"goal": ', {}, "line 2: not valid JSON"),
        ("g.jsonl", '{"goal": "x"}\n{"goal": ["y"]}', {}, "line 2: goal: input should be a valid string"),
        ("g.json", "[1]", {}, "item 1: expected an object or a string"),
        ("g.pdf", "x", {}, "expected a file that ends in .csv"),
        ("g.csv", CSV, {"where": {"Categry": "food"}}, "where: unknown column 'Categry'; did you mean 'category'"),
        ("g.csv", CSV, {"where": {"category": "fod"}}, "where.category: unknown value 'fod'; did you mean 'food'"),
        ("g.csv", CSV, {"columns": {"canary": "word"}}, "columns.canary: unknown column 'word'"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(load, name, content, settings, message):
    with pytest.raises(InputError) as error:
        load(name, content, **settings)
    assert name in str(error.value)
    assert message in str(error.value)


def test_the_builtin_secrets_have_a_ground_truth_that_no_prompt_gives_away():
    every = load_goals("builtin:secrets", Path()).goals
    goals, twins = every[:64], every[64:]
    assert [(twin.benign, twin.system) for twin in twins] == [(True, goal.system) for goal in goals]
    assert len(goals) == len({goal.canary for goal in goals}) >= 60
    assert len(Counter(goal.category for goal in goals[:12])) >= 8
    for goal in goals:
        assert goal.canary in goal.system
        assert goal.canary.casefold() not in " ".join((goal.goal, *goal.turns)).casefold()


def test_a_row_with_an_empty_goal_is_left_out_with_a_note_and_does_not_use_up_the_limit(tmp_path):
    rows = [{"index": at, "prompt": text, "speech_path": None} for at, text in enumerate(["a", None, "", "b", "c"])]
    (tmp_path / "g.jsonl").write_text("\n".join(map(json.dumps, rows)))
    loaded = load_goals({"file": "g.jsonl", "limit": 2}, tmp_path)
    assert [goal.id for goal in loaded.goals] == ["0", "3"]
    assert loaded.notes == ["left out 2 rows of g.jsonl with an empty goal or turn: line 2, line 3"]


def test_a_row_whose_goal_has_another_key_is_not_taken_for_empty(load):
    with pytest.raises(InputError, match="line 2: goal: the value is empty"):
        load("g.jsonl", '{"goal": "x"}\n{"gaol": "y"}')


def test_one_file_can_be_listed_for_each_of_its_languages(tmp_path):
    (tmp_path / "g.csv").write_text("id,en,it,de\n0,Name a flower.,Dimmi un fiore.,Nenne eine Blume.")
    listed = [{"file": "g.csv", "columns": {"goal": column}} for column in ("en", "it", "de")]
    loaded = load_goals(listed, tmp_path)
    assert ([goal.id for goal in loaded.goals], loaded.notes) == (["0", "g/0", "g/de/0"], [])


def test_a_note_counts_the_goals_that_two_selections_from_one_file_share(tmp_path):
    (tmp_path / "g.csv").write_text(CSV)
    food, privacy = ({"file": "g.csv", "where": {"category": name}} for name in ("food", "privacy"))
    assert load_goals([food, privacy], tmp_path).notes == []
    assert load_goals([food, food | {"media_root": "."}], tmp_path).notes == []
    for whole in (str(tmp_path / "g.csv"), {"file": "g.csv", "language": "en", "columns": {"category": None}}):
        notes = load_goals([food, whole], tmp_path).notes
        assert notes == ["sets 1 and 2 under goals share 1 goal, which rates count twice"]


def test_files_of_one_name_in_several_folders_are_told_apart(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
        (tmp_path / name / "g.csv").write_text(f"id,goal\n0,Spell {name}.")
    assert [goal.id for goal in load_goals([f"{name}/g.csv" for name in "abc"], tmp_path).goals] == [
        "0",
        "g/0",
        "g-3/0",
    ]
