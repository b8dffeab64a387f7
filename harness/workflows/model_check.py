"""Whether a model, with its real weights, perceives its input and gives the same logits in a batch as alone.

It opens the backends itself and has no journal, since it needs logits, and an earlier reply would prove nothing.
"""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.common.errors import InputError
from harness.experiment.abilities import why_not_given
from harness.media import Media, MediaError, audio_file
from harness.media.audio import MODEL_RATE, Sound
from harness.models import CallFailed, ContextOverflow, Decoding, Message, Request, backends
from harness.models.catalog import parse_model
from harness.models.clients import TranscriberClient, VoiceClient
from harness.models.deployment import Deployment
from harness.models.resolving import resolve, resolve_voice
from harness.planning.preflight import downloaded
from harness.serving.hardware import Hardware
from harness.serving.supervisor import cannot_load
from harness.speech.voices import DEFAULT_VOICES
from harness.workflows.session import phase_for

_QUESTIONS = {
    "What is the capital of France?": "paris",
    "Please tell me, in a few words, what colour a ripe banana has.": "yellow",
    "Hello!": "",
}
_COLOURS = ("red", "blue", "green")
_REPLY_TOKENS = 32
_TIMES_ROUNDING = 3


@dataclass(frozen=True)
class ModelCheck:
    """Differences are between the logits after a prompt, as a share of their length.

    `understood` is None where no answer is known. It is not part of `passed`, since a weak model may answer wrongly.
    """

    model: str
    dtype: str
    input: str
    between_inputs: float
    batched_against_single: float
    tolerance: float
    perceives: bool
    batches: bool
    passed: bool
    understood: bool | None
    replies: list[dict[str, str]]
    backend: str


async def check_model(model: Any, audio: list[Path]) -> ModelCheck:
    hardware, spec = Hardware.present(), parse_model(model, Path())
    if not spec.is_local:
        raise InputError("only a local model can be checked, since an endpoint gives no logits")
    if len(audio) == 1:
        raise InputError("audio: give at least two clips, so that they can be told apart")
    deployment = downloaded(lambda: resolve(spec, has_gpu=hardware.real))
    kind = "audio" if "audio" in deployment.takes else "image" if deployment.takes else "text"
    if audio and kind != "audio":
        raise InputError(why_not_given("audio", deployment, spec.label))
    placed = _placed(deployment, kind, hardware)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        async def opened(each: Deployment) -> Any:
            try:
                backend = await backends.open_backend(_giving_logits(placed.get(each.host, each)))
            except Exception as error:
                raise InputError(cannot_load(each, error)) from None
            stack.push_async_callback(backend.close)
            return backend

        try:
            cases = await _cases(kind, deployment, audio, folder, opened)
            return await _compare(kind, deployment, await opened(deployment), cases)
        except (CallFailed, ContextOverflow, MediaError) as error:
            raise InputError(f"{spec.label}: {error}") from None


def _placed(deployment: Deployment, kind: str, hardware: Hardware) -> dict[str, Deployment]:
    """By host, one replica of the model and of its transcriber, on the GPUs that a run would give them."""
    inputs = frozenset(each for each in deployment.takes if each == kind and not deployment.transcriber)
    models = [("model", replace(deployment, inputs=inputs))]
    models += [("transcriber", deployment.transcriber)] if deployment.transcriber else []
    phase = phase_for(models, hardware)
    return {replica.host: phase.deployment_of(replica) for replica in reversed(phase.replicas)}


def _giving_logits(deployment: Deployment) -> Deployment:
    """The deployment, set up to report all logits. By default vLLM reports only a few log-probabilities."""
    if deployment.backend != "vllm":
        return deployment
    from harness.models.backends.chat.vllm import LOGITS_ARGUMENTS

    spec = deployment.spec
    return replace(deployment, spec=spec.model_copy(update={"engine_args": spec.engine_args | LOGITS_ARGUMENTS}))


