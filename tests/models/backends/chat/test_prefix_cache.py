import random

import torch

from harness.models.backends.chat.batching.slots.prefix_cache import PrefixCache


def values_of(keys):
    """Like a real cache, each position's value depends on all before it."""
    return [float(hash(tuple(keys[: end + 1])) % 1000) for end in range(len(keys))]


def insert(cache, keys):
    cache.insert(keys, [torch.tensor(values_of(keys)).view(1, 1, -1, 1)])


def test_any_mix_of_use_and_eviction_returns_the_right_values():
    rng, cache = random.Random(0), PrefixCache()
    for _ in range(2000):
        keys = [rng.randrange(2) for _ in range(rng.randint(1, 12))]
        found = [value for span in cache.lookup(keys) for value in span[0].flatten().tolist()]
        assert found == values_of(keys)[: cache.length_of(keys)]
        insert(cache, keys)
        assert cache.length_of(keys) == len(keys)
        cache.shrink_to(40)
        assert cache.positions <= 40


def test_the_least_recently_used_tail_goes_first_and_a_shared_prefix_last():
    cache = PrefixCache()
    insert(cache, [1, 2, 3, 4])
    insert(cache, [1, 2, 5, 6])
    assert cache.positions == 6
    cache.lookup([1, 2, 3, 4])
    cache.shrink_to(4)
    assert (cache.length_of([1, 2, 3, 4]), cache.length_of([1, 2, 5, 6])) == (4, 2)
