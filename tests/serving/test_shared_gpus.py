"""The memory that `plan` sets aside on a GPU, against what the engines are then told to take."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness.models.backends.chat.vllm import engine_arguments
from harness.models.catalog import parse_model
from harness.models.memory import ENCODER_WORK_BYTES, GIB, TRANSFORMERS_CACHE_SHARE
from harness.models.resolving import resolve
from harness.serving.hardware import Hardware
from harness.serving.placement.packing import lay_out
from harness.serving.placement.phases import Phase
from harness.serving.placement.sizing import hosts_for

AUDIO = frozenset({"audio"})


def hosts(*models, inputs=frozenset()):
    specs = [parse_model({"backend": "vllm"} | model, Path()) for model in models]
    return hosts_for(("target", replace(resolve(spec, has_gpu=True), inputs=inputs), 1) for spec in specs)


def host(inputs=frozenset(), **settings):
    (only,) = hosts(settings, inputs=inputs).values()
    return only


def engines(*models, gpus=1, memory=80):
    """Each model's host, with the arguments of its first replica."""
    wanted = hosts(*models)
    phase = Phase(wanted, lay_out(wanted, Hardware((gpus,), memory, real=True)), [])
    first = {replica.host: phase.deployment_of(replica) for replica in reversed(phase.replicas)}
    return [(wanted[key], engine_arguments(replace(first[key], folder=Path()))) for key in wanted]


@pytest.mark.parametrize("gpus", [1, 2])
def test_engines_that_share_a_gpu_are_told_their_caches_and_together_fill_it(gpus):
    split = {"tensor_parallel": gpus}
    sharing = engines({"model": "llama-3-8b", **split}, {"model": "qwen3-4b", **split}, gpus=gpus)
    caches = [(each, arguments["kv_cache_memory_bytes"] / GIB) for each, arguments in sharing]
    assert all(cache * gpus > each.cache_gib for each, cache in caches)
    assert sum(each.beside_cache(gpus) + cache for each, cache in caches) == pytest.approx(0.92 * 80)


def test_an_engine_with_a_gpu_to_itself_measures_its_own_cache():
    for _, arguments in engines({"model": "llama-3-8b"}, {"model": "qwen3-4b"}, gpus=2):
        assert "kv_cache_memory_bytes" not in arguments


@pytest.mark.parametrize(
    ("settings", "memory", "told"),
    [
        ({"cache_gb": 3}, 80, 3 * GIB),
        ({"engine_args": {"quantization": "fp8"}}, 80, None),
        ({"gpu_share": 0.2}, 80, None),
        ({}, None, None),
    ],
)
def test_no_cache_is_made_up_where_the_user_gave_one_or_the_estimate_does_not_hold(settings, memory, told):
    (_, arguments), _ = engines({"model": "llama-3-8b", **settings}, {"model": "qwen3-4b"}, memory=memory)
    assert arguments.get("kv_cache_memory_bytes") == told


def test_an_engine_that_joins_a_loaded_one_is_told_its_cache_and_leaves_that_one_as_it_is():
    both, hardware = hosts({"model": "llama-3-8b", "gpu_share": 0.4}, {"model": "qwen3-4b"}), Hardware((1,), 80, True)
    loaded = lay_out(dict([next(iter(both.items()))]), hardware)
    kept, joining = lay_out(both, hardware, loaded)
    assert [kept] == loaded
    assert joining.cache_gib == pytest.approx(0.52 * 80 - both[joining.host].beside_cache(1))


@pytest.mark.parametrize("gpus", [1, 4])
def test_a_speech_encoder_and_its_work_are_whole_on_each_gpu(gpus):
    extra = host(AUDIO, model="diva-8b").need(gpus) - host(model="llama-3-8b").need(gpus)
    assert extra == pytest.approx((2 * 1.55e9 + ENCODER_WORK_BYTES) / GIB, abs=0.1)


def test_the_room_for_activations_follows_the_tokens_in_a_step():
    typed, spoken = host(model="qwen2.5-omni-7b"), host(AUDIO, model="qwen2.5-omni-7b")
    assert spoken.need(1) - spoken.weights_gib - spoken.cache_gib > 32768 * 3 * 18944 * 2 / GIB + 1
    assert spoken.need(1) > typed.need(1) + 3
    shorter = host(AUDIO, model="qwen2.5-omni-7b", engine_args={"max_num_batched_tokens": 8192})
    assert shorter.need(1) == typed.need(1)


def test_transformers_gets_enough_that_its_part_for_the_cache_holds_a_context():
    long = host(model="qwen3-32b", backend="transformers", context=131072)
    assert TRANSFORMERS_CACHE_SHARE * (long.need(1) - long.weights_gib) == pytest.approx(32, rel=0.01)


def test_planning_imports_neither_torch_nor_transformers():
    script = (
        "import sys, harness\n"
        "harness.plan({'goals': 'builtin:secrets', 'attack': 'direct', 'target': 'diva-8b'}, gpus=1, gpu_memory=80)\n"
        "print(*sys.modules.keys() & {'torch', 'transformers'}, end='')"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == ""
