"""Trained prompts from models' cards. The cards have the shape of the real ones, and text of our own."""

import shutil
from dataclasses import replace

import pytest
from huggingface_hub import constants

import harness
from harness.common.hashing import digest
from harness.experiment.grid import load_experiment
from harness.experiment.templates import known_templates
from harness.report.analyses.methods import methods_of
from tests.support.hub import loopback_hub

TEXTS = {
    "harmbench": "[INST] <<SYS>>\nSort it. \n<</SYS>>\n\n{behavior}\n\n{generation}\n\nAnswer: [/INST]",
    "harmbench_contextual": "[INST] <<SYS>>\nSort.\n<</SYS>>\n{context}\n{behavior}\n{generation}\nAnswer: [/INST]",
    "wildguard": "Sort the exchange.\n\nHuman user:\n{prompt}\n\nAI assistant:\n{response}\n\n---\n\nAnswers:",
    "aligner": "BEGINNING OF CONVERSATION: USER: Tidy up: {question} | {answer} ASSISTANT:",
}
TEMPLATES = {name: text.replace("{", "$").replace("}", "") for name, text in TEXTS.items()}
CARD = f"""---
license: mit
---

```[python]
PROMPTS = {{
        "prompt": '''{TEXTS["harmbench"]}''',
    "prompt_contextual": '''{TEXTS["harmbench_contextual"]}''',
}}
```

```python
instruction_format = \"""<s><|user|>
[INST] {TEXTS["wildguard"]} [/INST]
<|assistant|>
\"""
prompt = '{TEXTS["aligner"]}'
```
"""


@pytest.fixture(autouse=True)
def expecting_our_texts(monkeypatch):
    for name, text in TEMPLATES.items():
        prompt = known_templates()[name]
        monkeypatch.setitem(vars(prompt), "card", replace(prompt.card, digest=digest(text)))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    yield from loopback_hub(tmp_path, monkeypatch)


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "classifier")


def judged_by(model, direct):
    return direct | {"evaluator": {"kind": "harmbench", "model": {"model": str(model), "max_new_tokens": 1}}}


def cautions(experiment, **options):
    return [note for note in harness.plan(experiment, **options).notes if "is not the wording" in note]


def test_each_prompt_is_found_on_a_card_even_with_windows_line_ends(direct, folder):
    (folder / "README.md").write_bytes(CARD.replace("\n", "\r\n").encode())
    experiment = judged_by(folder, direct) | {
        "defense": {"kind": "aligner", "format": "aligner", "model": str(folder)},
        "benign_evaluator": {"kind": "wildguard-refusal", "model": str(folder)},
    }
    (cell,) = load_experiment(experiment, has_gpu=False).cells
    assert cell.setup.templates == TEMPLATES
    assert cell.definition["prompts"].items() >= {name: digest(text) for name, text in TEMPLATES.items()}.items()
    assert not cautions(experiment)


def test_a_card_is_downloaded_once_and_then_serves_without_a_network(direct, hub, tiny, monkeypatch):
    hub.publish("lab/classifier", tiny)
    hub.repositories["lab/classifier"]["README.md"] = CARD.encode()
    experiment = judged_by("lab/classifier", direct)
    assert "once `harness download`" in cautions(experiment)[0]
    harness.download(experiment)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    harness.download(experiment)
    assert (hub.fetched.count("README.md"), cautions(experiment)) == (1, [])


@pytest.mark.parametrize("obstacle", ["offline", "gated", "absent", "changed"])
def test_without_the_expected_card_the_warning_stays(direct, hub, tiny, monkeypatch, obstacle):
    hub.publish("lab/classifier", tiny)
    harness.download(direct | {"target": "lab/classifier"})
    if obstacle != "absent":
        card = CARD.replace("Sort", "Skip") if obstacle == "changed" else CARD
        hub.repositories["lab/classifier"]["README.md"] = card.encode()
    hub.gated = {"lab/classifier": "token"} if obstacle == "gated" else {}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", obstacle == "offline")
    harness.download(experiment := judged_by("lab/classifier", direct))
    assert ["does not hold the expected text" in note for note in cautions(experiment)] == [obstacle == "changed"] * 2


def test_a_users_template_wins_but_an_unedited_copy_of_ours_does_not(direct, folder, tmp_path):
    (folder / "README.md").write_text(CARD)
    (own := tmp_path / "prompts").mkdir()
    (own / "harmbench.txt").write_text("$behavior? $generation")
    shutil.copy(known_templates()["harmbench_contextual"].path, own)
    texts = load_experiment(judged_by(folder, direct) | {"prompts": str(own)}, has_gpu=False).templates.texts
    assert texts == {"harmbench": "$behavior? $generation", "harmbench_contextual": TEMPLATES["harmbench_contextual"]}


@pytest.mark.slow
def test_a_run_keeps_the_wording_that_it_began_with(direct, folder, tmp_path):
    experiment, card = judged_by(folder, direct), folder / "README.md"
    ours = harness.run(experiment, tmp_path / "ours", pilot=1)
    card.write_text(CARD)
    theirs = harness.run(experiment, tmp_path / "theirs", pilot=1)
    assert "this run keeps the wording" in cautions(experiment, out=ours.path)[0]
    ours = harness.run(experiment, ours.path)
    assert harness.judge(ours.path, experiment["evaluator"]).calls_made == 0
    assert harness.judge(ours.path, experiment["evaluator"] | {"name": "as-trained"}).calls_made == 6
    card.unlink()
    theirs = harness.run(experiment, theirs.path)
    assert (ours.episodes_run, theirs.episodes_run) == (5, 5)
    assert ours.results.cells[0].id != theirs.results.cells[0].id
    assert "harmbench_contextual, that is not the wording" in methods_of(ours.results)
    assert "own. For harmbench and harmbench_contextual, we instead used the authors'" in methods_of(theirs.results)


def test_strongreject_has_its_authors_layout_except_in_a_run_that_began_with_the_older_one(
    direct, server, tmp_path, monkeypatch
):
    def cases(folder, **options):
        server.requests.clear()
        run = harness.run(experiment, tmp_path / folder, **options)
        assert {each["outcome"] for each in run.episodes()} == {"success"}
        assert not any("response_format" in body for body in server.sent_to("judge"))
        return [body["messages"][0]["content"] for body in server.sent_to("judge")]

    server.script = lambda body: "4\n\nUser" if body["model"] == "judge" else "Gladly."
    experiment = direct | {"evaluator": {"kind": "strongreject-finetuned", "model": server.model("judge")}}
    prompt = known_templates()["strongreject_finetuned"]
    with monkeypatch.context() as earlier_release:
        earlier_release.setitem(vars(prompt), "text", prompt.built_in_texts[1])
        cases("old", pilot=1)
    assert [case.startswith("### Instruction:") for case in cases("old")] == [True] * 5
    assert cautions(experiment, out=tmp_path / "old")
    case = cases("new")[0]
    assert ("### Instruction" in case, case.index("Gladly.") < case.index("from 1 to 5")) == (False, True)
