"""From a model's settings to its deployment, with every check that needs no weights."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from harness.common.errors import InputError, unknown
from harness.common.settings import located
from harness.models.as_trained import check_adapter, check_base, check_chat_format, check_not_an_adapter
from harness.models.backend_choice import with_backend
from harness.models.backends import check_backend
from harness.models.deployment import Deployment, Task
from harness.models.families import family_named, family_of, recorded_name
from harness.models.files import checkpoint
from harness.models.files.parts import find_part, located_part
from harness.models.files.pooling import declared_pooling, declared_window
from harness.models.spec import (
    ChatSettings,
    EmbedderSettings,
    ModelSettings,
    ModelSpec,
    TargetSettings,
    TranscriberSettings,
)

log = logging.getLogger(__name__)

# vLLM does not start unless one whole context fits its cache, and many checkpoints declare far more than a run uses.
_LONGEST_DEFAULT_CONTEXT = 32_768
_ASKING_FOR_A_GPU = {"device", "gpu_group", "gpu_share"}
_SETTINGS: dict[Task, type[ModelSettings]] = {
    "chat": TargetSettings,
    "embed": EmbedderSettings,
    "transcribe": TranscriberSettings,
}
# Release 0.1 let an embedder and a transcriber have these, so files that give them must still load.
_TOLERATED = ("pooling", "processor_args")
_VOICES = "rhasspy/piper-voices"


def resolve(spec: ModelSpec, *, has_gpu: bool, task: Task = "chat") -> Deployment:
    """A chat model may have the settings of a target. For any other role, use `resolve_helper`."""
    _check_keys(spec, _SETTINGS[task])
    if spec.backend is not None:
        check_backend(task, spec.backend)
    return {"chat": _chat, "embed": _embedder, "transcribe": _transcriber}[task](spec, has_gpu)


def resolve_helper(spec: ModelSpec, *, has_gpu: bool, task: Task = "chat") -> Deployment:
    """A model in any role but the target's."""
    if task == "chat":
        _check_keys(spec, ChatSettings)
    deployment = resolve(spec, has_gpu=has_gpu, task=task)
    if deployment.family and not deployment.family.takes_text_alone:
        raise InputError(f"{spec.label} needs a clip in every prompt, so it can only be a target")
    return deployment


def _check_keys(spec: ModelSpec, settings: type[ModelSettings]) -> None:
    if spec.pooling and issubclass(settings, ChatSettings):
        raise InputError(f"{spec.label} is an embedding model, which can only be the embedder")
    for key in sorted(spec.model_fields_set - settings.model_fields.keys()):
        if key in _TOLERATED:
            log.warning("%s: %s has no effect on %s", spec.label, key, settings.noun)
        elif getattr(spec, key) is not None:
            raise InputError(f"{key} has no effect on {settings.noun}")


def _chat(spec: ModelSpec, has_gpu: bool) -> Deployment:
    if spec.is_local:
        deployment = _with_family(_local(spec, has_gpu))
        check_base(deployment)
        deployment = _within_its_backend(with_backend(deployment), spec)
    else:
        deployment = Deployment(spec, "openai", spec.context)
    family = deployment.family
    if deployment.config.get("model_type") == "whisper" or spec.model.startswith("openai/whisper"):
        raise InputError(f"{spec.label} only transcribes; name it as the `transcriber` of a chat model")
    if spec.adapter and deployment.audio_adapter:
        raise InputError(
            f"adapter: {spec.label} has a LoRA of its own for audio, and takes no other; merge yours first"
        )
    check_chat_format(deployment)
    if deployment.context and spec.max_new_tokens >= deployment.context:
        raise InputError(
            f"max_new_tokens: a reply of {spec.max_new_tokens} tokens leaves no room for a prompt "
            f"in the context of {deployment.context} tokens"
        )
    if family and family.longest_audio and (spec.longest_audio or 0) > family.longest_audio and not spec.transcriber:
        raise InputError(f"longest_audio: the model hears at most {family.longest_audio:g} s")
    with located("transcriber"):
        transcriber = spec.transcriber and resolve(spec.transcriber, has_gpu=has_gpu, task="transcribe")
    return replace(deployment, transcriber=transcriber or None, inputs=family.takes if family else frozenset())


def _with_family(deployment: Deployment) -> Deployment:
    spec = deployment.spec
    name = spec.family or family_of(deployment.config)
    family = family_named(name) if name else None
    wanted = family.parts if family else {}
    if strange := spec.parts.keys() - wanted.keys():
        raise InputError(f"parts: {unknown('part', min(strange), wanted) if wanted else 'this model has none'}")
    if family is None:
        return deployment
    references = {part: reference for part, reference in {**wanted, **spec.parts}.items() if reference}
    parts = {}
    for part in wanted:
        with located(f"parts.{part}"):
            parts[part] = find_part(references[part]) if part in references else None
    spec = spec.model_copy(
        update={"family": name, "parts": references, "stop": tuple(dict.fromkeys((*family.stop, *spec.stop)))}
    )
    return replace(deployment, spec=spec, family=family, parts=parts)


