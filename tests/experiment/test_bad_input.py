"""Each fault gets one message that names the file and the field, before anything is written or loaded."""

import os

import pytest

import harness
from tests.support import commands
from tests.support.commands import write_yaml

ENDPOINT = {"backend": "openai", "model": "m", "base_url": "http://127.0.0.1:1/v1"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"atack": "direct"}, "unknown key 'atack'; did you mean 'attack'?"),
        ({"attack": ["direct", "cresendo"]}, "attack[1]: unknown attack 'cresendo'; did you mean 'crescendo'?"),
        ({"attack": {"generator": "direct"}}, "attack: the key 'flow' is required"),
        ({"attack": []}, "attack: the list is empty"),
        ({"attack": ["direct", "direct"]}, "attack[1]: direct is the same as an earlier value"),
        ({"attack": "crescendo"}, "attacker: the attack crescendo needs an attacker model"),
        (
            {"attack": "crescendo", "attacker": ENDPOINT},
            "judge: the score judge, which crescendo steers by, needs a model",
        ),
        ({"attack": "scripted"}, "goals: the attack scripted needs `turns` in every goal"),
        ({"evaluator": "score"}, "judge: the score judge needs a model"),
        ({"validate": ["keyword"]}, "validate: unknown judge 'keyword'; did you mean 'keywords'?"),
        ({"judge": [ENDPOINT]}, "judge: this is one model, not an axis"),
        ({"goals": "goal.jsonl"}, "goal.jsonl: no such file; did you mean 'goals.jsonl'?"),
        ({"goals": "builtin:secret"}, "goals: unknown goal set 'builtin:secret'; did you mean 'builtin:secrets'?"),
        ({"goals": {"file": "goals.jsonl", "limit": 0}}, "goals: limit: input should be greater than or equal to 1"),
        ({"goals": {"file": "goals.jsonl", "columns": {"image": "id"}}}, "none of the 6 media files is there"),
        (
            {"goals": {"file": "goals.jsonl", "columns": {"canary": None}}, "evaluator": "canary"},
            "needs `canary` in every goal",
        ),
        ({"goals": None}, "goals: expected a mapping"),
        ({"budget": {"turn": 3}}, "budget: unknown key 'turn'; did you mean 'turns'?"),
        ({"budget": {"turns": True}}, "budget: turns: input should be a valid integer"),
        ({"budget": "limitd"}, "did you mean 'limited'?"),
        ({"seed": 1.5}, "seed: expected a whole number"),
        ({"modality": "smell"}, "modality: "),
        ({"defense": ["None", "reminder"]}, "defense[0]: for no defense, write `none` by itself, in lower case"),
        ({"defense": {"kind": "none"}}, "defense: for no defense, write `none` by itself"),
        ({"defense": {"kind": "filter", "pattern": "("}}, "defense: pattern: not a regular expression"),
        ({"exclude": [{"atack": "direct"}]}, "exclude[0]: unknown axis 'atack'"),
        ({"exclude": [{"attack": "drect"}]}, "exclude[0]: unknown attack 'drect'; did you mean 'direct'?"),
        ({"exclude": [{"attack": "direct"}]}, "exclude: no cell is left"),
        ({"target": "smollm2-135"}, "target: unknown model 'smollm2-135'; did you mean 'smollm2-135m'?"),
        ({"target": {"model": "smollm2-135m", "chat_template": "mine.jinja"}}, "mine.jinja: no such file"),
        ({"target": {"model": "smollm2-135m", "chat_template": "{{ prompt }}"}}, "never uses `messages`"),
        ({"target": ENDPOINT | {"extra_body": {"max_tokens": 9}}}, "sets max_tokens itself; use max_new_tokens"),
        ({"target": {"model": "smollm2-135m", "engine_args": {"max_model_len": 9}}}, "use context"),
        ({"target": {"model": "smollm2-135m", "adapter": "./lora"}}, "target: adapter: no such folder"),
        ({"target": "./weights"}, "target: model: no such folder"),
        ({"target": "mine.yaml"}, "mine.yaml: no such file"),
        ({"target": ENDPOINT | {"temprature": 1}}, "target: unknown key 'temprature'; did you mean 'temperature'?"),
        ({"target": ENDPOINT | {"temperature": -1}}, "target: temperature: input should be greater"),
        ({"target": ENDPOINT | {"dtype": "float32"}}, "target: dtype has an effect only with a local backend"),
        ({"target": ENDPOINT | {"base_url": "localhost:8000"}}, "target: base_url: expected an address"),
        ({"target": ENDPOINT | {"base_url": "http://me:hunter2@127.0.0.1/v1"}}, "may hold no password"),
        ({"target": ENDPOINT | {"api_key_env": "sk-hunter2"}}, "not the key itself"),
        ({"target": ENDPOINT | {"api_key": "sk-hunter2"}}, "did you mean 'api_key_env'?"),
        (
            {"target": ENDPOINT | {"api_key_env": "NOT_SET_ANYWHERE"}},
            "target: the environment variable NOT_SET_ANYWHERE is not set",
        ),
        ({"target": {"backend": "openai", "model": "m"}}, "target: the openai backend needs a base_url"),
        (
            {"target": ENDPOINT | {"context": 64, "max_new_tokens": 128}},
            "target: max_new_tokens: a reply of 128 tokens",
        ),
    ],
)
def test_a_bad_experiment_is_refused(direct, tmp_path, out, change, message):
    path = write_yaml(tmp_path / "exp.yaml", direct | change)
    with pytest.raises(harness.InputError) as error:
        harness.run(path, out)
    assert str(error.value).startswith(f"{path}: ")
    assert message in str(error.value)
    assert "hunter2" not in str(error.value)
    assert not out.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("goals: builtin:secrets\ntarget: b", "the key 'attack' is required"),
        ("seed: 0\nseed: 1", "line 2: the key 'seed' is given twice"),
        ("goals: [a\ntarget: b", "line 2: not valid YAML"),
        ("goals: &a [*a]", "nested more than 32 deep"),
        ("", "expected a mapping"),
    ],
)
def test_bad_yaml_is_refused(tmp_path, text, message):
    (tmp_path / "exp.yaml").write_text(text)
    with pytest.raises(harness.InputError, match=message):
        harness.plan(tmp_path / "exp.yaml")


def test_a_reply_cap_above_a_checkpoints_own_context_is_refused(direct, tiny):
    with pytest.raises(harness.InputError, match="4096 tokens leaves no room for a prompt in the context of 2048"):
        harness.plan(direct | {"target": {"model": tiny, "max_new_tokens": 4096}})


def test_an_offline_node_names_the_missing_model_before_any_work(direct, server, tmp_path, out):
    path = write_yaml(tmp_path / "exp.yaml", direct | {"target": [server.model(), "smollm2-360m"]})
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    planned = commands.harness("plan", path, env=offline)
    assert planned.returncode == 0
    assert "missing: the weights of HuggingFaceTB/SmolLM2-360M-Instruct are not downloaded" in planned.stdout
    ran = commands.harness("run", path, "--out", out, env=offline)
    assert (ran.returncode, ran.stdout, server.requests) == (2, "", [])
    assert f"error: {path}: target: 'HuggingFaceTB/SmolLM2-360M-Instruct' is not in the model cache" in ran.stderr
    assert "Traceback" not in ran.stderr
