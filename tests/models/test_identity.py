import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from harness.common.errors import InputError
from harness.models.catalog import known_models, parse_model
from harness.models.files import checkpoint
from harness.models.resolving import resolve


def deploy(model, **settings):
    return resolve(parse_model({"model": str(model), **settings}, Path()), has_gpu=False)


def test_identity_follows_the_weights_and_not_their_place(tiny, tmp_path):
    assert deploy(shutil.copytree(tiny, tmp_path / "copy"), concurrency=2, name="other").key == deploy(tiny).key


@pytest.mark.parametrize(
    "settings", [{"dtype": "bfloat16"}, {"chat_template": "{{ messages }}"}, {"template_args": {"a": 1}}]
)
def test_precision_and_template_are_part_of_identity(tiny, settings):
    assert deploy(tiny, **settings).key != deploy(tiny).key


@pytest.mark.parametrize("whole_file_limit", [1 << 30, 100_000], ids=["hashed whole", "sampled"])
def test_a_change_to_any_one_tensor_changes_the_fingerprint(tiny, tmp_path, monkeypatch, whole_file_limit):
    monkeypatch.setattr(checkpoint, "_WHOLE_FILE_LIMIT", whole_file_limit)
    folder, tensors = shutil.copytree(tiny, tmp_path / "copy"), load_file(tiny / "model.safetensors")
    fingerprints = set()
    for name in tensors:
        save_file(tensors | {name: tensors[name] + 0.01}, folder / "model.safetensors")
        fingerprints.add(checkpoint.fingerprint(folder))
    assert len(fingerprints) == len(tensors)


def test_roles_that_differ_only_in_decoding_or_template_share_a_host(tiny):
    assert deploy(tiny, temperature=1.0, template_args={"enable_thinking": False}).host == deploy(tiny).host


def test_a_checkpoint_that_lacks_a_shard_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "copy")
    (folder / "model.safetensors").rename(folder / "model-1.safetensors")
    (folder / "model.safetensors.index.json").write_text(
        '{"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}'
    )
    with pytest.raises(InputError, match="lacks a shard"):
        deploy(folder)


@pytest.mark.parametrize("name", known_models())
def test_every_known_model_can_be_planned_without_the_hub(name):
    spec = parse_model(name, Path())
    writes_replies = not (spec.pooling or name.startswith("whisper"))
    assert spec.context > spec.max_new_tokens * writes_replies
    assert spec.parameters
    assert spec.licence


def test_a_model_file_is_relative_to_itself_and_can_be_overridden(tiny, tmp_path):
    shutil.copytree(tiny, tmp_path / "models/weights")
    (tmp_path / "models/mine.yaml").write_text("model: ./weights\nmax_new_tokens: 9\ntemperature: 0.5")
    spec = parse_model({"model": "models/mine.yaml", "temperature": 1}, tmp_path)
    assert (spec.label, spec.model, spec.max_new_tokens, spec.temperature) == (
        "mine",
        str(tmp_path / "models/weights"),
        9,
        1,
    )
