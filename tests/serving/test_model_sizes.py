"""What `plan` assumes of each shipped model, against the model built at full size from its published config."""

import json
import os
import weakref
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness.models.catalog import known_models, parse_model
from harness.models.families import FAMILIES
from harness.models.files import checkpoint
from harness.models.resolving import resolve
from harness.serving.placement.footprint import LISTENER_PARAMETERS, activation_bytes
from harness.serving.placement.shape import CLASS_DEFAULTS, known_shapes, rough_parameters, shape_of
from harness.serving.placement.sizing import hosts_for
from tests.support.full_size import (
    CHAT_MODELS,
    RELATIVES,
    SHIPPED,
    built,
    config_of,
    lacks_encoders,
    language_model_config,
    listener_parameters,
    measured,
)
from tests.support.published import published_config, published_models, shrunk_config


def loaded_parameters(name):
    family = known_models()[name].get("family")
    if family not in LISTENER_PARAMETERS:
        return measured(name).parameters
    return measured(name).parameters + listener_parameters(family, config_of(name)["hidden_size"])


@pytest.fixture
def host_of(tmp_path, monkeypatch):
    """Sizes a shipped model for a GPU. Once `downloaded`, its weights are a sparse file of the right size."""
    weights = tmp_path / "model.safetensors"

    def host_of(name, backend, downloaded, inputs=None, **settings):
        monkeypatch.setattr(checkpoint, "find", lambda model, revision=None: tmp_path if downloaded else None)
        if downloaded:
            config = config_of(name)
            (tmp_path / "config.json").write_text(json.dumps(config))
            (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
            saved = config | checkpoint.text_config(config)
            weights.touch()
            width = 4 if "float32" in (saved.get("dtype"), saved.get("torch_dtype")) else 2
            os.truncate(weights, measured(name).parameters * width)
        spec = parse_model({"model": name, "backend": backend}, Path()).model_copy(update={"adapter": None, **settings})
        deployment = resolve(spec, has_gpu=True)
        (host,) = hosts_for([("target", deployment, 1)], None if inputs is None else {deployment.host: inputs}).values()
        return host

    yield host_of
    weights.unlink(missing_ok=True)


def test_the_models_without_a_copy_of_their_config_are_listed():
    assert {name for name in SHIPPED if known_models()[name]["model"] not in published_models()} == RELATIVES.keys()


@pytest.mark.parametrize("name", SHIPPED)
def test_parameters_and_context_are_those_of_the_model(name):
    settings, loaded = known_models()[name], loaded_parameters(name)
    planned = settings["parameters"] * 1e9
    if lacks_encoders(name):
        assert loaded + 0.5e9 < planned < loaded + 2e9
    else:
        # A model may have an output layer of its own where its relative shares one with the embeddings.
        counts = [loaded, loaded + measured(name).tied_parameters] if name in RELATIVES else [loaded]
        assert planned in [pytest.approx(each, rel=0.01, abs=2e6) for each in counts]
    assert settings["context"] <= measured(name).context


@pytest.mark.parametrize("name", CHAT_MODELS)
def test_the_shape_read_from_a_config_is_that_of_the_model(name):
    config, model = language_model_config(config_of(name)), measured(name)
    shape = shape_of(config)
    assert (shape.cached, shape.windowed, shape.reused) == (model.cached, model.windowed, model.reused)
    assert known_shapes()[known_models()[name]["model"]] == shape
    assert rough_parameters(config) == pytest.approx(model.language_parameters, rel=0.1)


def test_only_shipped_models_have_a_known_shape():
    assert known_shapes().keys() == {known_models()[name]["model"] for name in CHAT_MODELS}


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        (name, backend)
        for name in CHAT_MODELS
        for backend in ("vllm", "transformers")
        if known_models()[name].get("backend", backend) == backend
    ],
)
def test_a_model_needs_the_same_before_and_after_its_download(host_of, name, backend):
    before, after = host_of(name, backend, downloaded=False), host_of(name, backend, downloaded=True)
    assert (before.deployment.config, after.deployment.config) == ({}, config_of(name))
    assert before.deployment.context == after.deployment.context
    assert before.deployment.takes == after.deployment.takes
    assert before.cache_gib == after.cache_gib
    # A relative may lack the model's output layer.
    close = partial(pytest.approx, rel=0.01, abs=0.8 if name in RELATIVES else 0)
    assert after.weights_gib == close(before.weights_gib)
    for gpus in (1, 2, 4, 8):
        assert before.can_split(gpus) == after.can_split(gpus)
        assert before.need(gpus) == close(after.need(gpus))


