"""A model's settings resolved against the hardware: its backend, files, precision and identity."""

import importlib.util
import os
import re
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.common.settings import located
from harness.models import checkpoint
from harness.models.calls import Formatting
from harness.models.pooling import declared_pooling, declared_window
from harness.models.spec import ModelSpec

Task = Literal["chat", "embed"]
_ASKING_FOR_A_GPU = {"device", "tensor_parallel", "gpu_group", "gpu_share"}
_ONLY_FOR_CHAT = {
    *("system", "max_new_tokens", "temperature", "top_p", "top_k", "stop", "reasoning"),
    *("adapter", "cache_gb", "chat_template", "template_args", "engine_args", "tensor_parallel"),
}
_DEFAULT_CONCURRENCY = {"transformers": 64, "vllm": 256, "openai": 32}
# vLLM does not start unless one whole context fits its cache, and many checkpoints declare far more than a run uses.
_LONGEST_DEFAULT_CONTEXT = 32_768
# Engine arguments that change how fast replies come, and not what they are.
_TUNING_ARGUMENTS = {
    "block_size",
    "compilation_config",
    "cpu_offload_gb",
    "disable_custom_all_reduce",
    "enable_chunked_prefill",
    "enable_prefix_caching",
    "enable_prompt_embeds",
    "enforce_eager",
    "max_num_batched_tokens",
}


@dataclass(frozen=True)
class Deployment:
    """`folder`, `adapter` and `config` are empty for an endpoint, and for files that are not downloaded yet.

    Placement sets `gpus` and `memory_share`, which is a share of each GPU or else of the free main memory.
    """

    spec: ModelSpec
    backend: str
    context: int | None
    folder: Path | None = None
    adapter: Path | None = None
    config: dict[str, Any] = field(default_factory=dict)
    dtype: str | None = None
    on_gpu: bool = False
    gpus: tuple[int, ...] = (0,)
    memory_share: float = 0.9
    task: Task = "chat"
    pooling: str | None = None

    @classmethod
    def resolve(cls, spec: ModelSpec, *, has_gpu: bool, task: Task = "chat") -> "Deployment":
        """Check all that can be checked without the weights."""
        if task == "embed":
            return _resolve_embedder(spec, has_gpu)
        if spec.pooling:
            raise InputError(f"{spec.label} is an embedding model, which can only be the embedder")
        deployment = _resolve_local(spec, has_gpu) if spec.is_local else cls(spec, "openai", spec.context)
        if (folder := deployment.folder) and not spec.chat_template and not checkpoint.has_chat_template(folder):
            raise InputError(f"{spec.model} has no chat template; use its instruct version, or set chat_template")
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
    def timeout(self) -> float:
        """For an endpoint, the seconds that one try may take. Otherwise, how long a busy replica may finish nothing."""
        return self.spec.timeout or (600 if not self.spec.is_local else 900 if self.on_gpu else 3600)

    @property
    def torch_device(self) -> str:
        return f"cuda:{self.gpus[0]}" if self.on_gpu else "cpu"

    @property
    def missing_files(self) -> list[str]:
        wanted = [(self.spec.model, self.folder), (self.spec.adapter, self.adapter)] if self.spec.is_local else []
        return [f"the weights of {name} are not downloaded" for name, folder in wanted if name and not folder]

    @property
    def missing_setup(self) -> list[str]:
        """What this environment lacks, apart from files."""
        if self.backend == "vllm" and not _vllm_architectures():
            return ["vLLM is not installed: add the `vllm` extra of omni-harness"]
        variable = self.spec.api_key_env
        return [f"the environment variable {variable} is not set"] if variable and not os.environ.get(variable) else []

    def require_folder(self) -> Path:
        if self.missing_files or self.folder is None:
            raise InputError(self.missing_files[0])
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
        facts |= {"task": self.task != "chat" and self.task, "pooling": self.pooling}
        if spec.is_local:
            facts |= {
                "weights": checkpoint.fingerprint(self.require_folder()),
                "adapter": self.adapter and checkpoint.fingerprint(self.adapter),
                "dtype": self.dtype,
                "engine_args": self._arguments_that_matter,
            }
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
        if not spec.is_local:
            return digest(self.key, spec.base_url, spec.api_key_env)
        files = (spec.model, spec.revision, spec.adapter, self.task)
        return digest(
            self.backend, files, self.dtype, self._arguments_that_matter, spec.device == "cpu", spec.gpu_index
        )

    @property
    def _arguments_that_matter(self) -> dict[str, Any]:
        return {name: value for name, value in self.spec.engine_args.items() if name not in _TUNING_ARGUMENTS}


