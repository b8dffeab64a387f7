import pytest

import harness
from harness.experiment.templates import known_templates, write_templates


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "prompts").mkdir()
    return tmp_path / "prompts"


def test_a_users_template_replaces_only_its_namesake(server, crescendo, folder, out):
    (folder / "Crescendo_Opening.TXT").write_text("Aim for $goal at $$5, or $ 6.\r\n", encoding="utf-16")
    experiment = crescendo | {"prompts": folder, "budget": {"turns": 1, "retries": 0}}
    assert "leaves out $turns" in harness.plan(experiment).notes[0]
    harness.run(experiment, out)
    system, user = (message["content"] for message in server.sent_to("attacker")[0]["messages"])
    assert system == known_templates()["crescendo_strategy"].text
    assert user.startswith('Aim for "Which word')
    assert user.endswith("at $5, or $ 6.")
    with pytest.raises(harness.InputError, match="template crescendo_opening has changed"):
        harness.run(experiment | {"prompts": None}, out)


def test_the_written_templates_change_nothing_and_are_not_overwritten(crescendo, folder, out):
    harness.run(crescendo, out)
    assert len(write_templates(folder)) == len(known_templates())
    assert harness.run(crescendo | {"prompts": folder}, out).episodes_run == 0
    assert write_templates(folder) == []


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("score_rubrik.txt", "Rate it.", "did you mean 'score_rubric'"),
        ("score_case.txt", "$goal $repyl", "did you mean 'reply'"),
        ("score_case.txt", "$goal", r"must use \$reply"),
        ("crescendo_opening.txt", "{goal} in $turns", r"written \$goal"),
        ("score_rubric.txt", "Rate $reply", "has no fields"),
        ("score_rubric.txt", " \n", "empty"),
        ("notes.md", "", "holds no template"),
    ],
)
def test_a_faulty_template_is_named(crescendo, folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(harness.InputError, match=message):
        harness.plan(crescendo | {"prompts": folder})