@pytest.mark.parametrize(
    ("name", "backend", "gib"),
    [
        ("llama-3-8b", "vllm", 1.0),
        ("qwen2-audio-7b", "vllm", 4.0),  # its config leaves the counts of layers and heads to the defaults
        ("harmbench-13b", "transformers", 1.6),  # no grouped queries
        ("gemma-4-26b-a4b", "vllm", 3.96),  # the sliding layers keep their window and two steps of 8,192 tokens
        ("gemma-4-26b-a4b", "transformers", 6.9),
        ("gemma-4-e4b", "transformers", 3.07),  # it stores keys and values again for the layers that reuse them
        ("nemotron-3-nano", "vllm", 0.46),  # 6 of its 52 layers attend, and 23 keep a state
    ],
)
def test_the_cache_holds_one_whole_context_of_text(host_of, name, backend, gib):
    assert host_of(name, backend, downloaded=False, inputs=frozenset()).cache_gib == pytest.approx(gib, rel=0.02)


def test_the_files_of_a_language_model_that_lies_in_another_repository_are_counted(host_of, tmp_path):
    host = host_of("ultravox-8b", "vllm", downloaded=True, parameters=None)
    # Here the same folder stands in for both repositories.
    assert host.weights_gib == 2 * (tmp_path / "model.safetensors").stat().st_size / 2**30


def test_vllm_is_not_given_a_split_that_does_not_divide_the_heads(host_of):
    host = host_of("qwen2.5-7b", "vllm", downloaded=False)
    assert [gpus for gpus in (1, 2, 4, 8) if host.can_split(gpus)] == [1, 2, 4]


def test_the_cache_stops_shrinking_when_each_gpu_has_one_key_head(host_of):
    host = host_of("qwen3-30b-a3b", "vllm", downloaded=False)
    caches = [host.need(gpus) - host.beside_cache(gpus) for gpus in (1, 2, 4, 8)]
    assert caches == pytest.approx([3, 1.5, 0.75, 0.75], rel=0.01)


@pytest.mark.parametrize("kind", CLASS_DEFAULTS)
def test_an_absent_size_is_the_default_of_its_class(kind):
    given = {"num_attention_heads": 16, "hidden_size": 1024} if kind in ("llama", "mistral") else {}
    filled = transformers.AutoConfig.for_model(kind, **given).to_dict()
    shape, expected = shape_of({"text_config": {"model_type": kind, **given}}), shape_of(filled)
    # A class may also fill in which layers have a window, and without that every layer counts in full.
    assert shape == replace(expected, cached=expected.cached + expected.windowed, windowed=0, window=0)
    defaults = transformers.AutoConfig.for_model(kind).to_dict()
    assert {key: size for key, size in CLASS_DEFAULTS[kind].items() if size}.items() <= defaults.items()


def test_every_family_of_ours_has_the_size_of_its_speech_encoder():
    ours = {name for name in FAMILIES.names() if not FAMILIES.get(name).is_native}
    assert LISTENER_PARAMETERS.keys() == ours
    for family in ours:
        assert LISTENER_PARAMETERS[family] == pytest.approx(listener_parameters(family, 4096), rel=0.04)


class PeakMemory(TorchDispatchMode):
    """The most bytes that the tensors made inside it held at one time."""

    def __init__(self, model):
        super().__init__()
        self.peak, self._held = 0, {id(each.untyped_storage()): 0 for each in model.parameters()}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)):
            if id(storage) not in self._held:
                self._held[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._held.pop, id(storage))
        self.peak = max(self.peak, sum(self._held.values()))
        return result


@pytest.mark.parametrize("model", ["Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen3-32B", "meta-llama/Llama-2-13b-hf"])
def test_the_room_for_activations_holds_the_peak_of_a_step(model):
    decoder = built(shrunk_config(model, {"num_hidden_layers": 2})).get_decoder().bfloat16()
    # A fused kernel allocates only its output, where attention on the meta device would make every score.
    transformers.AttentionInterface.register("output-only", lambda _, query, *rest, **more: (query.clone(), None))
    decoder.set_attn_implementation("output-only")
    with torch.no_grad(), PeakMemory(decoder) as memory:
        decoder(torch.zeros(1, 8192, dtype=torch.long, device="meta"), use_cache=False)
    assert memory.peak <= activation_bytes(shape_of(published_config(model)), 8192, 2) < 1.3 * memory.peak


def test_a_tiny_config_may_change_only_the_keys_that_are_published():
    model = "Qwen/Qwen2-Audio-7B-Instruct"
    tiny = shrunk_config(model, {"audio_config": {"d_model": 8}}, added={"text_config": {"hidden_size": 8}})
    assert tiny["audio_config"] == published_config(model)["audio_config"] | {"d_model": 8}
    assert tiny["text_config"] == published_config(model)["text_config"] | {"hidden_size": 8}
    with pytest.raises(KeyError, match="text_config: hidden_size is not published"):
        shrunk_config(model, {"text_config": {"hidden_size": 8}})
    with pytest.raises(KeyError, match="audio_config: d_model is published"):
        shrunk_config(model, {}, added={"audio_config": {"d_model": 8}})
