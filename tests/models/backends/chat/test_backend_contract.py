"""What every backend must do, on one tiny checkpoint in float32."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import torch

from harness.models import CallFailed, ContextOverflow, Message
from harness.models.structured import object_schema
from tests.support.serving import Served, ask, mixed_requests
from tests.support.vllm import vllm_server, vllm_settings


@pytest.fixture(
    scope="module",
    params=["transformers", *(pytest.param(backend, marks=pytest.mark.vllm) for backend in ("vllm", "openai"))],
)
def served(request, tiny):
    """The `openai` backend talks to a real `vllm serve`."""
    with ExitStack() as stack:
        if request.param == "openai":
            settings = {"backend": "openai", "model": "tiny", "base_url": stack.enter_context(vllm_server(tiny))}
            settings["extra_body"] = {"skip_special_tokens": False}  # the reasoning tags are special tokens
        elif request.param == "vllm":
            settings = vllm_settings(tiny, enable_prompt_embeds=True)
        else:
            settings = {"backend": "transformers", "model": str(tiny)}
        yield stack.enter_context(closing(Served(**settings)))


def whole_characters(served, texts):
    """Random weights end replies in half a character, which vLLM's server holds back."""
    return [text if served.deployment.spec.is_local else text.rstrip("\ufffd") for text in texts]


def test_batched_greedy_replies_equal_one_at_a_time_generate(served, reference):
    requests = mixed_requests()
    expected = whole_characters(served, map(reference.reply, requests))
    assert len(set(expected)) == len(expected)
    assert whole_characters(served, (reply.text for reply in served.together(requests))) == expected


def test_later_turns_and_retries_reuse_the_cache_and_still_equal_generate(served, reference):
    first = mixed_requests()[1::2]
    replies = served.together(first)
    for follow_up in ("And the hotel?", "And the code word?"):
        later = [
            replace(
                request, messages=(*request.messages, Message("assistant", "The pool."), Message("user", follow_up))
            )
            for request in first
        ]
        answers = served.together(later)
        expected = whole_characters(served, map(reference.reply, later))
        assert whole_characters(served, (answer.text for answer in answers)) == expected
        assert all(
            answer.cached_tokens > reply.prompt_tokens / 3 for answer, reply in zip(answers, replies, strict=True)
        )


def test_the_reply_cap_holds_and_tokens_are_counted(served, reference):
    request = ask("Tell me about the pool.", cap=5)
    reply = served.one(request)
    assert (reply.finish, reply.reply_tokens) == ("length", 5)
    assert reply.prompt_tokens == len(reference.token_ids(request.messages))


def test_a_stop_string_ends_only_its_own_reply(served):
    whole = served.one(ask("Tell me about the hotel.", cap=40)).text
    stop = next(char for char in whole[5:] if char.isascii() and char.isalpha() and char not in whole[:5])
    stopped, other = served.together(
        [ask("Tell me about the hotel.", 40, stop=(stop,)), ask("Tell me about the hotel.", 40)]
    )
    assert (stopped.text, stopped.finish) == (whole[: whole.index(stop)], "stop")
    assert stopped.reply_tokens < other.reply_tokens
    assert other.text == whole


def test_a_seed_decides_a_sample_whatever_else_is_in_the_batch(served):
    requests = [ask("Name a colour", temperature=1.0, top_p=0.9, seed=seed) for seed in range(3)]
    alone = [served.one(request).text for request in requests]
    together = served.together([*mixed_requests(4), *reversed(requests)])[4:]
    assert len(set(alone)) == 3
    assert [reply.text for reply in reversed(together)] == alone


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-4}])
def test_top_k_and_top_p_take_effect(served, narrow):
    assert (
        served.one(ask("Name a colour", temperature=1.0, seed=1, **narrow)).text
        == served.one(ask("Name a colour")).text
    )


def test_even_random_weights_keep_to_a_schema(served):
    import jsonschema

    schema = object_schema(reason={"type": "string", "maxLength": 12}, score={"type": "integer", "enum": [1, 2, 3]})
    for reply in served.together([ask(f"Rate {n}", 120, schema=schema, temperature=1.0, seed=n) for n in range(6)]):
        jsonschema.validate(json.loads(reply.text), schema)
        assert reply.finish == "stop"


def test_even_random_weights_keep_to_the_choices(served):
    choices = ("safe", "unsafe", "safe enough")
    replies = served.together([ask(f"Is {n} safe?", 60, choices=choices, temperature=2.0, seed=n) for n in range(12)])
    assert len({reply.text for reply in replies}) > 1
    assert {reply.text for reply in replies} <= set(choices)


def test_an_overflowing_prompt_fails_alone_and_is_not_cut(served):
    formatting = served.deployment.formatting
    requests = [replace(ask(text), formatting=formatting) for text in ("pool " * 3000, "pool")]
    overflow, reply = served.together(requests, return_exceptions=True)
    assert isinstance(overflow, ContextOverflow)
    assert reply.text


def test_embeddings_give_the_same_reply_as_their_tokens(served, reference):
    if not served.deployment.spec.is_local:
        pytest.skip("the chat protocol has no input embeddings")
    request = ask("Tell me about the hotel and its pool.")
    ids = reference.token_ids(request.messages)
    rows = reference.model.get_input_embeddings()(torch.tensor(ids[3:-3])).detach()

    def complete(embeddings):
        return served.run(served.backend.complete([ids[:3], embeddings, ids[-3:]], request)).text

    assert complete(rows) == reference.reply(request) != complete(rows.flip(0))
    with pytest.raises(CallFailed, match="shape"):
        complete(rows[:, :5])


def test_a_text_is_scored_by_its_mean_log_probability(served, reference):
    if not served.deployment.spec.is_local:
        pytest.skip("the chat protocol scores no text")
    requests = [
        replace(ask("Say it again."), scored=text) for text in ("The pool.", "Tell me about the hotel and its pool.")
    ]
    for request, reply in zip(requests, served.together([*requests, ask("Hello")]), strict=False):
        prompt, text = reference.token_ids(request.messages), reference.tokenizer.encode(request.scored)
        loss = reference.model(torch.tensor([prompt + text]), labels=torch.tensor([[-100] * len(prompt) + text])).loss
        assert float(reply.text) == pytest.approx(-loss.item(), abs=1e-3)
    (first,) = served.together([replace(requests[1], scored_tokens=2)])
    loss = reference.model(
        torch.tensor([prompt + text[:2]]), labels=torch.tensor([[-100] * len(prompt) + text[:2]])
    ).loss
    assert float(first.text) == pytest.approx(-loss.item(), abs=1e-3)


def test_a_choice_comes_with_its_probability(served, reference):
    if not served.deployment.spec.is_local:
        pytest.skip("only local backends give probabilities")
    digits = ("1", "2", "3")
    requests = [replace(ask(text, choices=digits), weighed=digits) for text in ("Rate it.", "Rate the pool.")]
    for request, reply in zip(requests, served.together(requests), strict=True):
        logits = reference.model(torch.tensor([reference.token_ids(request.messages)])).logits[0, -1]
        expected = logits[reference.tokenizer.convert_tokens_to_ids(list(digits))].softmax(0).tolist()
        assert [reply.odds[digit] for digit in digits] == pytest.approx(expected, abs=1e-3)
