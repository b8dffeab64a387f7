"""The backends. Each is imported when it is opened, so a run on endpoints never imports torch."""

from harness.models.calls import Backend
from harness.models.deployment import Deployment


async def open_backend(deployment: Deployment) -> Backend:
    if deployment.backend == "openai":
        from harness.models.backends.openai import OpenAIBackend

        return OpenAIBackend(deployment.spec, deployment.timeout)

    if deployment.backend == "vllm":
        from harness.models.backends.vllm import VllmBackend

        return await VllmBackend.load(deployment)

    from harness.models.backends.transformers import TransformersBackend

    return await TransformersBackend.load(deployment)
