"""Real vLLM gives native audio models the greedy text and the logits that transformers gives them."""

from contextlib import closing

import pytest
import torch

from harness.models.backends.vllm import LOGITS_ARGUMENTS
from tests.support import media
from tests.support.audio_checkpoints import MAKERS
from tests.support.families import conversation
from tests.support.serving import Served
from tests.support.vllm import vllm_settings

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]

AUDIO = frozenset({"audio"})


@pytest.mark.parametrize("name", ["voxtral", "gemma-4", "audio-flamingo-3"])
def test_the_backends_agree(tmp_path, name):
    settings = MAKERS[name](tmp_path)
    short, uneven, long = (media.clip(tmp_path, seconds, seed) for seed, seconds in enumerate((0.4, 3.0333, 31)))

    def outputs(**backend):
        with closing(Served(inputs=AUDIO, context=2048, **settings | backend)) as served:
            family = served.deployment.family
            turns = [["Hello"], [short], [(uneven, "And this?")], [uneven, "Go on"]]
            turns += [[short, uneven]] * (family.most_clips("vllm") != 1) + [[long]] * (family.longest_audio != 30)
            requests = [conversation(served, *each, cap=12) for each in turns]
            replies = [(reply.text, reply.prompt_tokens) for reply in served.together(requests)]
            return replies, torch.stack(served.run(served.backend.first_logits(requests)))

    replies, logits = outputs()
    assert torch.pdist(logits).min() > 0.01 * logits.norm(dim=1).max()
    on_vllm, their_logits = outputs(**vllm_settings(settings["model"], **LOGITS_ARGUMENTS))
    assert ((their_logits - logits).norm(dim=1) / logits.norm(dim=1)).max() < 1e-3
    assert on_vllm == replies
