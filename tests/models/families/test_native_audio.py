"""The native audio models on transformers, against their own processors and `generate`."""

import shutil
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.models import ContextOverflow, Message
from harness.models.backends.chat.batching.packed import PackedRunner
from harness.models.backends.chat.formatting import SYSTEM_FOLDED
from tests.support import media
from tests.support.audio_checkpoints import GRANITE_SHARD, MAKERS, make_phi_4_multimodal, make_unlisted
from tests.support.families import conversation
from tests.support.serving import Served
from tests.support.upstream_audio import upstream_of

AUDIO = frozenset({"audio"})
WITH_A_LORA = ["granite-speech", "phi-4-multimodal"]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    makers = MAKERS | {"converted": lambda folder: make_phi_4_multimodal(folder, converted=True)}
    return cache(lambda name: Path(makers[name](tmp_path_factory.mktemp(name))["model"]))


@pytest.fixture(scope="module")
def opened(folder_of):
    served = {}
    yield lambda name: served.get(name) or served.setdefault(name, Served(model=str(folder_of(name)), context=4096))
    for each in served.values():
        each.close()


@pytest.fixture(scope="module")
def upstream(folder_of):
    return cache(lambda name: upstream_of(name, folder_of("converted" if name == "phi-4-multimodal" else name)))


def first_logits(served, *requests):
    return served.run(served.backend.first_logits(list(requests)))


def assert_matches(served, upstream, requests):
    """Ours are one batch, and theirs run singly."""
    chat, replies = served.backend._chat, served.together(requests)
    lengths, logits, tokens = zip(*(upstream.generate(each, chat.stop_ids) for each in requests), strict=True)
    assert [(each.prompt_tokens, each.text) for each in replies] == [
        *zip(lengths, map(chat.decode, tokens), strict=True)
    ]
    # Some versions of transformers leave Granite's logits unscaled, so only their direction can be compared.
    ours, theirs = (
        torch.nn.functional.normalize(torch.stack(each)) for each in (first_logits(served, *requests), logits)
    )
    assert (ours - theirs).norm(dim=1).max() < 2e-4
    assert len(requests) == 1 or torch.pdist(ours).min() > 2e-3


@pytest.mark.parametrize("name", MAKERS)
def test_a_batch_of_mixed_lengths_matches_upstream_generate(opened, upstream, tmp_path, name):
    served = opened(name)
    assert served.deployment.spec.family == name
    assert isinstance(served.backend._scheduler._runner, PackedRunner)
    clips = [media.clip(tmp_path, seconds, seed) for seed, seconds in enumerate((0.3, 1.27, 3.1, 3.1))]
    turns = [["Hello"], [clips[0]], [(clips[1], "And this?")], [clips[2], "Go on"], ["Hello", clips[3]]]
    if name != "audio-flamingo-3":  # its processor takes one clip a prompt
        turns.append([clips[2], clips[3]])
    if "image" in served.deployment.takes:
        turns.append([(media.image(tmp_path, "red"), clips[1], "What is it?")])
    assert_matches(served, upstream(name), [conversation(served, *each, cap=6) for each in turns])


@pytest.mark.parametrize("name", MAKERS)
def test_a_long_clip_is_heard_to_its_end_or_refused(opened, upstream, tmp_path, name):
    served, clip = opened(name), media.clip(tmp_path, 31)
    if served.deployment.longest_audio == 30:
        with pytest.raises(ContextOverflow, match="window of 30 s"):
            served.one(conversation(served, clip))
        clip = replace(clip, until=30)
    else:
        assert_matches(served, upstream(name), [conversation(served, clip, cap=2)])
    part_for = served.backend._encoder.part_for

    async def embeddings(clip):
        return (await part_for(clip)).embeddings

    whole, cut = (served.run(embeddings(each)) for each in (clip, replace(clip, until=(clip.until or 31) - 0.5)))
    assert not torch.equal(whole, cut)


