"""A model's settings resolved against this machine: its backend, files, precision and identity."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.models import checkpoint
from harness.models.calls import Formatting
from harness.models.spec import ModelSpec

_DEFAULT_CONCURRENCY = {"transformers": 64, "openai": 32}


@dataclass(frozen=True)
class Deployment:
    """`folder` is None for an endpoint, and for weights that are not downloaded yet."""

    spec: ModelSpec
    backend: str
    context: int | None
    folder: Path | None = None
    dtype: str | None = None
    on_gpu: bool = False
    memory_share: float = 1.0

    @classmethod
    def resolve(cls, spec: ModelSpec, *, has_gpu: bool) -> "Deployment":
        """Check all that can be checked without the weights."""
        deployment = _resolve_local(spec, has_gpu) if spec.is_local else cls(spec, "openai", spec.context)
        if deployment.context and spec.max_new_tokens >= deployment.context:
            raise InputError(
                f"max_new_tokens: a reply of {spec.max_new_tokens} tokens leaves no room for a prompt "
                f"in the context of {deployment.context} tokens"
            )
        return deployment

    @property
    def concurrency(self) -> int:
        return self.spec.concurrency or _DEFAULT_CONCURRENCY[self.backend]

    @property
    def missing(self) -> list[str]:
        """What this machine lacks to serve the model."""
        if self.spec.is_local:
            return [] if self.folder else [f"the weights of {self.spec.model} are not downloaded"]
        variable = self.spec.api_key_env
        return [f"the environment variable {variable} is not set"] if variable and not os.environ.get(variable) else []

    def require_folder(self) -> Path:
        if self.folder is None:
            raise InputError(self.missing[0])
        return self.folder

    @cached_property
    def formatting(self) -> Formatting:
        spec = self.spec
        return Formatting(self.context, spec.chat_template, spec.template_args) if spec.is_local else Formatting()

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the model's reply to a request, and no address. Unset keys are left out."""
        spec = self.spec
        facts: dict[str, Any] = {"backend": self.backend, "id": spec.id, **asdict(self.formatting)}
        if spec.is_local:
            facts |= {"weights": checkpoint.fingerprint(self.require_folder()), "dtype": self.dtype}
        else:
            facts |= {"model": spec.model, "reasoning": spec.reasoning, "extra_body": spec.extra_body}
        return {key: value for key, value in facts.items() if value}

    @cached_property
    def key(self) -> str:
        return digest(self.identity)

    @cached_property
    def host(self) -> str:
        """Equal for deployments that one loaded copy, or one connection pool, can serve."""
        spec = self.spec
        if spec.is_local:
            return digest(self.backend, spec.model, spec.revision, self.dtype, self.on_gpu, spec.gpu_index)
        return digest(self.key, spec.base_url, spec.api_key_env)


def _resolve_local(spec: ModelSpec, has_gpu: bool) -> Deployment:
    if spec.device.startswith("cuda") and not has_gpu:
        raise InputError(f"device: {spec.device} is asked for, but no GPU is visible")
    folder = checkpoint.find(spec.model, spec.revision)
    described = folder is None and spec.context and spec.parameters
    config = {} if described else checkpoint.read_config(spec.model, spec.revision)
    if folder and not spec.chat_template and not checkpoint.has_chat_template(folder):
        raise InputError(f"{spec.model} has no chat template; use its instruct version, or set chat_template")
    trained_context = checkpoint.context_of(config)
    context = min(filter(None, (spec.context, trained_context)), default=None)
    on_gpu = has_gpu and spec.device != "cpu"
    dtype: str = spec.dtype
    if dtype == "auto":
        saved = {**config, **checkpoint.text_config(config)}
        dtype = (saved.get("dtype") or saved.get("torch_dtype") or "bfloat16") if on_gpu else "float32"
    return Deployment(spec, "transformers", context, folder, dtype, on_gpu)
