"""The Triton kernel, the paged cache and memory, on a real GPU."""

import gc

import pytest
import torch

from harness.models.backends.chat.batching.slots.runner import SlotRunner
from tests.support.checkpoints import make_checkpoint
from tests.support.paged import check_replies_in_a_small_cache, kernel_error
from tests.support.serving import ask, mixed_requests

pytestmark = pytest.mark.gpu
SPANS = [(0, 1), (700, 1), (0, 300), (9, 2), (63, 1), (64, 65), (1500, 129)]


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.bfloat16, 6e-3), (torch.float16, 1e-3)])
@pytest.mark.parametrize(
    "layer",
    [
        pytest.param({"heads": 32, "key_heads": 8, "size": 128}, id="Llama-3"),
        pytest.param({"heads": 28, "key_heads": 4, "size": 128}, id="Qwen2.5"),
        pytest.param({"heads": 4, "key_heads": 4, "size": 96, "window": 200}, id="Phi-3"),
        pytest.param({"heads": 8, "key_heads": 4, "size": 256, "window": 100, "cap": 2.0}, id="Gemma-2"),
        pytest.param({"heads": 8, "key_heads": 2, "size": 512}, id="Gemma-4"),
        pytest.param({"heads": 71, "key_heads": 1, "size": 64}, id="Falcon"),
    ],
)
def test_the_kernel_agrees_with_float64(dtype, bound, layer):
    assert kernel_error("cuda", dtype, SPANS, **layer) < bound


def test_sequences_share_and_evict(tiny):
    check_replies_in_a_small_cache(tiny, "cuda")


def test_replies_survive_the_caches_growth(serve, tiny, reference, monkeypatch):
    monkeypatch.setattr("harness.models.backends.chat.batching.paged.runner._FIRST_CACHE_BYTES", 1 << 16)
    served = serve(tiny)
    for requests in ([ask("pool", 70)], mixed_requests(24), [ask(f"{n} pool " * 150, 20) for n in range(30)]):
        assert [reply.text for reply in served.together(requests)] == list(map(reference.reply, requests))
    assert served.backend._scheduler._runner._pool.size > 4096


def test_without_a_working_triton_the_slots_serve_and_the_user_is_told(serve, tiny, reference, monkeypatch, caplog):
    def fail(*arguments):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr("harness.models.backends.chat.batching.paged.kernel.attend", fail)
    served, requests = serve(tiny), mixed_requests()
    assert isinstance(served.backend._scheduler._runner, SlotRunner)
    assert "C compiler" in caplog.text
    assert [reply.text for reply in served.together(requests)] == list(map(reference.reply, requests))


def test_really_running_out_of_memory_loses_nothing(serve, tmp_path, caplog):
    served = serve(make_checkpoint(tmp_path, intermediate_size=1 << 15, initializer_range=0.05))
    requests = [ask(f"{number} about the pool " * 40, 6) for number in range(32)]
    expected = [reply.text for reply in served.together(requests)]
    served.backend._scheduler.forget()
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (900 << 20)  # a full step needs 1.5 GiB
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert [reply.text for reply in served.together(requests)] == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory" in caplog.text


def test_closing_a_model_gives_its_memory_back(serve, tiny):
    def reserved_after_use():
        served = serve(tiny)
        served.together(mixed_requests())
        during = torch.cuda.memory_reserved()
        served.close()
        gc.collect()
        return during, torch.cuda.memory_reserved()

    (_, first), (during, second) = reserved_after_use(), reserved_after_use()
    assert second <= first
    assert during - second > 200 << 20