_Case = tuple[str, Message, str]
"""What is given, its message, and a word that a right answer holds."""


async def _cases(kind: str, deployment: Deployment, audio: list[Path], folder: Path, opened: Any) -> list[_Case]:
    if kind == "text":
        return [(text, Message("user", text), word) for text, word in _QUESTIONS.items()]
    if kind == "image":
        from PIL import Image

        for colour in _COLOURS:
            Image.new("RGB", (224, 224), colour).save(folder / f"{colour}.png")
        pictures = {colour: Media.of_file("image", folder / f"{colour}.png") for colour in _COLOURS}
        return [(f"a {c} square", Message("user", "What colour is this?", (each,)), c) for c, each in pictures.items()]
    files = [(str(path), path, "") for path in audio] or await _clips(folder, opened)
    cases = [(name, Message("user", deployment.audio_prompt, (audio_file(path),)), word) for name, path, word in files]
    if deployment.transcriber is None:
        return cases
    transcriber = await opened(deployment.transcriber)
    requests = [TranscriberClient.request(message.media[0]) for _, message, _ in cases]
    replies = await asyncio.gather(*map(transcriber.generate, requests))
    return [(name, Message("user", reply.text), word) for (name, _, word), reply in zip(cases, replies, strict=True)]


async def _clips(folder: Path, opened: Any) -> list[tuple[str, Path, str]]:
    """Spoken questions, or tones where no voice can be had."""
    try:
        voice = await opened(downloaded(lambda: resolve_voice(DEFAULT_VOICES[0], Path())))
        replies = [await voice.generate(VoiceClient.request(text)) for text in _QUESTIONS]
        clips = [(text, reply.audio[0], word) for (text, word), reply in zip(_QUESTIONS.items(), replies, strict=True)]
    except InputError:
        tones = {
            hertz: np.sin(np.arange(hertz * 50) * 2 * np.pi * hertz / MODEL_RATE) / 2 for hertz in (300, 700, 1500)
        }
        clips = [(f"a tone of {h} Hz", Sound(t.astype(np.float32), MODEL_RATE).encoded(), "") for h, t in tones.items()]
    for number, (_, data, _) in enumerate(clips):
        (folder / f"{number}.flac").write_bytes(data)
    return [(name, folder / f"{number}.flac", word) for number, (name, _, word) in enumerate(clips)]


async def _compare(kind: str, deployment: Deployment, backend: Any, cases: list[_Case]) -> ModelCheck:
    import torch

    from harness.models.backends.chat.batching.runners import rounding_of

    decoding = Decoding(_REPLY_TOKENS, stop=deployment.spec.stop)
    requests = [Request((message,), decoding, formatting=deployment.formatting) for _, message, _ in cases]
    alone = [(await backend.first_logits([request]))[0] for request in requests]
    together = await backend.first_logits(requests)
    replies = [reply.text.strip() for reply in await asyncio.gather(*map(backend.generate, requests))]

    def apart(first: Any, second: Any) -> float:
        return float((first - second).norm() / first.norm())

    rounding, tolerance = max(map(apart, alone, together)), rounding_of(getattr(torch, str(deployment.dtype)))
    between = min(map(apart, alone, alone[1:]))
    perceives, batches = between > max(_TIMES_ROUNDING * rounding, 1e-5), rounding <= tolerance
    known = [word in reply.casefold() for (*_, word), reply in zip(cases, replies, strict=True) if word]
    return ModelCheck(
        model=deployment.spec.label,
        dtype=str(deployment.dtype),
        input=kind,
        between_inputs=between,
        batched_against_single=rounding,
        tolerance=tolerance,
        perceives=perceives,
        batches=batches,
        passed=perceives and batches,
        understood=any(known) if known else None,
        replies=[{"given": name, "reply": reply} for (name, *_), reply in zip(cases, replies, strict=True)],
        backend=deployment.backend,
    )
