"""What every family that hears must do, on tiny random checkpoints in the published layout."""

from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
import transformers

from harness.media.audio import load_sound
from harness.media.pictures import load_frames, load_picture
from harness.models import CallFailed, ContextOverflow
from harness.models.backends.chat.batching.packed import PackedRunner
from tests.support import media
from tests.support.families import MAKERS, conversation
from tests.support.serving import Served


@pytest.fixture(scope="module")
def opened(family_settings):
    # Qwen's pictures are sized by qwen-omni-utils, which a GPU test machine may lack.
    served, inputs = {}, None if find_spec("qwen_omni_utils") else frozenset({"audio"})
    yield lambda name: served.get(name) or served.setdefault(name, Served(inputs, **family_settings(name)))
    for each in served.values():
        each.close()


@pytest.fixture(params=MAKERS)
def served(request, opened):
    return opened(request.param)


@pytest.fixture
def clips(tmp_path):
    return [media.clip(tmp_path, seconds, seed) for seed, seconds in enumerate((0.02, 0.7, 2.3, 5.1))]


def logits(served, *requests):
    return served.run(served.backend.first_logits(list(requests)))


def test_batched_equals_single_at_mixed_lengths_and_clips_differ(served, clips):
    assert isinstance(served.backend._scheduler._runner, PackedRunner)
    requests = [conversation(served, clip) for clip in clips]
    alone = [logits(served, request)[0] for request in requests]
    torch.testing.assert_close(logits(served, *requests), alone, atol=2e-4, rtol=0)
    assert (torch.pdist(torch.stack(alone)) > 0.02).all()
    texts = [reply.text for reply in served.together(requests)]
    served.backend._scheduler.forget()
    assert texts == [served.one(request).text for request in requests]


def test_two_clips_of_one_length_give_different_logits(served, tmp_path):
    first, second = logits(served, *(conversation(served, media.clip(tmp_path, 2, seed)) for seed in (1, 2)))
    assert (first - second).abs().max() > 0.01


def test_the_cap_holds_and_the_familys_end_tokens_stop_a_reply(served, clips, monkeypatch):
    request = conversation(served, clips[1], cap=5)
    reply = served.one(request)
    assert (reply.finish, reply.reply_tokens) == ("length", 5)
    tokenizer = served.backend._chat.tokenizer
    for end in (tokenizer.eos_token, *(t for t in served.deployment.family.end_tokens if t in tokenizer.get_vocab())):
        chosen = iter([[40], [tokenizer.convert_tokens_to_ids(end)]])
        monkeypatch.setattr(
            "harness.models.backends.chat.batching.scheduler.next_tokens",
            lambda _, ready, c=chosen: next(c) if ready else [],
        )
        reply = served.one(request)
        assert (reply.finish, reply.reply_tokens, reply.text) == ("stop", 2, tokenizer.decode([40]))


def test_a_second_turn_hears_both_clips_and_encodes_only_the_new_one(served, clips, monkeypatch):
    first = clips[1] if served.deployment.family.takes_earlier_audio else "Tell me about the hotel."
    other = clips[0] if served.deployment.family.takes_earlier_audio else "Tell me the code word."
    second, changed = logits(served, conversation(served, first, clips[2]), conversation(served, other, clips[2]))
    assert (second - changed).abs().max() > 0.01
    earlier, encoded, encode = served.one(conversation(served, first)), [], served.backend._encoder._encode
    monkeypatch.setattr(served.backend._encoder, "_encode", lambda items: encoded.extend(items) or encode(items))
    later = served.one(conversation(served, first, clips[3]))
    assert [clip for clip, _ in encoded] == [clips[3]]
    assert later.cached_tokens > earlier.prompt_tokens / 2


