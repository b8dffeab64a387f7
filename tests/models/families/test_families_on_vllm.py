"""Real vLLM gives the greedy text and the logits that transformers gives, from the same clips and pictures."""

from contextlib import closing
from dataclasses import replace

import pytest
import torch

from harness.models.backends.chat.vllm import LOGITS_ARGUMENTS
from tests.support import media
from tests.support.families import conversation
from tests.support.serving import Served
from tests.support.vllm import vllm_settings

pytestmark = pytest.mark.vllm


def heard(folder):
    # Under a second, whole seconds, and a length that ends inside a frame.
    short, even, uneven = (media.clip(folder, seconds, seed) for seed, seconds in enumerate((0.4, 2, 9.0333)))
    return {
        "text": ["Hello"],
        "short clip": [short],
        "clip and text": [(even, "And this?")],
        "uneven clip": [uneven],
        "one clip twice": [even, (even, "Again?")],
        "three clips": [short, uneven, even],
    }


def heard_and_seen(folder):
    clip, red, blue = media.clip(folder, 2.3371, 5), media.image(folder, "red"), media.image(folder, "blue")
    path = media.write_container(folder / "video.mp4", [media.disc(colour) for colour in ("red", "blue", "green") * 4])
    # At 4/3 frames a second, neither family's frames fall on whole positions.
    video = replace(media.Media.of_file("video", path), frames=4, pixels=12_000)
    return heard(folder) | {
        "long clip after a short one": [clip, media.clip(folder, 33)],
        "image": [(red, "What is it?")],
        "two images": [red, blue],
        "clip, then image": [clip, (blue, "And this?")],
        "video": [(video, "What happens?")],
        "faster video": [(replace(video, frames=10), "What happens?")],
        "everything": [(video, clip, "And this?"), "Go on", red, clip],
    }


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("family", "prompts"),
    [("llama-omni", heard), ("qwen2-audio", heard), ("qwen2.5-omni", heard_and_seen), ("qwen3-omni", heard_and_seen)],
)
def test_the_backends_agree(family_settings, tmp_path, family, prompts):
    settings, turns = family_settings(family), prompts(tmp_path)

    def outputs(**backend):
        with closing(Served(context=4096, **settings | backend)) as served:
            requests = [conversation(served, *each, cap=12) for each in turns.values()]
            replies = [(reply.text, reply.prompt_tokens) for reply in served.together(requests)]
            together = served.run(served.backend.first_logits(requests))
            alone = [served.run(served.backend.first_logits([request]))[0] for request in requests]
            return [dict(zip(turns, each, strict=True)) for each in (replies, together, alone)]

    replies, logits, _ = outputs()
    assert (torch.pdist(torch.stack(list(logits.values()))) > 0.1).all()
    on_vllm, together, alone = outputs(**vllm_settings(settings["model"], **LOGITS_ARGUMENTS))
    for found in (together, alone):
        gaps = {name: (found[name] - expected).abs().max().item() for name, expected in logits.items()}
        assert {name: gap for name, gap in gaps.items() if not gap < 1e-3} == {}
    assert on_vllm == replies
