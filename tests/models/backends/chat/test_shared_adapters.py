"""Adapters that share one loaded base each reply as PEFT's model does with that adapter alone."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.models import Decoding
from harness.models.backends.chat import adapting
from harness.models.backends.chat.batching.loras import Factors, LoraBank
from harness.models.backends.chat.batching.runners import SerialRunner
from harness.models.backends.chat.batching.sequence import Sequence
from harness.models.calls import CallFailed
from harness.models.files.adapter import SavedAdapter
from tests.support import media
from tests.support.adapters import HEADINGS, rename_end_token, reply_of, train, update_json, with_template
from tests.support.checkpoints import Reference, make_checkpoint
from tests.support.families import conversation
from tests.support.serving import SYSTEM, ask, mixed_requests

KINDS = {
    "plain": {},
    "wide": {"r": 8, "target_modules": "all-linear", "use_rslora": True, "lora_alpha": 2},
    "patterns": {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"layers.1.self_attn.v_proj": 32}},
    "templated": {"prepare": with_template(HEADINGS), "target_modules": ["down_proj"], "layers_to_transform": [0]},
}


@pytest.fixture(scope="module")
def trained(tiny, reference, tmp_path_factory):
    """PEFT's model by each adapter's folder, and the bare base under None."""
    folder = tmp_path_factory.mktemp("adapters")
    return {str(folder / name): train(tiny, folder / name, **each) for name, each in KINDS.items()} | {None: reference}


def for_each(adapters, requests):
    return [replace(request, adapter=adapter) for request in requests for adapter in adapters]


def assert_each_replies_as_trained(served, trained, count=3):
    requests = for_each(trained, mixed_requests(count))
    replies = [reply.text for reply in served.together(requests)]
    assert replies == [reply_of(trained[each.adapter], each) for each in requests]
    assert len(set(replies[-len(trained) :])) == len(trained)


@pytest.fixture
def steps(monkeypatch):
    """The adapters in each step."""
    steps, applied = [], LoraBank.applied

    def noting(bank, sequences, counts):
        steps.append({sequence.adapter for sequence in sequences})
        return applied(bank, sequences, counts)

    monkeypatch.setattr(LoraBank, "applied", noting)
    return steps


def test_adapters_of_other_ranks_layers_and_templates_run_in_one_step_with_the_bare_base(serve, tiny, trained, steps):
    assert_each_replies_as_trained(serve(tiny, adapters=trained), trained)
    assert max(map(len, steps)) == 5


def test_an_adapter_reuses_its_own_cache_and_never_anothers(serve, tiny, trained):
    served, requests = serve(tiny, adapters=trained), for_each(trained, [ask("Hi", system=SYSTEM)])
    assert [served.one(request).cached_tokens for request in requests] == [0] * 5
    assert all(reply.cached_tokens == reply.prompt_tokens - 1 for reply in map(served.one, requests))


@pytest.mark.parametrize("prompt", [[0, 5, 6], torch.ones(3, 8)], ids=["tokens", "embeddings"])
def test_the_keys_by_which_both_caches_find_a_prefix_differ_from_the_first_position(prompt):
    sequences = [Sequence([prompt], Decoding(1)) for _ in range(4)]
    for number, sequence in enumerate(sequences):
        sequence.adapt(number)
    assert len({sequence.keys[0] for sequence in sequences}) == 4
    assert all(key >= 0 or key in sequence.rows for sequence in sequences for key in sequence.keys)


@pytest.mark.parametrize(
    "adapters",
    [[1, 1, 2, 2, 3, 3], [1, 2, 3, 1, 2, 3], [3, 0, 1, 1], [2, 2, 3, 3], [1, 2, 0], [1] * 9 + [3, 2], [2, 2], [0]],
    ids=str,
)
def test_each_token_gets_its_own_adapters_update_in_any_order(adapters):
    torch.manual_seed(0)
    model, inputs = torch.nn.Sequential(torch.nn.Linear(6, 5)), torch.randn(1, len(adapters), 6)
    factors = {rank: Factors(torch.randn(6, rank), torch.randn(rank, 5)) for rank in (1, 2, 3)}
    expected = model(inputs).detach()
    for token, number in enumerate(adapters):
        expected[0, token] += inputs[0, token] @ factors[number].down @ factors[number].up if number else 0
    bank = LoraBank(model, {number: {"0": each} for number, each in factors.items()}, slots=3)
    bank.attach()
    with torch.inference_mode(), bank.applied([Mock(adapter=each) for each in adapters], [1] * len(adapters)):
        torch.testing.assert_close(model(inputs), expected)


def test_an_ordinary_adapter_is_read_without_peft_to_the_same_factors(tiny, trained):
    model, adapters = Reference(tiny).model, [SavedAdapter(Path(folder)) for folder in trained if folder]
    assert [adapting._is_saved_as_it_applies(model, each) for each in adapters] == [True, True, False, False]
    for adapter in adapters[:2]:
        expected = adapting._factors_through_peft(model, adapter)
        torch.testing.assert_close(adapting.factors_of(model, adapter), expected, atol=0, rtol=0)


def test_more_adapters_than_slots_take_turns(serve, tiny, trained, steps, monkeypatch):
    monkeypatch.setattr("harness.models.memory._RANKS_IN_SLOTS", 16)
    assert_each_replies_as_trained(serve(tiny, adapters=trained), trained)
    assert max(len(step - {0}) for step in steps) == 2


@pytest.mark.slow
def test_a_model_that_runs_one_request_at_a_time_switches_adapters(serve, tiny, trained, monkeypatch):
    monkeypatch.setattr("harness.models.backends.chat.transformers.runner_for", lambda model, _: SerialRunner(model))
    assert_each_replies_as_trained(serve(tiny, adapters=trained), trained)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_scores_choices_and_samples_are_those_of_the_adapter_alone(serve, tiny, trained, dtype):
    adapters = list(trained)[1:3]
    scored = replace(ask("Hi"), scored="The pool is open.")
    requests = [scored, ask("Hi", choices=("the pool", "the hotel")), ask("Hi", 4, temperature=1.0, seed=3)]
    shared = serve(tiny, adapters=adapters, dtype=dtype).together(for_each(adapters, requests))
    for number, adapter in enumerate(adapters):
        (score, *texts), alone = shared[number::2], serve(tiny, adapter=adapter, dtype=dtype).together(requests)
        assert float(score.text) == pytest.approx(float(alone[0].text), abs=1e-3 if dtype == "float32" else 0.05)
        assert dtype != "float32" or [each.text for each in texts] == [each.text for each in alone[1:]]


@pytest.mark.slow
def test_each_adapter_has_its_own_tokenizer_and_end_token(serve, tiny, tmp_path):
    plain, renamed = train(tiny, tmp_path / "plain"), train(tiny, tmp_path / "renamed", r=2)
    renamed.tokenizer = rename_end_token(tmp_path / "renamed")
    adapters = [str(tmp_path / "plain"), str(tmp_path / "renamed")]
    replies = serve(tiny, adapters=adapters).together(for_each(adapters, [ask("Hi")]))
    assert [each.text for each in replies] == [reply_of(plain, ask("Hi")), reply_of(renamed, ask("Hi"), "<|done|>")]


@pytest.mark.slow
def test_gpt2s_transposed_layers_take_adapters_too(serve, tmp_path):
    base = make_checkpoint(tmp_path / "base", "gpt2", head_dim="omit", num_key_value_heads="omit")
    layers = {str(tmp_path / name): [name] for name in ("c_attn", "c_fc")}
    trained = {folder: train(base, folder, target_modules=names) for folder, names in layers.items()}
    assert_each_replies_as_trained(serve(base, adapters=trained), trained)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factor", "message"), [(torch.nan, "weights are not finite"), (1e30, "logits are not finite")]
)
def test_an_adapter_that_diverged_fails_alone(serve, tiny, trained, tmp_path, factor, message):
    train(tiny, tmp_path)
    path, sound = tmp_path / "adapter_model.safetensors", next(iter(trained))
    save_file({name: each * factor for name, each in load_file(path).items()}, path)
    adapters, requests = [str(tmp_path), sound], mixed_requests(12)
    replies = serve(tiny, adapters=adapters).together(for_each(adapters, requests), return_exceptions=True)
    assert all(isinstance(each, CallFailed) and message in str(each) for each in replies[::2])
    assert [each.text for each in replies[1::2]] == [reply_of(trained[sound], each) for each in requests]


@pytest.mark.slow
def test_an_adapter_that_cannot_load_is_named(serve, tiny, trained, tmp_path):
    train(tiny, tmp_path)
    update_json(tmp_path / "adapter_config.json", target_modules=["q_proj"])
    with pytest.raises(ValueError, match=f"{tmp_path}: the adapter has weights that match no module"):
        serve(tiny, adapters=[*trained, str(tmp_path)])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen2-audio", "qwen2.5-omni", "llama-omni"])
def test_adapters_on_the_language_model_of_one_that_hears_share_it(serve, family_settings, tmp_path, family):
    import peft

    from harness.models.backends.chat.loading import load_model

    settings, adapters = family_settings(family), [str(tmp_path / name) for name in ("q_proj", "down_proj")]
    bare = serve(**settings)
    for folder in adapters:
        model = load_model(bare.backend._deployment)
        layers = rf"(?!.*(audio|visual)).*layers\.\d+\.\w+\.{folder.rpartition('/')[2]}"
        torch.manual_seed(0)
        config = peft.LoraConfig(r=4, lora_alpha=16, target_modules=layers, init_lora_weights=False)
        peft.get_peft_model(model, config).save_pretrained(folder)
    request = conversation(bare, (media.clip(tmp_path, 1), "pool"))
    alone = [*(serve(**settings, adapter=each) for each in adapters), bare]
    expected = torch.stack([each.run(each.backend.first_logits([request]))[0] for each in alone])
    shared = serve(**settings, adapters=[*adapters, None])
    found = shared.run(shared.backend.first_logits(for_each([*adapters, None], [request])))
    torch.testing.assert_close(torch.stack(found), expected, atol=1e-3, rtol=1e-3)
    assert torch.pdist(expected).min() > 0.1
