import asyncio

from harness.common.memo import Memo


def test_results_are_shared_and_kept_up_to_the_capacity():
    computed = []

    async def compute(key):
        computed.append(key)
        return key

    async def ask():
        memo = Memo(compute, 4, len)
        await asyncio.gather(memo("aa"), memo("aa"))
        return [await memo(key) for key in ("bb", "aa", "c", "too large", "aa", "bb")]

    assert asyncio.run(ask()) == ["bb", "aa", "c", "too large", "aa", "bb"]
    assert computed == ["aa", "bb", "c", "too large", "bb"]
