"""A checkpoint served by vLLM's `AsyncLLM`, whose engine core runs in a child process."""

import asyncio
import itertools
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness.common.files import socket_folder
from harness.common.guardian import Guardian
from harness.common.hashing import digest
from harness.common.memo import Memo
from harness.common.threads import DaemonThread
from harness.media.audio import MODEL_RATE
from harness.models.backends.chat.batching.sequence import LogitsProbe, PromptPart, Segment
from harness.models.backends.chat.formatting import EncodedPrompt, check_context
from harness.models.backends.chat.local import LocalBackend
from harness.models.backends.chat.odds import ALTERNATIVES
from harness.models.backends.chat.variants import Variant
from harness.models.backends.decoding import off_the_loop
from harness.models.backends.heap import release_model
from harness.models.calls import CallFailed, ContextOverflow, EngineDied, Reply, Request
from harness.models.deployment import Deployment
from harness.models.files.checkpoint import read_json
from harness.models.memory import ENCODER_WORK_BYTES, GIB, adapter_slots, step_tokens

_ENVIRONMENT = {
    # An engine never spans nodes, so it has no reason to listen beyond this one.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_SHUTDOWN_SECONDS = 5
_DECODED_ITEMS = 512
_MOST_PER_PROMPT = {"audio": 128, "image": 769, "video": 1}
_EVERY_TOKEN = -1
LOGITS_ARGUMENTS = {"max_logprobs": _EVERY_TOKEN, "logprobs_mode": "raw_logits"}
"""`first_logits` needs an engine that was started with these."""


@cache
def _starting_thread() -> DaemonThread:
    """Engines start one at a time, because each start changes this process's environment."""
    return DaemonThread("harness-vllm")


class VllmBackend(LocalBackend):
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._sockets = socket_folder()
        self._guardian = Guardian(self._sockets)
        self._engine: Any = None
        self._decoded = Memo(partial(off_the_loop, self._sized), _DECODED_ITEMS, lambda content: 1)
        self._strangers: set[object] | None = None
        self._request_ids = itertools.count()

    @classmethod
    async def load(cls, deployment: Deployment) -> "VllmBackend":
        backend = cls(deployment)
        starting = asyncio.ensure_future(_starting_thread().run(backend._start))
        try:
            while not starting.done():
                await asyncio.wait([starting], timeout=0.2)
                backend._guard_new_processes()
            starting.result()
        except BaseException:
            starting.cancel()
            await backend.close()
            raise
        return backend

    async def close(self) -> None:
        engine, self._engine = self._engine, None
        if self._listener:
            self._listener = self._encoder = None
            release_model()
        try:
            if engine:
                if engine.output_handler:  # it would report the shutdown as a crash
                    engine.output_handler.cancel()
                await asyncio.to_thread(engine.shutdown, _SHUTDOWN_SECONDS)
        finally:
            await asyncio.to_thread(self._guardian.close)

    async def _clear_caches(self) -> None:
        await self._engine.reset_prefix_cache()
        await self._engine.reset_mm_cache()
        await self._engine.reset_encoder_cache()

    def _start(self) -> None:
        os.environ.update(_ENVIRONMENT | dict(os.environ), VLLM_NO_USAGE_STATS="1", VLLM_COMPUTE_NANS_IN_LOGITS="1")
        from vllm import AsyncEngineArgs
        from vllm.lora.request import LoRARequest
        from vllm.v1.engine.async_llm import AsyncLLM

        deployment = self._load_front(self._deployment)
        if self._listener and deployment.on_gpu:  # it shares the model's place on the first GPU
            taken = sum(parameter.nbytes for parameter in self._listener.parameters()) + ENCODER_WORK_BYTES
            whole = torch.cuda.get_device_properties(deployment.gpus[0]).total_memory
            deployment = replace(deployment, memory_share=deployment.memory_share - taken / whole)
        # By each variant's number. vLLM keeps the cached prefixes of adapters apart by their names.
        self._adapters = {
            number: LoRARequest(f"adapter-{number}", number, str(folder))
            for number, folder in _adapters_of(deployment).items()
        }
        variables = {
            "VLLM_RPC_BASE_PATH": str(self._sockets),
            "VLLM_ENGINE_READY_TIMEOUT_S": f"{deployment.spec.startup_timeout:.0f}",
        }
        with _spawning_with(variables | _visible_devices(deployment)):
            self._strangers = set(multiprocessing.active_children())
            try:
                self._engine = AsyncLLM.from_engine_args(AsyncEngineArgs(**engine_arguments(deployment)))
            finally:
                self._guard_new_processes()
                self._strangers = None
        self._hidden_size = self._engine.model_config.get_hidden_size()

    def _guard_new_processes(self) -> None:
        if (strangers := self._strangers) is not None:
            for child in set(multiprocessing.active_children()) - strangers:
                if child.pid and child.name.startswith("EngineCore"):
                    self._guardian.watch(child.pid)

    async def _complete_with_media(self, prompt: EncodedPrompt, request: Request) -> Reply:
        """vLLM runs a native model's encoders, and caches their output by the ids given here."""
        if self._native is None:
            return await super()._complete_with_media(prompt, request)
        data: dict[str, list[Any]] = {}
        ids: dict[str, list[str]] = {}
        items = list(zip(request.media, await asyncio.gather(*map(self._decoded, request.media)), strict=True))
        for media, content in items:
            data.setdefault(media.kind, []).append((content, MODEL_RATE) if media.kind == "audio" else content)
            ids.setdefault(media.kind, []).append(digest(media.described()))
        media_input = {"multi_modal_data": data, "multi_modal_uuids": ids}
        arguments = {"mm_processor_kwargs": self._native.arguments_on_vllm(items)}
        token_ids = self._native.engine_tokens(prompt.token_ids, [content for _, content in items])
        given = {"prompt_token_ids": token_ids, **media_input, **arguments}
        try:
            return await self._ask(dict(given), request)
        except EngineDied:
            raise
        except CallFailed:
            # If an earlier request with this item never reached the engine, vLLM fails this one and expects it again.
            return await self._ask(given, request)

    async def _complete(self, prompt: list[PromptPart], request: Request) -> Reply:
        parts = [part.embeddings if isinstance(part, Segment) else part for part in prompt]
        return await self._ask(self._engine_prompt(parts), request)

    async def _log_probability(self, prompt: list[int], tokens: list[int], variant: Variant) -> float:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        sampling = SamplingParams(max_tokens=1, prompt_logprobs=0, output_kind=RequestOutputKind.FINAL_ONLY)
        result, _ = await self._result({"prompt_token_ids": prompt + tokens}, sampling, variant)
        steps = result.prompt_logprobs[len(prompt) :]
        return float(sum(known[token].logprob for known, token in zip(steps, tokens, strict=True)))

    async def _result(
        self, prompt: dict[str, Any], sampling: Any, variant: Variant, request: Request | None = None
    ) -> tuple[Any, int]:
        """The engine's output and the prompt's length, which is known only once its media are processed."""
        from vllm.v1.engine.exceptions import EngineDeadError

        engine = self._engine
        # A model's own LoRA is on only for prompts with audio.
        is_adapted = self._deployment.adapter or "audio" in prompt.get("multi_modal_data", ())
        adapter = self._adapters.get(variant.number if self._variants else int(bool(is_adapted)))
        try:
            (rendered,) = await engine.renderer.render_cmpl_async([prompt])
            length = len(rendered["prompt_token_ids"])
            if request:
                check_context(length, request)
            results = engine.generate(rendered, sampling, str(next(self._request_ids)), lora_request=adapter)
            (result,) = [result async for result in results]
        except ContextOverflow:
            raise
        except Exception as error:
            if isinstance(error, EngineDeadError) or engine.errored:
                raise EngineDied(f"vLLM's engine died: {error}") from None
            raise CallFailed(f"vLLM rejected the request: {error.__cause__ or error}") from None
        if result.metrics.is_corrupted:  # vLLM goes on with the first token that it may choose
            raise CallFailed("the model's logits are not finite; try dtype bfloat16 or float32")
        return result, length

    async def _ask(self, prompt: dict[str, Any], request: Request) -> Reply:
        result, length = await self._result(prompt, self._sampling(request), self._variant(request), request)
        output = result.outputs[0]
        if output.finish_reason not in ("stop", "length"):
            raise (EngineDied if output.finish_reason == "abort" else CallFailed)(
                f"vLLM ended the request: {output.finish_reason}"
            )
        alternatives = [{token: each.logprob for token, each in step.items()} for step in output.logprobs or ()]
        if isinstance(request.decoding, LogitsProbe):
            request.decoding.logits.append(torch.tensor([logit for _, logit in sorted(alternatives[0].items())]))
        reply = self._written(request, list(output.token_ids), output.finish_reason, alternatives)
        return replace(reply, prompt_tokens=length, cached_tokens=result.num_cached_tokens or 0)

    def _engine_prompt(self, parts: list[list[int] | torch.Tensor]) -> dict[str, Any]:
        token_ids = [token for part in parts for token in (part if isinstance(part, list) else [0] * len(part))]
        if all(isinstance(part, list) for part in parts):
            return {"prompt_token_ids": token_ids}
        dtype = self._engine.model_config.dtype
        rows = [torch.zeros(len(part), self._hidden_size) if isinstance(part, list) else part for part in parts]
        return {
            "prompt_embeds": torch.cat([part.detach().to("cpu", dtype) for part in rows]),
            "prompt_token_ids": token_ids,
            "prompt_is_token_ids": [isinstance(part, list) for part in parts for _ in range(len(part))],
        }

    def _sampling(self, request: Request) -> Any:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        decoding, chat = request.decoding, self._variant(request).chat
        constraint: dict[str, Any] = {"choice": list(request.choices)} if request.choices else {"json": request.schema}
        return SamplingParams(
            max_tokens=decoding.max_new_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            top_k=decoding.top_k,
            seed=request.seed,
            stop=list(request.stops),
            stop_token_ids=sorted(chat.stop_ids | chat.stops.tokens_among(request.stops)),
            skip_special_tokens=not chat.stops.with_special_tokens(request.stops),
            spaces_between_special_tokens=False,
            logprobs=_EVERY_TOKEN if isinstance(decoding, LogitsProbe) else ALTERNATIVES if request.weighed else None,
            detokenize=bool(request.stops),
            structured_outputs=StructuredOutputsParams(**constraint) if request.constrained else None,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )


def engine_arguments(deployment: Deployment) -> dict[str, Any]:
    spec, shards = deployment.spec, max(1, len(deployment.gpus))
    arguments: dict[str, Any] = {
        "model": str(deployment.require_folder()),
        "dtype": deployment.dtype,
        "max_model_len": deployment.context,
        "trust_remote_code": spec.trust_remote_code,
        "tensor_parallel_size": shards,
        "max_num_seqs": deployment.concurrency,
        "enable_prefix_caching": True,
        "generation_config": "vllm",
        "use_tqdm_on_load": False,
        # The library that the transformers backend uses. Free whitespace lets a weak model spend its reply on it.
        "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
    }
    if shards > 1:  # inside a placement group, vLLM would otherwise start Ray actors of its own
        arguments["distributed_executor_backend"] = "mp"
    if deployment.family and deployment.family.is_native:  # no memory is set aside for inputs that never come
        as_frames = not deployment.encoder_class.takes_video
        kinds = {"image" if kind == "video" and as_frames else kind for kind in deployment.inputs}
        limits = _MOST_PER_PROMPT | {"audio": deployment.family.most_clips("vllm") or _MOST_PER_PROMPT["audio"]}
        arguments["limit_mm_per_prompt"] = {kind: most * (kind in kinds) for kind, most in limits.items()}
    elif deployment.inputs and deployment.encoder_class.gives_embeddings:
        arguments["enable_prompt_embeds"] = True
    if deployment.on_gpu:
        arguments["gpu_memory_utilization"] = deployment.memory_share
        arguments["max_num_batched_tokens"] = step_tokens(deployment)  # the default here would be 2,048
    if spec.cache_gb:
        arguments["kv_cache_memory_bytes"] = int(spec.cache_gb * GIB) // shards
    if adapters := _adapters_of(deployment):
        configs = [read_json(folder / "adapter_config.json") for folder in adapters.values()]
        rank = max(max([config["r"], *(config.get("rank_pattern") or {}).values()]) for config in configs)
        slots = adapter_slots(deployment) if deployment.sharers else spec.engine_args.get("max_loras", 1)
        arguments |= {"enable_lora": True, "max_lora_rank": next((r for r in _LORA_RANKS if r >= rank), rank)}
        arguments |= {"max_loras": slots, "max_cpu_loras": max(slots, len(adapters))}
    if deployment.adapter:  # the engine needs the tokenizer for stop strings and constraints
        arguments["tokenizer"] = str(deployment.tokenizer.source.folder)
    if deployment.native_audio and "audio" in deployment.inputs:
        arguments |= deployment.native_audio.engine_args
    # Only a request's statistics tell whether its logits were numbers.
    arguments |= spec.engine_args | {"disable_log_stats": False}
    if adapters and deployment.audio_adapter and not deployment.on_gpu:
        # The kernels for CPUs give a typed prompt, which has no LoRA, the one in the last slot. That must stay empty.
        arguments |= {name: max(2, arguments[name]) for name in ("max_loras", "max_cpu_loras")}
    return arguments


def _adapters_of(deployment: Deployment) -> dict[int, Path]:
    """The adapters' folders, by their variants' numbers. The one adapter of a copy that is not shared is number 1."""
    own = deployment.adapter or (deployment.audio_adapter if "audio" in deployment.inputs else None)
    folders = [sharer.adapter for sharer in deployment.sharers] or [own]
    return {number: folder for number, folder in enumerate(folders, 1) if folder}


def _visible_devices(deployment: Deployment) -> dict[str, str]:
    if not deployment.on_gpu:
        return {}
    inherited = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [inherited.split(",")[gpu] if inherited else str(gpu) for gpu in deployment.gpus]
    return {"CUDA_VISIBLE_DEVICES": ",".join(names)}


@contextmanager
def _spawning_with(variables: dict[str, str]) -> Iterator[None]:
    """Processes spawned inside get these variables, and do not run the user's script again as they start."""
    before, main = {name: os.environ.get(name) for name in variables}, sys.modules["__main__"]
    os.environ.update(variables)
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
