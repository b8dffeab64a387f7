"""Which backend serves a local chat model: the one asked for, the one that its run started on, or else vLLM."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.models.deployment import Deployment, vllm_architectures, vllm_has
from harness.models.vllm_adapters import why_vllm_cannot_serve

_ADAPTER_RISK = "vLLM may skip this family's LoRA without a warning"
_SAVED_IN_FULL = ("auto", "float32")
_started: ContextVar[Collection[dict[str, Any]]] = ContextVar("started", default=())


@contextmanager
def keeping_backends(identities: Collection[dict[str, Any]]) -> Iterator[None]:
    """Within the block, a model that names no backend keeps the one that it has among these stored identities."""
    token = _started.set(identities)
    try:
        yield
    finally:
        _started.reset(token)


def with_backend(deployment: Deployment) -> Deployment:
    """Choose the backend. `deployment` already has its family, and the dtype that transformers would use."""
    spec = deployment.spec
    if asked := spec.backend or ("vllm" if spec.engine_args else None):
        if asked == "vllm" and _has_native_adapter(deployment):
            raise InputError(f"adapter: {_ADAPTER_RISK}; merge it, or use transformers")
        if asked == "vllm" and (fault := why_vllm_cannot_serve(deployment)):
            raise InputError(f"adapter: {fault}; merge it, or use transformers")
        if asked == "vllm" and (lack := _lacking_for_vllm(deployment)):
            raise InputError(lack)
        return _on(asked, deployment)
    if not deployment.on_gpu:
        return deployment
    reason = _why_not_vllm(deployment)
    usual = replace(deployment, fallback=reason) if reason else _on("vllm", deployment)
    return _as_started(usual, deployment) or usual


def _on(backend: str, deployment: Deployment) -> Deployment:
    # vLLM's kernels for LoRA take no float32.
    is_halved = backend == "vllm" and deployment.on_gpu and (deployment.spec.dtype, deployment.dtype) == _SAVED_IN_FULL
    return replace(deployment, backend=backend, dtype="bfloat16" if is_halved else deployment.dtype)


def _has_native_adapter(deployment: Deployment) -> bool:
    return bool(deployment.spec.adapter and deployment.family and deployment.family.is_native)


def _lacking_for_vllm(deployment: Deployment) -> str | None:
    spec, facts = deployment.spec, deployment.native_audio
    if deployment.uses_bitsandbytes and not any(distributions(name="vllm-bnb-plugin")):
        return f"vLLM needs the package vllm-bnb-plugin for {spec.label}, which is quantised with bitsandbytes"
    if facts is None:
        return None
    if facts.needs_remote_code_on_vllm and not spec.trust_remote_code:
        return f"vLLM needs the code that comes with {spec.label} (trust_remote_code: true lets it run that code)"
    # A download brings these files to a model from the hub.
    if Path(spec.model).is_absolute():
        absent = (name for name in facts.files_for_vllm if not Path(spec.model, name).is_file())
        return next((f"vLLM needs the file {name}, which {spec.model} lacks" for name in absent), None)
    return None


def _why_not_vllm(deployment: Deployment) -> str | None:
    if _has_native_adapter(deployment):
        return f"{_ADAPTER_RISK} (merge the adapter to use vLLM)"
    if not vllm_architectures():
        return "vLLM is not installed (add the `vllm` extra of omni-harness)"
    # vLLM has the language models of our own families. It also has every known model, whose config may not be here yet.
    if deployment.has_listener or not deployment.config or vllm_has(deployment.config):
        return _lacking_for_vllm(deployment) or why_vllm_cannot_serve(deployment)
    if names := deployment.config.get("architectures"):
        return f"the installed vLLM does not have the architecture {names[0]}"
    return "config.json lists no `architectures`, by which vLLM finds a model"


def _as_started(usual: Deployment, as_saved: Deployment) -> Deployment | None:
    """The deployment that the run recorded, if it differs from the usual one by no more than the choice of backend."""
    started = _started.get()
    others = {(each["backend"], each.get("dtype")) for each in started} - {(usual.backend, usual.dtype)}
    # A run that started on a CPU has float32 for that reason alone, and must not bring it to a GPU.
    dtypes = (as_saved.dtype, _on("vllm", as_saved).dtype)
    candidates = [
        replace(as_saved, backend=backend, dtype=dtype)
        for backend in ("vllm", "transformers")
        for dtype in dtypes
        if (backend, dtype) in others
    ]
    if not candidates or usual.missing_files or usual.missing_setup or usual.identity in started:
        return None
    kept = next((each for each in candidates if each.identity in started), None)
    if kept and kept.backend == "transformers":
        return replace(kept, fallback=usual.fallback or "this run did not start on vLLM, as a new one would")
    return None if kept and why_vllm_cannot_serve(kept) else kept
