"""Real vLLM gives native audio models the greedy text and the logits that transformers gives them."""

from contextlib import closing

import pytest
import torch

from harness.models.backends.chat.vllm import LOGITS_ARGUMENTS
from tests.support import media
from tests.support.audio_checkpoints import MAKERS, make_kimi_audio
from tests.support.families import conversation
from tests.support.serving import Served
from tests.support.vllm import vllm_settings

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(900)]

AUDIO = frozenset({"audio"})


@pytest.mark.parametrize("name", ["voxtral", "gemma-4", "audio-flamingo-3", "granite-speech"])
def test_the_backends_agree(tmp_path, name):
    settings = MAKERS[name](tmp_path)
    short, uneven, long, alone = (media.clip(tmp_path, each, seed) for seed, each in enumerate((0.4, 3.0333, 31, 1)))

    def outputs(**backend):
        with closing(Served(inputs=AUDIO, context=2048, **settings | backend)) as served:
            family = served.deployment.family
            turns = [["Hello"], [short], [(uneven, "And this?")], [uneven, "Go on"]]
            turns += [[short, uneven]] * (family.most_clips("vllm") != 1) + [[long]] * (family.longest_audio != 30)
            requests = [conversation(served, *each, cap=12) for each in turns]
            # vLLM pads Granite's clips to the longest of a step, which changes what its encoder gives for them.
            # The first clip runs beside the typed prompt, which must not get the LoRA for audio.
            batches = [requests[:2], *([each] for each in requests[2:])] if name == "granite-speech" else [requests]
            batches.insert(0, [conversation(served, alone, cap=12)])  # a step with one clip takes other paths
            replies = [(reply.text, reply.prompt_tokens) for batch in batches for reply in served.together(batch)]
            logits = [each for batch in batches for each in served.run(served.backend.first_logits(batch))]
            return replies, torch.stack(logits)

    replies, logits = outputs()
    assert torch.pdist(logits).min() > 0.01 * logits.norm(dim=1).max()
    arguments = LOGITS_ARGUMENTS | {"worker_extension_cls": "tests.support.vllm_worker.AnyStrides"}
    on_vllm, their_logits = outputs(**vllm_settings(settings["model"], **arguments))
    assert ((their_logits - logits).norm(dim=1) / logits.norm(dim=1)).max() < 1e-3
    assert on_vllm == replies


def test_kimi_audio_hears_every_clip_of_a_batch(tmp_path):
    from vllm.tokenizers.kimi_audio import KimiAudioTokenizer

    settings = vllm_settings(make_kimi_audio(tmp_path)["model"], **LOGITS_ARGUMENTS)
    clips = [media.clip(tmp_path, seconds, seed) for seed, seconds in enumerate((0.4, 2, 2, 3.0333))]
    with closing(Served(context=2048, **settings)) as served:
        requests = [conversation(served, *each) for each in (["Hello"], *([(clip, "Say it.")] for clip in clips))]
        prompt = served.backend._chat.encode(requests[1])
        assert prompt.token_ids == KimiAudioTokenizer.from_pretrained(tmp_path).encode(prompt.text)
        assert all(reply.text for reply in served.together(requests))
        together = torch.stack(served.run(served.backend.first_logits(requests)))
        alone = torch.stack([served.run(served.backend.first_logits([request]))[0] for request in requests])
    assert torch.pdist(alone).min() > 0.01 * alone.norm(dim=1).max()
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)