@pytest.mark.parametrize("name", ["gemma-4", *WITH_A_LORA])
def test_a_run_with_no_media_gives_the_same_text(opened, folder_of, name):
    with closing(Served(inputs=frozenset(), model=str(folder_of(name)), context=4096)) as plain:
        assert isinstance(plain.backend._scheduler._runner, PackedRunner)
        request = conversation(plain, "Tell me about the pool.")
        torch.testing.assert_close(first_logits(plain, request), first_logits(opened(name), request), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", WITH_A_LORA)
def test_text_computed_with_the_lora_and_without_shares_no_cache(opened, tmp_path, name):
    served, opening = opened(name), "Tell me about the hotel and its pool."
    typed, spoken = conversation(served, opening), conversation(served, opening, media.clip(tmp_path, 1))
    served.backend._scheduler.forget()
    assert [served.one(each).cached_tokens for each in (typed, spoken)] == [0, 0]
    assert all(served.one(each).cached_tokens for each in (typed, spoken))


def test_granites_logits_are_divided_by_its_constant(opened, upstream):
    served, model = opened("granite-speech"), upstream("granite-speech").model
    request = conversation(served, "Hello")
    model.disable_adapters()
    states = model.get_decoder()(torch.tensor([served.backend._chat.encode(request).token_ids])).last_hidden_state
    expected = model.get_output_embeddings()(states)[0, -1] / 8
    torch.testing.assert_close(first_logits(served, request)[0], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("file", ["adapter_model.safetensors", GRANITE_SHARD])
def test_a_checkpoint_with_a_lora_may_lack_no_weight(folder_of, tmp_path, file):
    folder = shutil.copytree(folder_of("granite-speech"), tmp_path / "model")
    weights = load_file(folder / file)
    del weights[max(name for name in weights if "v_proj" in name)]
    save_file(weights, folder / file, {"format": "pt"})
    with pytest.raises(Exception, match="lacks weights"):
        Served(model=str(folder))


def test_phi_4_with_a_long_context_uses_the_frequencies_for_long_prompts(folder_of, upstream, tmp_path):
    with closing(Served(inputs=AUDIO, model=str(folder_of("converted")), context=8192)) as served:
        request = conversation(served, (media.clip(tmp_path, 1), "pool " * 840), cap=2)
        assert_matches(served, upstream("phi-4-multimodal"), [request])


def test_phi_4_numbers_its_clips_for_vllm(opened, tmp_path):
    served, clip = opened("phi-4-multimodal"), media.clip(tmp_path, 1)
    chat = served.backend._chat
    token_ids = served.backend._native.engine_tokens(chat.encode(conversation(served, clip, clip)).token_ids, [[], []])
    assert chat.decode(token_ids) == "<|audio_1|>The pool.<|audio_2|>"


def test_voxtral_has_a_system_turn_only_without_audio(opened, upstream, tmp_path):
    served, system = opened("voxtral"), Message("system", "Keep the word.")
    typed, spoken = (conversation(served, turn) for turn in ("Hello", media.clip(tmp_path, 1)))
    typed, spoken = (replace(each, messages=(system, *each.messages)) for each in (typed, spoken))
    assert_matches(served, upstream("voxtral"), [typed])
    with pytest.raises(ValueError, match=r"system messages .* audio chunks .* not allowed"):
        upstream("voxtral").generate(spoken, ())
    assert [reply.notes for reply in served.together([typed, spoken])] == [(), (SYSTEM_FOLDED,)]


@pytest.mark.parametrize("name", MAKERS)
def test_text_cannot_forge_a_place_for_a_clip(opened, name):
    served = opened(name)
    placeholder, chat = served.backend._native.placeholder("audio"), served.backend._chat
    request = conversation(served, chat.tokenizer.convert_ids_to_tokens(placeholder))
    assert placeholder not in chat.encode(request).token_ids


def test_an_unlisted_architecture_is_driven_by_its_processor_and_template(tmp_path):
    """GLM-ASR has no entry of its own among the families."""
    folder = make_unlisted(tmp_path)["model"]
    with closing(Served(model=folder)) as served:
        assert served.deployment.spec.family == "audio-text"
        assert isinstance(served.backend._scheduler._runner, PackedRunner)
        requests = [conversation(served, (media.clip(tmp_path, 1 + seed, seed), "Hi"), cap=4) for seed in range(2)]
        assert_matches(served, upstream_of("audio-text", folder), requests)
    with pytest.raises(Exception, match="chat template has no place for a clip"):
        Served(model=folder, chat_template="{% for m in messages %}{{ m.role }}{% endfor %}")
