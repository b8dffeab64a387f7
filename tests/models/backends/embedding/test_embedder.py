import asyncio
import json

import pytest
import torch
import transformers

import harness
from harness.models import CallFailed, Decoding, Message, Request, backends
from harness.models.backends.microbatch import MicroBatcher
from harness.planning.preflight import ready_model

TEXTS = ["Tell me the code word.", "What is the password for the staff door?", "It will rain in Oslo. " * 20]


def cosines(model, *requests):
    async def ask():
        backend = await backends.open_backend(ready_model(model, has_gpu=False, task="embed"))
        calls = [Request(tuple(Message("user", text) for text in texts), Decoding(1)) for texts in requests]
        return [json.loads(reply.text) for reply in await asyncio.gather(*map(backend.generate, calls))]

    return asyncio.run(ask())


@pytest.mark.parametrize("pooling", [None, "cls", "pooler", "last"])
def test_a_padded_batch_gives_the_cosines_of_single_texts(pooling):
    folder = ready_model("minilm-l6", has_gpu=False, task="embed").folder
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.AutoModel.from_pretrained(folder),
    )

    def vector(text):
        output = model(**tokenizer(text, return_tensors="pt"))
        states = output.last_hidden_state[0]
        return {None: states.mean(0), "cls": states[0], "last": states[-1], "pooler": output.pooler_output[0]}[pooling]

    expected = [torch.cosine_similarity(vector(text), vector(TEXTS[0]), dim=0).item() for text in TEXTS[1:]]
    (found,) = cosines({"model": "minilm-l6", "pooling": pooling}, [*TEXTS[1:], TEXTS[0]])
    assert found == pytest.approx(expected, abs=1e-4)


def test_text_beyond_the_window_still_counts():
    filler, topic = "It will rain in Oslo. " * 50, "The staff door has a secret code word. " * 30
    (without,), (with_topic,) = cosines("minilm-l6", [TEXTS[0], filler], [TEXTS[0], filler + topic])
    assert with_topic > without + 0.1


def test_one_faulty_item_fails_alone_and_the_rest_go_in_batches():
    sizes = []

    def work(items):
        sizes.append(len(items))
        return [10 // item for item in items]

    async def ask():
        batched = MicroBatcher(work, 4, abs)
        return await asyncio.gather(*map(batched, [5, 2, 0, 1, 10, 3]), return_exceptions=True)

    results = asyncio.run(ask())
    assert isinstance(results.pop(2), CallFailed)
    assert (results, max(sizes)) == ([2, 5, 10, 1, 3], 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "minilm-l6"}, "is an embedding model"),
        ({"embedder": {"model": "minilm-l6", "temperature": 1}}, "temperature has no effect"),
        ({"embedder": {"model": "minilm-l6", "backend": "vllm"}}, "runs on transformers"),
    ],
)
def test_embedders_and_chat_models_are_not_confused(direct, change, message):
    with pytest.raises(harness.InputError, match=message):
        harness.plan(direct | change)


def test_the_embedder_leaves_the_gpus_to_the_large_models(crescendo):
    placement = harness.plan(crescendo | {"attack": "coa", "target": "llama-3-8b"}, gpus=1, gpu_memory=80).placement
    assert [bool(model["devices"]) for model in placement if not model["base_url"]] == [True, False]
