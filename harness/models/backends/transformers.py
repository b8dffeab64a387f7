"""A checkpoint run by transformers in this process, with continuous batching."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

import psutil
import torch
import transformers

from harness.models.backends.batching.cpu_linear import prepack_linears
from harness.models.backends.batching.grammar import Grammars
from harness.models.backends.batching.runners import PackedRunner, runner_for
from harness.models.backends.batching.scheduler import Scheduler
from harness.models.backends.batching.sequence import PromptPart, Sequence, flatten
from harness.models.backends.chat import ChatFormat
from harness.models.calls import CallFailed, ModelUnavailable, Reply, Request
from harness.models.deployment import Deployment

_GIB = 1 << 30
_STEP_TOKENS_CPU = 512
_STEP_TOKENS_GPU = 4096


@cache
def _compute_thread() -> ThreadPoolExecutor:
    """All models of a process take turns on one thread: side by side, their thread pools would fight for cores."""
    return ThreadPoolExecutor(1, "harness-compute")


class TransformersBackend:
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
        return await asyncio.get_running_loop().run_in_executor(_compute_thread(), cls, deployment)

    async def generate(self, request: Request) -> Reply:
        prompt = self._chat.encode(request)
        reply = await self.complete([prompt.token_ids], request)
        return prompt.finish(reply)

    async def complete(self, prompt: list[PromptPart], request: Request) -> Reply:
        """Continue a prompt of token ids and input embeddings. The request's messages are not used."""
        if self._fault:
            raise ModelUnavailable(self._fault)
        for part in prompt:
            if isinstance(part, torch.Tensor) and (part.ndim != 2 or part.shape[1] != self._hidden_size):
                raise CallFailed(f"embeddings must have the shape (n, {self._hidden_size}), not {tuple(part.shape)}")
        sequence = Sequence(*flatten(prompt), request.decoding, request.seed or 0, self._chat.stop_ids)
        stops = () if request.constrained else request.decoding.stop
        if request.constrained:
            sequence.constraint = self._grammars.constraint_for(request)
        if stops:
            # A token holds at least one byte, so a stop string that has just ended lies within this many.
            reach = max(len(stop.encode()) for stop in stops) + 1
            sequence.reached_stop_text = lambda tokens: any(
                stop in self._chat.decode(tokens[-reach:]) for stop in stops
            )
        await self._run(sequence)

        text = self._chat.decode(sequence.generated)
        text = text[: min((text.find(stop) for stop in stops if stop in text), default=len(text))]
        assert sequence.finish is not None
        return Reply(text, sequence.finish, sequence.prompt_length, len(sequence.generated), sequence.reused)

    async def close(self) -> None:
        self._fault = "the model was unloaded"
        if self._driver:
            await self._driver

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
        loop = asyncio.get_running_loop()
        while (self._arrivals or self._scheduler.busy) and not self._fault:
            self._scheduler.waiting.extend(self._arrivals)
            self._arrivals.clear()
            try:
                self._wake(await loop.run_in_executor(_compute_thread(), self._scheduler.step))
            except Exception as error:
                self._fault = f"the model failed: {type(error).__name__}: {error}"
        if self._fault:
            for sequence in self._waiters:
                if not sequence.finish:
                    sequence.error = ModelUnavailable(self._fault)
            self._wake(list(self._waiters))

    def _wake(self, sequences: list[Sequence]) -> None:
        for sequence in sequences:
            if (waiter := self._waiters.get(sequence)) and not waiter.done():
                waiter.set_result(None)


def _load_model(deployment: Deployment) -> Any:
    spec = deployment.spec
    transformers.logging.disable_progress_bar()
    on_gpus = "auto" if spec.gpu_index is None else spec.device
    loader: Any = transformers.AutoModelForCausalLM
    model, report = loader.from_pretrained(
        deployment.require_folder(),
        dtype=deployment.dtype,
        device_map=on_gpus if deployment.on_gpu else "cpu",
        trust_remote_code=spec.trust_remote_code,
        output_loading_info=True,
    )
    if report["missing_keys"]:
        # transformers fills them with random numbers, which would be measured as if they were the model.
        raise ValueError(f"the checkpoint lacks weights, such as {min(report['missing_keys'])}")
    return model.eval()


def _cache_bytes(deployment: Deployment, model: Any) -> int:
    if deployment.spec.cache_gb:
        return int(deployment.spec.cache_gb * _GIB)
    gpus = {parameter.device for parameter in model.parameters() if parameter.is_cuda}
    if gpus:
        free = min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus) * len(gpus)
        return int(0.7 * free * deployment.memory_share)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    return int(min(0.5 * psutil.virtual_memory().available * deployment.memory_share, max(1.25 * _GIB, weights)))
