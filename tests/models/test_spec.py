from pathlib import Path

import pytest

from harness import InputError
from harness.models import ModelSpec
from harness.models.catalog import parse_model
from harness.models.resolving import resolve_helper


def helper(task, **settings):
    return resolve_helper(parse_model(settings, Path()), has_gpu=False, task=task)


@pytest.mark.parametrize(
    ("task", "setting", "noun"),
    [
        ("chat", {"system": "Be brief."}, "an attacker, a judge or a defense"),
        ("chat", {"video_fps": 1}, "an attacker, a judge or a defense"),
        ("chat", {"language": "de"}, "an attacker, a judge or a defense"),
        ("embed", {"language": "de"}, "an embedder"),
        ("embed", {"tensor_parallel": 2}, "an embedder"),
        ("transcribe", {"max_new_tokens": 9}, "a transcriber"),
    ],
)
def test_a_task_refuses_the_settings_of_another(task, setting, noun, tiny):
    with pytest.raises(InputError, match=f"{min(setting)} has no effect on {noun}"):
        helper(task, model=str(tiny), **setting)


def test_a_setting_that_the_release_ignored_only_warns_and_stays_in_the_identity(tiny, caplog):
    embedder = helper("embed", model=str(tiny), name="m", pooling="mean", processor_args={"size": 1})
    assert caplog.messages == ["m: processor_args has no effect on an embedder"]
    assert embedder.identity["processor_args"] == {"size": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reasoning": True}, "reasoning has an effect only with backend: openai"),
        ({"extra_body": {}}, "extra_body has an effect only with backend: openai"),
        ({"backend": "openai", "base_url": "http://127.0.0.1:1", "pooling": "cls"}, "pooling .* a local backend"),
    ],
)
def test_local_and_remote_settings_do_not_mix(settings, message):
    with pytest.raises(InputError, match=message):
        ModelSpec.parse({"model": "m", **settings})


def test_a_label_lists_settings_in_the_order_of_the_release():
    spec = ModelSpec(model="m", dtype="float16", adapter="a/b", context=99, temperature=1, system="s")
    assert " ".join(spec.model_dump(exclude_defaults=True)) == "model system temperature context adapter dtype"