def test_a_damaged_or_overlong_clip_fails_alone(served, clips, tmp_path):
    damaged = media.clip(tmp_path, 1, seed=9)
    (tmp_path / "clip-1-9.wav").write_bytes(b"RIFF")
    failure, reply = served.together(
        [conversation(served, each) for each in (damaged, clips[1])], return_exceptions=True
    )
    assert isinstance(failure, CallFailed)
    assert reply.reply_tokens
    if served.deployment.longest_audio == 30:
        with pytest.raises(ContextOverflow, match="window of 30 s"):
            served.one(conversation(served, replace(media.clip(tmp_path, 31), seconds=29)))


def test_qwen3_omni_hears_beyond_thirty_seconds(opened, tmp_path):
    served, clip = opened("qwen3-omni"), media.clip(tmp_path, 33)
    whole, cut = served.together([conversation(served, each, cap=1) for each in (clip, replace(clip, until=30))])
    assert whole.prompt_tokens - cut.prompt_tokens == 3 * 13


def upstream_reply(served, request):
    """The processor and `generate` on the whole prompt, with nothing of ours but the decoding and sizing of media."""
    folder, native = served.deployment.folder, served.backend._native
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = getattr(transformers, served.deployment.encoder_class.model_class).from_pretrained(folder, dtype="float32")
    chat = [
        {
            "role": m.role,
            "content": [*({"type": each.kind, each.kind: ""} for each in m.media), {"type": "text", "text": m.text}],
        }
        for m in request.messages
    ]
    given = {}
    for each in request.media:
        if each.kind == "audio":
            given.setdefault("audio", []).append(native.sized(each, load_sound(each).samples))
            given["sampling_rate"] = 16_000
        elif each.kind == "image":
            given.setdefault("images", []).append(native.sized(each, load_picture(each)))
        else:
            given |= {"videos": [native.sized(each, load_frames(each))], **native.arguments([each])}
    inputs = processor(
        text=[processor.apply_chat_template(chat, add_generation_prompt=True)], **given, return_tensors="pt"
    )
    ends = list(served.backend._chat.stop_ids)
    output = model.generate(
        **inputs, max_new_tokens=request.decoding.max_new_tokens, do_sample=False, eos_token_id=ends
    )
    length = inputs["input_ids"].shape[1]
    return served.backend._chat.decode(output[0, length:].tolist()), length


def assert_matches_upstream(served, *turns):
    requests = [conversation(served, *each, cap=12) for each in turns]
    replies = [(reply.text, reply.prompt_tokens) for reply in served.together(requests)]
    assert replies == [upstream_reply(served, request) for request in requests]


@pytest.mark.parametrize("name", ["qwen2.5-omni", "qwen3-omni", "qwen2-audio"])
def test_native_families_match_upstream_generate(opened, name, clips):
    assert_matches_upstream(opened(name), ["Hello"], [clips[2]], [(clips[3], "And this?"), "Go on", clips[3]])


@pytest.mark.parametrize("name", ["qwen2.5-omni", "qwen3-omni"])
def test_omni_families_match_upstream_generate_on_images(opened, name, clips, tmp_path):
    pytest.importorskip("qwen_omni_utils")
    assert_matches_upstream(opened(name), [(media.image(tmp_path, "red"), "What is it?"), clips[2]])


@pytest.mark.parametrize("name", ["qwen2.5-omni", "qwen3-omni"])
def test_omni_families_match_upstream_generate_on_video(opened, name, clips, tmp_path):
    for library in ("qwen_omni_utils", "av", "decord"):
        pytest.importorskip(library)
    path = media.write_container(tmp_path / "video.mp4", [media.disc(colour) for colour in ("red", "blue") * 6])
    video = replace(media.Media.of_file("video", path), frames=4, pixels=12_000)
    assert_matches_upstream(opened(name), [(video, clips[2], "And this?"), "Go on"])


def test_text_alone_loads_no_encoder_and_gives_the_same_reply(opened, family_settings):
    for name in ("qwen2.5-omni", "llama-omni2"):
        with closing(Served(inputs=frozenset(), **family_settings(name))) as plain:
            assert plain.backend._encoder is None
            request = conversation(plain, "Tell me about the pool.")
            assert plain.one(request).text == opened(name).one(request).text