def _resolve_embedder(spec: ModelSpec, has_gpu: bool) -> Deployment:
    if misplaced := spec.model_fields_set & _ONLY_FOR_CHAT:
        raise InputError(f"{min(misplaced)} has no effect on an embedding model")
    if not spec.is_local:
        return Deployment(spec, "openai", None, task="embed")
    if spec.backend == "vllm":
        raise InputError("an embedding model runs on transformers, or behind a server with backend: openai")
    # It is small, and a place on a GPU would cost the large models more than it saves.
    device = spec.device if spec.model_fields_set & _ASKING_FOR_A_GPU else "cpu"
    deployment = _resolve_local(spec.model_copy(update={"backend": "transformers", "device": device}), has_gpu)
    folder = deployment.folder
    return replace(
        deployment,
        task="embed",
        pooling=spec.pooling or (declared_pooling(folder) if folder else None),
        context=(declared_window(folder) if folder and not spec.context else None) or deployment.context,
    )


def _resolve_local(spec: ModelSpec, has_gpu: bool) -> Deployment:
    if spec.device.startswith("cuda") and not has_gpu:
        raise InputError(f"device: {spec.device} is asked for, but no GPU is visible")
    folder = checkpoint.find(spec.model, spec.revision)
    described = folder is None and spec.context and spec.parameters
    config = {} if described else checkpoint.read_config(spec.model, spec.revision)
    with located("adapter"):
        adapter = checkpoint.find(spec.adapter) if spec.adapter else None
        if adapter and checkpoint.read_json(adapter / "adapter_config.json").get("peft_type") != "LORA":
            raise InputError(f"{spec.adapter} is not a LoRA adapter")

    trained_context = checkpoint.context_of(config)
    wanted_context = spec.context or _LONGEST_DEFAULT_CONTEXT
    on_gpu = has_gpu and spec.device != "cpu"
    dtype: str = spec.dtype
    if dtype == "auto":
        saved = {**config, **checkpoint.text_config(config)}
        dtype = (saved.get("dtype") or saved.get("torch_dtype") or "bfloat16") if on_gpu else "float32"
    backend = spec.backend or _default_backend(spec, config, on_gpu)
    return Deployment(
        spec, backend, min(wanted_context, trained_context or wanted_context), folder, adapter, config, dtype, on_gpu
    )


def _default_backend(spec: ModelSpec, config: dict[str, Any], on_gpu: bool) -> str:
    if spec.engine_args:
        return "vllm"
    supported = _vllm_architectures() if on_gpu else frozenset()
    # The known models, whose config may not be here yet, are all ones that vLLM supports.
    return (
        "vllm" if supported and (not config or supported & set(config.get("architectures") or ())) else "transformers"
    )


@cache
def _vllm_architectures() -> frozenset[str]:
    """Read from the text of vLLM's registry, since importing it takes many seconds and may fail without a GPU."""
    installed = importlib.util.find_spec("vllm")
    if installed is None or installed.origin is None:
        return frozenset()
    registry = Path(installed.origin).parent / "model_executor/models/registry.py"
    return frozenset(re.findall(r'"(\w+)": \(', registry.read_text(encoding="utf-8")))
