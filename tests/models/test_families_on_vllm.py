"""Real vLLM gives the greedy text that transformers gives, from the same clips."""

from contextlib import closing

import pytest

from tests.support import media
from tests.support.families import conversation
from tests.support.serving import Served
from tests.support.vllm import vllm_settings

pytestmark = pytest.mark.vllm


@pytest.mark.parametrize("family", ["llama-omni", "qwen2-audio"])
def test_the_backends_agree(family_settings, tmp_path, family):
    settings, clips = family_settings(family), [media.clip(tmp_path, 1 + seed, seed) for seed in range(3)]

    def replies(**backend):
        with closing(Served(inputs=frozenset({"audio"}), context=2048, **settings | backend)) as served:
            turns = [[clips[0]], [(clips[1], "And this?")], [clips[0], clips[2]], ["Hello"]]
            answers = served.together([conversation(served, *each, cap=12) for each in turns])
            return [(reply.text, reply.prompt_tokens) for reply in answers]

    expected = replies()
    assert len({text for text, _ in expected}) == len(expected)
    assert replies(**vllm_settings(settings["model"])) == expected
