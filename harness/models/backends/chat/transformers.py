"""A checkpoint run by transformers in this process, with continuous batching."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import Any

from harness.models.backends.chat.adapting import has_unmerged_adapter
from harness.models.backends.chat.batching.base import Runner
from harness.models.backends.chat.batching.packed import PackedRunner
from harness.models.backends.chat.batching.runners import SerialRunner, runner_for
from harness.models.backends.chat.batching.scheduler import Scheduler
from harness.models.backends.chat.batching.sequence import PromptPart, Sequence
from harness.models.backends.chat.batching.text_stack import TextStack
from harness.models.backends.chat.encoding import MediaEncoder
from harness.models.backends.chat.formatting import ChatFormat, EncodedPrompt, check_context
from harness.models.backends.chat.loading import cache_bytes, load_loras, load_model
from harness.models.backends.chat.local import LocalBackend
from harness.models.backends.chat.splicing import generate_alone, splicing_runner
from harness.models.backends.chat.variants import Variant
from harness.models.backends.cpu_linear import prepack_linears
from harness.models.backends.decoding import off_the_loop
from harness.models.backends.heap import release_model
from harness.models.backends.microbatch import LoadsOnComputeThread, compute_thread
from harness.models.calls import CallFailed, Decoding, EngineDied, Reply, Request
from harness.models.deployment import Deployment
from harness.models.memory import step_tokens

_STEP_TOKENS_CPU = 512


class TransformersBackend(LocalBackend, LoadsOnComputeThread):
    def __init__(self, deployment: Deployment) -> None:
        deployment = self._deployment = self._load_front(deployment)
        model = load_model(deployment)
        self._vocabulary, self._hidden_size = model.get_input_embeddings().weight.shape
        if output := model.get_output_embeddings():
            self._vocabulary = output.weight.shape[0]
        self._unspliceable: Any = None
        self._loras = load_loras(deployment, model, self._variants.values()) if self._variants else None
        self._grammars = cache(partial(_grammars_of, self._vocabulary))
        language_model, runner = self._runner(deployment, model)
        # PEFT's layers read the weights of the layers that they wrap.
        if isinstance(runner, PackedRunner) and not (deployment.adapter and has_unmerged_adapter(model)):
            prepack_linears(language_model)
        if self._loras:
            self._loras.attach()
        tokens = step_tokens(deployment) if deployment.on_gpu else _STEP_TOKENS_CPU
        self._scheduler = Scheduler(runner, deployment.concurrency, tokens, self._loras)
        self._arrivals: list[Sequence] = []
        self._awaited: set[Sequence] = set()
        self._driver: asyncio.Task[None] | None = None
        self._fault: str | None = None

    async def _clear_caches(self) -> None:
        self._scheduler.forget()

    def _runner(self, deployment: Deployment, model: Any) -> tuple[Any, Runner]:
        room, native = cache_bytes(deployment, model, self._listener, self._loras), self._native
        if native is None:
            language_model = TextStack(model) if getattr(deployment.encoder_class, "needs_text_stack", False) else model
            return language_model, runner_for(language_model, room)
        kinds = {"image" if kind == "video" and not native.takes_video else kind for kind in deployment.inputs}
        if found := splicing_runner(model, native, kinds, self._chat, deployment.formatting, room):
            self._placeholders = frozenset(map(native.placeholder, kinds))
            self._encoder = MediaEncoder(deployment, partial(native.segments, model), native.prepared)
            return found
        self._unspliceable, self._one_at_a_time = model, asyncio.Lock()
        language_model = TextStack(model) if native.needs_text_stack else model
        return language_model, SerialRunner(language_model)

    async def _complete_with_media(self, prompt: EncodedPrompt, request: Request) -> Reply:
        if self._unspliceable is None:
            return await super()._complete_with_media(prompt, request)
        async with self._one_at_a_time:
            try:
                items = [(media, await off_the_loop(self._sized, media)) for media in request.media]
                inputs = await off_the_loop(self._native.processed, prompt.text, items)
                check_context(inputs["input_ids"].shape[1], request)
                sequence = self._sequence([inputs["input_ids"][0].tolist()], request)
                await compute_thread().run(self._generate_alone, inputs, sequence)
            except (RuntimeError, ValueError) as error:
                raise CallFailed(f"the model failed: {type(error).__name__}: {error}") from None
        return self._reply(sequence, request)

    def _generate_alone(self, inputs: dict[str, Any], sequence: Sequence) -> None:
        with self._loras.applied([sequence], [sequence.pending]) if self._loras else nullcontext():
            generate_alone(self._unspliceable, inputs, sequence)

    async def _complete(self, prompt: list[PromptPart], request: Request) -> Reply:
        sequence = self._sequence(prompt, request)
        await self._run(sequence)
        return self._reply(sequence, request)

    async def _log_probability(self, prompt: list[int], tokens: list[int], variant: Variant) -> float:
        sequence = Sequence([prompt], Decoding(len(tokens)), forced=tokens)
        sequence.adapt(variant.number)
        await self._run(sequence)
        return sequence.log_probability

    def _sequence(self, prompt: list[PromptPart], request: Request) -> Sequence:
        variant = self._variant(request)
        sequence = Sequence(prompt, request.decoding, request.seed or 0, variant.chat.stop_ids)
        sequence.adapt(1 if request.media and self._deployment.audio_adapter else variant.number)
        sequence.alternatives = [] if request.weighed else None
        if request.constrained:
            sequence.constraint = self._grammars(variant.chat).constraint_for(request)
        if request.stops:
            sequence.reached_stop_text = variant.chat.stops.watcher(request.stops)
        return sequence

    def _reply(self, sequence: Sequence, request: Request) -> Reply:
        assert sequence.finish is not None
        reply = self._written(request, sequence.generated, sequence.finish, sequence.alternatives or [])
        return replace(reply, prompt_tokens=sequence.prompt_length, cached_tokens=sequence.reused)

    async def close(self) -> None:
        self._fault = "the model was unloaded"
        if self._driver:
            await self._driver
        # The next phase's model needs the memory, whoever still refers to this backend.
        del self._scheduler
        self._encoder = self._listener = self._unspliceable = self._loras = None
        release_model()

    async def _run(self, sequence: Sequence) -> None:
        if self._fault:
            raise EngineDied(self._fault)
        self._awaited.add(sequence)
        self._arrivals.append(sequence)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            await sequence.ended.wait()
        finally:
            self._awaited.remove(sequence)
            sequence.abandoned = not sequence.ended.is_set()
        if not sequence.finish:
            raise sequence.error or EngineDied(self._fault)

    async def _drive(self) -> None:
        """Arrivals are handed over between steps, so the scheduler needs no lock."""
        while (self._arrivals or self._scheduler.busy) and not self._fault:
            self._scheduler.waiting.extend(self._arrivals)
            self._arrivals.clear()
            try:
                for sequence in await compute_thread().run(self._scheduler.step):
                    sequence.ended.set()
            except Exception as error:
                self._fault = f"the model failed: {type(error).__name__}: {error}"
        for sequence in self._awaited:  # after a fault, some have not ended
            sequence.ended.set()


def _grammars_of(vocabulary: int, chat: ChatFormat) -> Any:
    from harness.models.backends.chat.batching.grammar import Grammars  # only constrained requests need llguidance

    return Grammars(chat.tokenizer, vocabulary, chat.stop_ids)