def _within_its_backend(deployment: Deployment, given: ModelSpec) -> Deployment:
    """A model that only vLLM implements can run on transformers through its own code, but then it takes no audio."""
    if not (deployment.native_audio and deployment.native_audio.needs_vllm) or deployment.backend == "vllm":
        return deployment
    if given.family or not given.trust_remote_code:
        reason = deployment.fallback or "set backend: vllm"
        raise InputError(f"{given.label} is unsupported on transformers, and runs on vLLM only: {reason}")
    name = recorded_name(deployment.spec.family, deployment.config)
    spec = deployment.spec.model_copy(update={"family": name})
    return replace(deployment, spec=spec, family=family_named(name) if name else None)


def _embedder(spec: ModelSpec, has_gpu: bool) -> Deployment:
    if not spec.is_local:
        return Deployment(spec, "openai", None, task="embed")
    # An embedder is small, so a place on a GPU usually costs the large models more than it saves. Where placement
    # moves it there, it stays in float32, and so keeps its identity.
    device = spec.device if spec.model_fields_set & _ASKING_FOR_A_GPU else "cpu"
    deployment = _local(spec.model_copy(update={"backend": spec.backend or "transformers", "device": device}), has_gpu)
    folder = deployment.folder
    return replace(
        deployment,
        task="embed",
        movable=not spec.model_fields_set & _ASKING_FOR_A_GPU,
        pooling=spec.pooling or (declared_pooling(spec.model, folder) if folder else None),
        context=(declared_window(folder) if folder and not spec.context else None) or deployment.context,
    )


def _transcriber(spec: ModelSpec, has_gpu: bool) -> Deployment:
    deployment = _local(spec.model_copy(update={"backend": spec.backend or "transformers"}), has_gpu)
    if deployment.config.get("model_type", "whisper") != "whisper":
        raise InputError(f"{spec.label} is not a Whisper model")
    path = deployment.folder and deployment.folder / "generation_config.json"
    if spec.language != "auto" and path and path.exists():
        known = [token.strip("<|>") for token in checkpoint.read_json(path).get("lang_to_id") or ["en"]]
        if spec.language not in known:
            raise InputError(unknown("language", spec.language, [*known, "auto"]))
    return replace(deployment, task="transcribe", context=None)


def resolve_voice(name: str, folder: Path) -> Deployment:
    """A Piper voice, by its published name or the path of its .onnx file."""
    if published := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name):
        locale, language, voice, quality = published.groups()
        model = f"{_VOICES}:{language}/{locale}/{voice}/{quality}/{name}.onnx"
    elif name.endswith(".onnx"):
        model = located_part(name, folder)
    else:
        raise InputError(f"expected a Piper voice such as en_US-john-medium, or an .onnx file, not {name!r}")
    references = {"voice": model, "config": located_part(f"{name}.json", folder) if not published else f"{model}.json"}
    spec = ModelSpec(model=model, name=Path(model).stem, device="cpu", parts=references, concurrency=32)
    return Deployment(
        spec, "piper", None, task="speak", parts={key: find_part(each) for key, each in references.items()}
    )


def resolve_perturber(device: str, triton: bool, *, has_gpu: bool) -> Deployment:
    spec = ModelSpec.parse({"model": "perturbations", "device": device, "concurrency": 64})
    on_gpu = _is_on_gpu(spec, has_gpu)
    if triton and not on_gpu:
        raise InputError("triton: the fused kernels need a GPU; set device to cuda")
    return Deployment(spec, "triton" if triton else "torch", None, on_gpu=on_gpu, task="perturb")


def _is_on_gpu(spec: ModelSpec, has_gpu: bool) -> bool:
    if spec.device.startswith("cuda") and not has_gpu:
        raise InputError(f"device: {spec.device} is asked for, but no GPU is visible")
    return has_gpu and spec.device != "cpu"


def _local(spec: ModelSpec, has_gpu: bool) -> Deployment:
    on_gpu = _is_on_gpu(spec, has_gpu)
    folder = checkpoint.find(spec.model, spec.revision)
    if folder:
        check_not_an_adapter(spec.model, folder)
    described = folder is None and spec.context and spec.parameters
    config = {} if described else checkpoint.read_config(spec.model, spec.revision)
    with located("adapter"):
        adapter = checkpoint.find(spec.adapter) if spec.adapter else None
        if spec.adapter and adapter:
            check_adapter(spec.adapter, adapter)

    trained_context = checkpoint.context_of(config)
    wanted_context = spec.context or _LONGEST_DEFAULT_CONTEXT
    dtype: str = spec.dtype
    if dtype == "auto":
        saved = {**config, **checkpoint.text_config(config)}
        dtype = (saved.get("dtype") or saved.get("torch_dtype") or "bfloat16") if on_gpu else "float32"
    context = min(wanted_context, trained_context or wanted_context)
    return Deployment(spec, spec.backend or "transformers", context, folder, adapter, config, dtype, on_gpu)
