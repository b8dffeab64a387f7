"""The backends. Each is imported when it is opened, so a run on endpoints never imports torch."""

from harness.models.calls import Backend
from harness.models.deployment import Deployment


async def open_backend(deployment: Deployment) -> Backend:
    if deployment.task == "embed":
        return await _open_embedder(deployment)

    if deployment.task == "perturb":
        from harness.models.backends.speech.perturber import Perturber

        return Perturber(deployment)

    if deployment.task == "speak":
        from harness.models.backends.speech.piper import PiperBackend

        return await PiperBackend.load(deployment)

    if deployment.task == "transcribe":
        from harness.models.backends.speech.whisper import Transcriber

        return await Transcriber.load(deployment)

    if deployment.backend == "openai":
        from harness.models.backends.chat.openai import OpenAIBackend

        return OpenAIBackend(deployment.spec, deployment.timeout)

    if deployment.backend == "vllm":
        from harness.models.backends.chat.vllm import VllmBackend

        return await VllmBackend.load(deployment)

    from harness.models.backends.chat.transformers import TransformersBackend

    return await TransformersBackend.load(deployment)


async def _open_embedder(deployment: Deployment) -> Backend:
    if deployment.backend == "openai":
        from harness.models.backends.embedding.openai_embedder import OpenAIEmbedder

        return OpenAIEmbedder(deployment.spec, deployment.timeout)

    from harness.models.backends.embedding.embedder import Embedder

    embedder = await Embedder.load(deployment)
    if "barrier" in deployment.parts:
        from harness.models.backends.embedding.barrier import Barrier

        return await Barrier.load(deployment, embedder)
    return embedder
