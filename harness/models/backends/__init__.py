"""The backends. Each is imported when it is opened, so a run on endpoints never imports torch."""

import inspect
from collections.abc import Callable
from typing import Any

from harness.common.errors import InputError
from harness.common.registry import Registry
from harness.models.calls import Backend
from harness.models.deployment import Deployment, Task

BACKENDS: Registry[Callable[[Deployment], Any]] = Registry(
    "backend",
    {
        "chat.transformers": f"{__name__}.chat.transformers:TransformersBackend.load",
        "chat.vllm": f"{__name__}.chat.vllm:VllmBackend.load",
        "chat.openai": f"{__name__}.chat.openai:OpenAIBackend",
        "embed.transformers": f"{__name__}.embedding.embedder:Embedder.load",
        "embed.openai": f"{__name__}.embedding.openai_embedder:OpenAIEmbedder",
        "transcribe.transformers": f"{__name__}.speech.whisper:Transcriber.load",
        "speak.piper": f"{__name__}.speech.piper:PiperBackend.load",
        "perturb.torch": f"{__name__}.speech.perturber:Perturber",
        "perturb.triton": f"{__name__}.speech.perturber:Perturber",
    },
)
"""By `task.backend`: a plain or async callable that makes a `Backend` from a deployment, or its `module:name`."""


def check_backend(task: Task, backend: str) -> None:
    known = [name.removeprefix(f"{task}.") for name in BACKENDS.names() if name.startswith(f"{task}.")]
    if backend not in known:
        raise InputError(f"backend: this model runs on {' or '.join(known)}, not {backend!r}")


async def open_backend(deployment: Deployment) -> Backend:
    if deployment.task == "embed" and "refusal_head" in deployment.parts:
        from harness.models.backends.embedding.refusal_scorer import RefusalScorer

        return await RefusalScorer.load(deployment)
    opened = BACKENDS.get(f"{deployment.task}.{deployment.backend}")(deployment)
    backend: Backend = await opened if inspect.isawaitable(opened) else opened
    if deployment.task == "embed" and "barrier" in deployment.parts:
        from harness.models.backends.embedding.barrier import Barrier

        return await Barrier.load(deployment, backend)
    return backend
