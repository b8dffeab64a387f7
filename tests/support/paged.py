"""Checks of the paged runner and its kernel. They run on a GPU, and on a CPU in Triton's interpreter."""

import numpy as np
import torch
import transformers

from harness.models import Decoding
from harness.models.backends.chat.batching.attention import IMPLEMENTATION
from harness.models.backends.chat.batching.paged.runner import PagedRunner
from harness.models.backends.chat.batching.paged.step import PagedStep
from harness.models.backends.chat.batching.scheduler import Scheduler
from harness.models.backends.chat.batching.sequence import Sequence


def kernel_error(device, dtype, spans, heads=6, key_heads=2, size=24, window=None, cap=None):
    """The largest relative error of a sequence, against float64. `spans` has each one's cached and new positions."""
    torch.manual_seed(0)
    lengths, counts = [sum(span) for span in spans], [count for _, count in spans]
    scattered = np.random.default_rng(0).permutation(2 * sum(lengths)).astype(np.int32) + 1
    places = np.split(scattered[: sum(lengths)], np.cumsum(lengths)[:-1])
    # NaN shows any read of a place that is not the sequence's own.
    cache = torch.full((2, len(scattered) + 1, key_heads, size), torch.nan, dtype=dtype)
    queries, added, expected = [], [], []
    for own, (start, count) in zip(places, spans, strict=True):
        query, both = torch.randn(count, heads, size).to(dtype), torch.randn(2, len(own), key_heads, size).to(dtype)
        cache[:, own[:start]] = both[:, :start]
        keys, values = both.double().repeat_interleave(heads // key_heads, 2)
        scores = torch.einsum("qhd,khd->hqk", query.double(), keys) / size**0.5
        scores = cap * torch.tanh(scores / cap) if cap else scores
        distance = torch.arange(start, len(own))[:, None] - torch.arange(len(own))
        scores.masked_fill_((distance < 0) | (distance >= (window or len(own))), -torch.inf)
        expected.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), values))
        queries.append(query)
        added.append(both[:, start:])
    query, (key, value) = torch.cat(queries).to(device), torch.cat(added, 1).to(device)
    step = PagedStep(places, counts, [cache.to(device)], [window])
    found = step.attend(0, query, key, value, size**-0.5, cap).cpu().split(counts)
    return torch.stack([(ours - true).norm() / true.norm() for ours, true in zip(found, expected, strict=True)]).max()


@torch.inference_mode()
def check_replies_in_a_small_cache(folder, device):
    """Sequences share a prefix, wait for room and evict one another, and still give what `generate` gives."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32").to(device)
    prompts = [[*range(10, 20), *range(30 + 9 * number, 33 + 10 * number)] for number in (0, 1, 2, 3, 0)]
    settings = {"max_new_tokens": 4, "min_new_tokens": 4, "do_sample": False}
    expected = [model.generate(torch.tensor([each], device=device), **settings)[0].tolist() for each in prompts]
    model.set_attn_implementation(IMPLEMENTATION)
    runner = PagedRunner(model, 1 << 20)
    runner.capacity = 36
    scheduler = Scheduler(runner, 4, 512)
    sequences = [Sequence([each], Decoding(4)) for each in prompts]
    scheduler.waiting.extend(sequences)
    while scheduler.busy:
        scheduler.step()
    assert [sequence.keys for sequence in sequences] == expected
    assert [sequence.reused >= 10 for sequence in sequences] == [False, False, True, True, True]
    assert runner._pool.size == 36
