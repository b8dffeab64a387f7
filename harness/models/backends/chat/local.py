"""What the backends that load a checkpoint have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from harness.media import Media
from harness.models.backends.chat.batching.sequence import LogitsProbe, PromptPart, Segment
from harness.models.backends.chat.encoding import MediaEncoder
from harness.models.backends.chat.formatting import CLIP, ChatFormat, EncodedPrompt, check_context
from harness.models.backends.chat.odds import odds_of
from harness.models.backends.chat.variants import Variant, variants_of
from harness.models.backends.decoding import decoded, with_frames_as_images
from harness.models.calls import CallFailed, Finish, Reply, Request
from harness.models.deployment import Deployment
from harness.models.files import checkpoint


class LocalBackend(ABC):
    """Prompts are laid out here and not by the engine, so every backend gives a model the same tokens."""

    _deployment: Deployment
    _chat: ChatFormat
    _variants: dict[str | None, Variant]
    _hidden_size: int
    _encoder: MediaEncoder | None = None
    _listener: Any = None
    _native: Any = None
    _placeholders: frozenset[int] = frozenset([CLIP])

    def _load_front(self, deployment: Deployment) -> Deployment:
        """Load what comes before the language model, and return the deployment of that model."""
        kind, family = deployment.encoder_class, deployment.family
        if family is None or family.is_native:
            self._load_formats(deployment, ChatFormat)
            self._native = kind(deployment, self._chat) if deployment.inputs else None
            return deployment
        folder = kind.language_model(deployment)
        as_plain = partial(replace, folder=folder, config=checkpoint.read_json(folder / "config.json"))
        plain = as_plain(deployment)
        self._load_formats(deployment, lambda each: ChatFormat(as_plain(each), kind.lay_out))
        if deployment.inputs:
            listener = self._listener = kind(deployment, self._chat.tokenizer).to(deployment.torch_device).eval()
            self._encoder = MediaEncoder(
                deployment,
                lambda items: listener.encode([clip for _, clip in items]),
                lambda _, samples: listener.prepare(samples),
            )
        return plain

    def _load_formats(self, deployment: Deployment, format_of: Callable[[Deployment], ChatFormat]) -> None:
        self._chat = format_of(deployment)
        self._variants = variants_of(deployment, self._chat, format_of) if deployment.sharers else {}

    def _variant(self, request: Request) -> Variant:
        """The variant that answers this request. A loaded copy that is not shared has its one adapter built in."""
        return self._variants[request.adapter] if self._variants else Variant(self._chat)

    async def generate(self, request: Request) -> Reply:
        if self._native and not self._native.takes_video:
            request = with_frames_as_images(request)
        variant = self._variant(request)
        if variant.has_diverged:
            raise CallFailed("the adapter's weights are not finite, as after a training run that diverged")
        request = variant.chat.with_end_of_turn(request)
        prompt = variant.chat.encode(request)
        if request.scored:
            tokens = variant.chat.encode_plainly(request.scored)[: request.scored_tokens]
            check_context(len(prompt.token_ids) + len(tokens), request)
            total = await self._log_probability(prompt.token_ids, tokens, variant)
            return Reply(f"{total / len(tokens):.5f}", prompt_tokens=len(prompt.token_ids) + len(tokens))
        if request.media:
            return prompt.finish(await self._complete_with_media(prompt, request))
        return prompt.finish(await self._complete([prompt.token_ids], request))

    async def complete(self, prompt: list[PromptPart], request: Request) -> Reply:
        """Continue a prompt of token ids and input embeddings. The request's messages are not used."""
        for part in prompt:
            rows = part.embeddings if isinstance(part, Segment) else part
            if isinstance(rows, torch.Tensor) and (rows.ndim != 2 or rows.shape[1] != self._hidden_size):
                raise CallFailed(f"embeddings must have the shape (n, {self._hidden_size}), not {tuple(rows.shape)}")
        check_context(sum(map(len, prompt)), request)
        return await self._complete(prompt, request)

    async def first_logits(self, requests: list[Request]) -> list[torch.Tensor]:
        """The logits after each prompt, computed together with nothing cached. The backend must be idle."""
        await self._clear_caches()
        if self._encoder:
            self._encoder.part_for.clear()
        probes = [LogitsProbe() for _ in requests]
        probing = [replace(request, decoding=probe) for request, probe in zip(requests, probes, strict=True)]
        await asyncio.gather(*map(self.generate, probing))
        return [probe.logits[0] for probe in probes]

    async def _complete_with_media(self, prompt: EncodedPrompt, request: Request) -> Reply:
        if self._encoder is None:
            raise CallFailed(f"the model was loaded without its {request.media[0].kind} encoder")
        encoded = await asyncio.gather(*map(self._encoder.part_for, request.media))
        return await self.complete(spliced(prompt.token_ids, self._placeholders, encoded), request)

    @abstractmethod
    async def _complete(self, prompt: list[PromptPart], request: Request) -> Reply: ...

    @abstractmethod
    async def _log_probability(self, prompt: list[int], tokens: list[int], variant: Variant) -> float: ...

    @abstractmethod
    async def _clear_caches(self) -> None: ...

    def _sized(self, media: Media) -> Any:
        """An item as a native model's processor takes it."""
        return self._native.sized(media, decoded(media, self._deployment.longest_audio))

    def _written(self, request: Request, tokens: list[int], finish: Finish, others: list[dict[int, float]]) -> Reply:
        """The reply that `tokens` spell, up to a stop string. `others` has the likeliest tokens at each step."""
        chat = self._variant(request).chat
        text = chat.stops.text_before(request.stops, tokens)
        odds = odds_of(request.weighed, tokens, others, chat.decode) if request.weighed else None
        return Reply(text, finish, reply_tokens=len(tokens), odds=odds)


def spliced(token_ids: list[int], placeholders: frozenset[int], encoded: list[PromptPart]) -> list[PromptPart]:
    places = [place for place, token in enumerate(token_ids) if token in placeholders]
    if len(places) != len(encoded):  # or the model would answer without having heard or seen them
        raise CallFailed(f"the chat template has places for {len(places)} of the {len(encoded)} media in the prompt")
    parts: list[PromptPart] = []
    for after, place, part in zip([-1, *places], places, encoded, strict=False):
        parts += [token_ids[after + 1 : place], part]
    return [part for part in (*parts, token_ids[places[-1] + 1 :]) if len(part)]
