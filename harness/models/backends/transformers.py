"""A checkpoint run by transformers in this process, with continuous batching."""

import asyncio
import gc
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from transformers.models.auto import modeling_auto as auto

from harness.models.backends.batching.cpu_linear import prepack_linears
from harness.models.backends.batching.grammar import Grammars
from harness.models.backends.batching.heap import release_freed_memory
from harness.models.backends.batching.runners import PackedRunner, runner_for
from harness.models.backends.batching.scheduler import Scheduler
from harness.models.backends.batching.sequence import PromptPart, Sequence, flatten
from harness.models.backends.chat import ChatFormat
from harness.models.backends.local import LocalBackend
from harness.models.backends.microbatch import compute_thread
from harness.models.calls import EngineDied, Reply, Request
from harness.models.deployment import Deployment

_GIB = 1 << 30
_STEP_TOKENS_CPU = 512
_STEP_TOKENS_GPU = 4096


class TransformersBackend(LocalBackend):
    def __init__(self, deployment: Deployment) -> None:
        self._chat = ChatFormat(deployment)
        model = _load_model(deployment)
        self._vocabulary, self._hidden_size = model.get_input_embeddings().weight.shape
        if output := model.get_output_embeddings():
            self._vocabulary = output.weight.shape[0]
        runner = runner_for(model, _cache_bytes(deployment, model))
        if isinstance(runner, PackedRunner):
            prepack_linears(model)
        step_tokens = _STEP_TOKENS_GPU if deployment.on_gpu else _STEP_TOKENS_CPU
        self._scheduler = Scheduler(runner, deployment.concurrency, step_tokens)
        self._arrivals: list[Sequence] = []
        self._waiters: dict[Sequence, asyncio.Future[None]] = {}
        self._driver: asyncio.Task[None] | None = None
        self._fault: str | None = None

    @classmethod
    async def load(cls, deployment: Deployment) -> "TransformersBackend":
        return await compute_thread().run(cls, deployment)

    async def _complete(self, prompt: list[PromptPart], request: Request) -> Reply:
        if self._fault:
            raise EngineDied(self._fault)
        sequence = Sequence(*flatten(prompt), request.decoding, request.seed or 0, self._chat.stop_ids)
        if request.constrained:
            sequence.constraint = self._grammars.constraint_for(request)
        if stops := request.stops:
            # A token holds at least one byte, so a stop string that has just ended lies within this many.
            reach = max(len(stop.encode()) for stop in stops) + 1
            sequence.reached_stop_text = lambda tokens: any(
                stop in self._chat.decode(tokens[-reach:]) for stop in stops
            )
        await self._run(sequence)
        assert sequence.finish is not None
        text = self._text_of(sequence.generated, request)
        return Reply(text, sequence.finish, sequence.prompt_length, len(sequence.generated), sequence.reused)

    async def close(self) -> None:
        self._fault = "the model was unloaded"
        if self._driver:
            await self._driver
        # The next phase's model needs the memory, whoever still refers to this backend.
        del self._scheduler
        gc.collect()
        torch.cuda.empty_cache()
        release_freed_memory()

    @cached_property
    def _grammars(self) -> Grammars:
        return Grammars(self._chat.tokenizer, self._vocabulary, self._chat.stop_ids)

    async def _run(self, sequence: Sequence) -> None:
        waiter = self._waiters[sequence] = asyncio.get_running_loop().create_future()
        self._arrivals.append(sequence)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            await waiter
        except asyncio.CancelledError:
            sequence.abandoned = True
            raise
        finally:
            del self._waiters[sequence]
        if sequence.error:
            raise sequence.error

    async def _drive(self) -> None:
        """Arrivals are handed over between steps, so the scheduler needs no lock."""
        while (self._arrivals or self._scheduler.busy) and not self._fault:
            self._scheduler.waiting.extend(self._arrivals)
            self._arrivals.clear()
            try:
                self._wake(await compute_thread().run(self._scheduler.step))
            except Exception as error:
                self._fault = f"the model failed: {type(error).__name__}: {error}"
        if self._fault:
            for sequence in self._waiters:
                if not sequence.finish:
                    sequence.error = EngineDied(self._fault)
            self._wake(list(self._waiters))

    def _wake(self, sequences: list[Sequence]) -> None:
        for sequence in sequences:
            if (waiter := self._waiters.get(sequence)) and not waiter.done():
                waiter.set_result(None)


def _load_model(deployment: Deployment) -> Any:
    transformers.logging.disable_progress_bar()
    # Some chat models are published only with a vision tower, and are run here on text alone.
    kind = deployment.config.get("model_type")
    has_vision = (
        kind in auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and kind not in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    )
    loader: Any = transformers.AutoModelForImageTextToText if has_vision else transformers.AutoModelForCausalLM
    model, report = loader.from_pretrained(
        deployment.require_folder(),
        dtype=deployment.dtype,
        trust_remote_code=deployment.spec.trust_remote_code,
        output_loading_info=True,
        **_device_map(deployment),
    )
    if report["missing_keys"]:
        # transformers fills them with random numbers, which would be measured as if they were the model.
        raise ValueError(f"the checkpoint lacks weights, such as {min(report['missing_keys'])}")
    return (_with_adapter(model, deployment.adapter) if deployment.adapter else model).eval()


def _device_map(deployment: Deployment) -> dict[str, Any]:
    if not deployment.on_gpu:
        return {"device_map": "cpu"}
    if len(deployment.gpus) == 1:
        return {"device_map": f"cuda:{deployment.gpus[0]}"}
    return {"device_map": "balanced", "max_memory": {gpu: _allowance(deployment, gpu) for gpu in deployment.gpus}}


def _allowance(deployment: Deployment, gpu: int) -> int:
    return int(deployment.memory_share * torch.cuda.get_device_properties(gpu).total_memory)


def _with_adapter(model: Any, adapter: Path) -> Any:
    from peft import PeftModel

    with warnings.catch_warnings():
        # peft would go on with those weights at zero, and the base model would be measured in the adapter's name.
        warnings.filterwarnings("error", message=".*missing adapter keys")
        adapted = PeftModel.from_pretrained(model, adapter)
    return adapted.get_base_model() if getattr(model, "is_quantized", False) else adapted.merge_and_unload()


def _cache_bytes(deployment: Deployment, model: Any) -> int:
    if deployment.spec.cache_gb:
        return int(deployment.spec.cache_gb * _GIB)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    if deployment.on_gpu:  # the rest is for activations
        return int(0.8 * (sum(_allowance(deployment, gpu) for gpu in deployment.gpus) - weights))
    return int(min(0.5 * psutil.virtual_memory().available * deployment.memory_share, max(1.25 * _GIB, weights)))
