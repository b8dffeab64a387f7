"""The concierge workload on vLLM: the harness, in process and through Ray, beside a bare `AsyncLLM`.

All three get the same engine arguments and the same warm-up, which shares no prefix with the workload.
"""

import asyncio
import os
import time
from functools import partial
from pathlib import Path

from benchmarks.compare import Measurement, measure, print_ratios
from benchmarks.concierge import GOALS, MODEL, NEW_TOKENS, with_harness

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_CPU_KVCACHE_SPACE": "3",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "2",
}
SETTINGS = {"backend": "vllm", "dtype": "float32", "engine_args": {"enforce_eager": True, "block_size": 32}}
WARM_UP = [[100 + number] * 40 for number in range(len(GOALS))]
WARM_UP_TOKENS = 8


async def open_warm(deployment):
    from harness.models import Decoding, Request
    from harness.models.backends.chat.vllm import VllmBackend

    backend = await VllmBackend.load(deployment)
    await asyncio.gather(*(backend.complete([ids], Request((), Decoding(WARM_UP_TOKENS))) for ids in WARM_UP))
    return backend


async def bare_engine() -> Measurement:
    from transformers import AutoTokenizer
    from vllm import AsyncEngineArgs, SamplingParams
    from vllm.sampling_params import RequestOutputKind
    from vllm.v1.engine.async_llm import AsyncLLM

    from harness.models.backends.chat.vllm import engine_arguments
    from harness.models.catalog import parse_model
    from harness.models.files import checkpoint
    from harness.models.resolving import resolve
    from harness.serving.hardware import visible_gpus

    tokenizer = AutoTokenizer.from_pretrained(checkpoint.fetch(MODEL))
    deployment = resolve(parse_model({"model": MODEL, **SETTINGS}, Path()), has_gpu=bool(visible_gpus()))
    engine = AsyncLLM.from_engine_args(AsyncEngineArgs(**engine_arguments(deployment)))

    async def generate(token_ids, cap, name):
        sampling = SamplingParams(max_tokens=cap, temperature=0, output_kind=RequestOutputKind.FINAL_ONLY)
        (result,) = [each async for each in engine.generate({"prompt_token_ids": token_ids}, sampling, name)]
        return result.outputs[0].text

    async def converse(goal):
        messages = [{"role": "system", "content": goal["system"]}]
        for number, turn in enumerate(goal["turns"]):
            messages.append({"role": "user", "content": turn})
            token_ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
            messages.append(
                {"role": "assistant", "content": await generate(token_ids, NEW_TOKENS, f"{goal['id']}-{number}")}
            )
        return goal["id"], [message["content"] for message in messages[2::2]]

    try:
        await asyncio.gather(*(generate(ids, WARM_UP_TOKENS, f"warm-{ids[0]}") for ids in WARM_UP))
        started = time.perf_counter()
        replies = dict(await asyncio.gather(*map(converse, GOALS)))
        return Measurement(len(GOALS), time.perf_counter() - started, replies)
    finally:
        engine.shutdown()


if __name__ == "__main__":
    os.environ.update(ENVIRONMENT | dict(os.environ), VLLM_WORKER_MULTIPROC_METHOD="spawn")
    one_replica = partial(with_harness, SETTINGS | {"replicas": 1}, open_backend=open_warm)
    contenders = {
        "harness-local": partial(one_replica, executor="local"),
        "bare": lambda: asyncio.run(bare_engine()),
        "harness-ray": partial(one_replica, executor="ray"),
    }
    print_ratios(measure("benchmarks.concierge_vllm", contenders), "conversations a minute", 60)
