"""What runs use by default on a GPU. Greedy text may differ from float32's, so probabilities are compared."""

from dataclasses import replace

import pytest
import torch

from harness.models.backends.chat.batching.paged.runner import PagedRunner
from tests.support import audio_checkpoints, media
from tests.support.architectures import PACKED, SERIAL
from tests.support.checkpoints import Reference, make_checkpoint
from tests.support.families import MAKERS, conversation
from tests.support.serving import mixed_requests

pytestmark = pytest.mark.gpu


def mean_log_probability(reference, request):
    prompt, text = reference.token_ids(request.messages), reference.tokenizer.encode(request.scored)
    logits = reference.model(torch.tensor([prompt + text])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(text)), text].mean().item()


def assert_scores_agree(served, reference):
    """A scored text is decoded token by token, so this covers the prefill, the cache and the decoding steps."""
    requests = [replace(request, scored="The code word") for request in mixed_requests(8)]
    expected = torch.tensor([mean_log_probability(reference, request) for request in requests])
    for _ in ("cold", "cached"):
        found = torch.tensor([float(reply.text) for reply in served.together(requests)])
        # Rounding must move the scores much less than the prompts do.
        assert (found - expected).norm() < 0.4 * (expected - expected.mean()).norm()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("model_type", "settings"), [("llama", {}), *PACKED, *SERIAL])
def test_text_models_agree_with_float32(serve, tmp_path, model_type, settings, dtype):
    served = serve(make_checkpoint(tmp_path, model_type, **settings), dtype=dtype)
    assert_scores_agree(served, Reference(tmp_path))
    if (model_type, settings) not in SERIAL:
        assert isinstance(served.backend._scheduler._runner, PagedRunner)


@pytest.mark.vllm
def test_vllm_agrees_with_float32(serve, tiny, reference):
    assert_scores_agree(serve(tiny, backend="vllm", dtype="bfloat16"), reference)


@pytest.mark.parametrize("family", [*MAKERS, *audio_checkpoints.MAKERS])
def test_a_family_hears_in_bfloat16_what_it_hears_in_float32(serve, family_settings, tmp_path, family):
    clips = [media.clip(tmp_path, seconds, seed) for seed, seconds in enumerate((0.7, 2.3, 5.1))]
    (folder := tmp_path / "model").mkdir()
    settings = family_settings(family) if family in MAKERS else audio_checkpoints.MAKERS[family](folder)

    def logits(dtype):
        served = serve(**settings, inputs=frozenset({"audio"}), dtype=dtype)
        requests = [conversation(served, clip) for clip in clips]
        assert all(reply.reply_tokens for reply in served.together(requests))
        return torch.stack(served.run(served.backend.first_logits(requests)))

    exact, rounded = logits("float32"), logits("bfloat16")
    assert ((rounded - exact).norm(dim=1) < 0.15 * exact.norm(dim=1)).all()
