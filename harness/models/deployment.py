"""A model's settings resolved against the hardware: its backend, files, precision and identity."""

import importlib.util
import os
import pkgutil
import re
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.common.languages import language_code
from harness.media import Kind
from harness.models.calls import Formatting
from harness.models.families import Family, recorded_name
from harness.models.families.native_audio import NativeAudio
from harness.models.files import checkpoint
from harness.models.files.adapter import SavedAdapter
from harness.models.files.sharing import why_it_cannot_share
from harness.models.files.tokenizer import SavedTokenizer, TrainedTokenizer
from harness.models.files.wanted import Wanted, missing_named_models, own_modules
from harness.models.reasoning import TAGS, Reasoning
from harness.models.spec import ModelSpec

Task = Literal["chat", "embed", "transcribe", "speak", "perturb"]
_DEFAULT_CONCURRENCY = {"vllm": 256, "openai": 32}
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
# vLLM serves only the thinker of these omni models, and lists it under a name that their configs do not give.
_THINKERS = {
    "qwen2_5_omni": "Qwen2_5OmniThinkerForConditionalGeneration",
    "qwen3_omni_moe": "Qwen3OmniMoeThinkerForConditionalGeneration",
}


@dataclass(frozen=True)
class Deployment:
    """`folder`, `adapter` and `config` are empty for an endpoint, and for files that are not downloaded yet.

    Placement sets `gpus` and `memory_share`, which is a share of each GPU or else of the free main memory. It also
    narrows `inputs`, the kinds of media that a loaded copy must be ready for, to those that the run has.
    `fallback` says why a model that has a GPU and names no backend is not on vLLM. A `movable` model is on the CPU
    only by default, so placement may give it a GPU. `threads` is set where placement divides a node's cores.
    Where one copy serves several adapters, or one and the bare base, `sharers` has a deployment for each.
    `most_adapters` is set where the GPUs have room for only so many of them at a time.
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
    family: Family | None = None
    parts: dict[str, Path | None] = field(default_factory=dict)
    transcriber: "Deployment | None" = None
    inputs: frozenset[Kind] = frozenset()
    fallback: str | None = field(default=None, compare=False)
    movable: bool = field(default=False, compare=False)
    threads: int | None = None
    sharers: tuple["Deployment", ...] = ()
    most_adapters: int | None = None

    @property
    def concurrency(self) -> int:
        return self.spec.concurrency or _DEFAULT_CONCURRENCY.get(self.backend, 64)

    @property
    def timeout(self) -> float:
        """For an endpoint, the seconds that one try may take. Otherwise, how long a busy replica may finish nothing."""
        return self.spec.timeout or (600 if not self.spec.is_local else 900 if self.on_gpu else 3600)

    @property
    def outage_timeout(self) -> float:
        """The seconds for which an endpoint may answer no call. With `retries: 0`, the user has asked for one try."""
        spec = self.spec
        return (600 if spec.retries else 0) if spec.outage_timeout is None else spec.outage_timeout

    @property
    def takes(self) -> frozenset[Kind]:
        """The kinds of media that the model can be given. We cannot know them for an endpoint, so it is sent any."""
        own = self.family.takes if self.family else frozenset(() if self.spec.is_local else get_args(Kind))
        return own | {"audio"} if self.transcriber else own

    @property
    def longest_audio(self) -> float | None:
        return self.window_beside()

    def window_beside(self, *texts: str) -> float | None:
        """The longest clip that the model hears in a prompt that also has these texts."""
        if self.spec.longest_audio or self.family is None or self.transcriber:
            return self.spec.longest_audio
        if units := self.family.units:
            return units.window(self.context, self.spec.max_new_tokens, (self.audio_prompt, *texts))
        return self.family.longest_audio

    @property
    def hears_at_16_khz(self) -> bool:
        """Local models and transcribers get clips resampled. An endpoint gets each clip at its own rate."""
        return self.spec.is_local or self.transcriber is not None

    @property
    def audio_prompt(self) -> str:
        usual = self.family.audio_prompt if self.family and not self.transcriber else ""
        return usual if self.spec.audio_prompt is None else self.spec.audio_prompt

    @property
    def encoder_class(self) -> Any:
        """The family's class for media, if there is a family. Reading it imports torch."""
        try:
            return pkgutil.resolve_name(self.family.encoder) if self.family else None
        except Exception as error:  # a plug-in's module may raise anything
            raise InputError(f"cannot load the encoder of the family {self.spec.family!r}: {error!r}") from error

    @property
    def has_listener(self) -> bool:
        """Whether the family is one of ours, which put an encoder in front of a plain language model."""
        return self.family is not None and not self.family.is_native

    @property
    def native_audio(self) -> NativeAudio | None:
        return self.family.native_audio if self.family else None

    @property
    def audio_adapter(self) -> Path | None:
        """The folder of the model's own LoRA, if it has one that is on only for prompts with audio."""
        subfolder = self.native_audio.adapter_in(self.config) if self.native_audio else None
        return self.folder / subfolder if self.folder and subfolder else None

    @property
    def uses_bitsandbytes(self) -> bool:
        """Whether the weights are quantised with bitsandbytes, as in QLoRA bases such as Unsloth's `-bnb-4bit`."""
        quantisation = {**self.config, **checkpoint.text_config(self.config)}.get("quantization_config") or {}
        return quantisation.get("quant_method") == "bitsandbytes"

    @property
    def torch_device(self) -> str:
        return f"cuda:{self.gpus[0]}" if self.on_gpu else "cpu"

    @property
    def has_checkpoint(self) -> bool:
        return self.spec.is_local and self.task not in ("speak", "perturb")

    @property
    def missing_files(self) -> list[str]:
        return [f"the weights of {each} are not downloaded" for each in self.wanted]

    @property
    def wanted(self) -> list[Wanted]:
        """What is still to be downloaded. The checkpoint comes first, if it is among them."""
        wanted = self._wanted_of_checkpoint() if self.has_checkpoint else []
        if self.folder and self.native_audio:
            wanted += missing_named_models(self.config)
        for name, reference in self.spec.parts.items():
            if not self.parts.get(name):
                repository, _, file = reference.partition(":")
                wanted.append(Wanted(repository, file=file))
        return wanted + ([Wanted(self.spec.adapter)] if self.spec.adapter and not self.adapter else [])

    def _wanted_of_checkpoint(self) -> list[Wanted]:
        spec, folder = self.spec, self.folder
        files = self.native_audio.own_files(self.backend, self.config) if self.native_audio else []
        code = ("*.py",) if spec.trust_remote_code else ()  # all of it, since one module may import another
        if folder is None:
            return [Wanted(spec.model, spec.revision, patterns=(*files, *code))]
        if Path(spec.model).is_absolute():
            return []
        # A folder is named after its commit, and the file of a newer commit would go into another folder.
        modules = [Wanted(spec.model, folder.name, name, code) for name in own_modules(self.config) if code]
        others = [Wanted(spec.model, folder.name, name) for name in files]
        return [each for each in (*modules, *others) if not (folder / each.file).is_file()]

    @property
    def missing_setup(self) -> list[str]:
        """What the model needs that no download supplies, such as a library or a key."""
        if self.backend == "vllm" and not vllm_architectures():
            return [f"vLLM is not installed: add the `vllm` extra of omni-harness, which {self.spec.label} needs"]
        if self.uses_bitsandbytes and importlib.util.find_spec("bitsandbytes") is None:
            return [f"{self.spec.label} is quantised with bitsandbytes, which is not installed"]
        if self.task == "speak" and importlib.util.find_spec("piper") is None:
            return ["Piper is not installed: add the `speech` extra of omni-harness"]
        if unnamed := [name for name in self.parts if name not in self.spec.parts]:
            wanted = ", ".join(f"{name}: PATH" for name in unnamed)
            return [f"{self.spec.label} needs files that are not on the hub: give them as parts: {{{wanted}}}"]
        variable = self.spec.api_key_env
        return [f"the environment variable {variable} is not set"] if variable and not os.environ.get(variable) else []

    def require_folder(self) -> Path:
        if self.missing_files or self.folder is None:
            raise InputError(self.missing_files[0])
        return self.folder

    def require_part(self, name: str) -> Path:
        if (path := self.parts[name]) is None:
            raise InputError((self.missing_setup or self.missing_files)[0])
        return path

    @cached_property
    def saved_adapter(self) -> SavedAdapter | None:
        return SavedAdapter(self.adapter) if self.adapter else None

    @cached_property
    def tokenizer(self) -> TrainedTokenizer:
        base = SavedTokenizer(self.folder or self.require_folder())
        return TrainedTokenizer(base, SavedTokenizer(self.adapter) if self.adapter else None)

    @cached_property
    def tokens_without_embedding(self) -> dict[str, int]:
        """The ids of the tokens that the adapter's tokenizer adds, but for which no weights were saved."""
        adapter, size = self.saved_adapter, checkpoint.text_config(self.config).get("vocab_size")
        if not (adapter and size and (new := self.tokenizer.new_tokens)):
            return {}
        rows = adapter.vocabulary_size(size)
        return {text: token.id for text, token in new.items() if token.id >= rows}

    @cached_property
    def formatting(self) -> Formatting:
        spec = self.spec
        template = spec.chat_template or (self.family.template if self.family else None)
        return Formatting(self.context, template, spec.template_args) if spec.is_local else Formatting()

    @cached_property
    def languages(self) -> dict[str, str] | None:
        """Maps our language codes to the transcriber's own. None until the transcriber is downloaded."""
        if not (self.folder and (path := self.folder / "generation_config.json").exists()):
            return None
        codes = [token.strip("<|>") for token in checkpoint.read_json(path).get("lang_to_id") or ["en"]]
        return {language_code(code): code for code in codes}

    def language_to_ask_for(self, spoken: str | None) -> str | None:
        """A transcriber follows the clip's language, unless it is set to one other than English, or to `auto`."""
        return spoken if self.spec.language == "en" and spoken != "en" else None

    @cached_property
    def reasoning(self) -> Reasoning:
        spec = self.spec
        tags = (spec.reasoning_tags, *TAGS) if spec.reasoning_tags else TAGS
        return Reasoning(tags, has_hidden_template=not spec.is_local, starts_inside=spec.reasoning)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the model's reply to a request, and no address. Unset keys are left out."""
        spec = self.spec
        facts: dict[str, Any] = {"backend": self.backend, "id": spec.id, **asdict(self.formatting)}
        facts |= {"task": self.task != "chat" and self.task, "pooling": self.pooling}
        facts["reasoning_tags"] = list(spec.reasoning_tags or ())
        if spec.is_local:
            facts |= {
                "weights": self.has_checkpoint and checkpoint.fingerprint(self.require_folder()),
                "family": recorded_name(spec.family, self.config),
                "parts": {name: checkpoint.fingerprint(self.require_part(name)) for name in self.parts},
                "processor_args": spec.processor_args,
                "language": self.task == "transcribe" and spec.language,
                "adapter": self.adapter and checkpoint.fingerprint(self.adapter),
                "adapter_tokenizer": self.adapter and self.tokenizer.identity,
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
    def why_adapter_is_apart(self) -> str | None:
        """Why the adapter needs a copy of the base to itself. One that is not downloaded is taken for a plain LoRA."""
        if self.spec.adapter and self.backend not in ("transformers", "vllm"):
            return f"the backend {self.backend} takes one adapter"
        if self.saved_adapter is None or self.backend == "vllm":  # vLLM can share any adapter that it can serve
            return None
        takes_media = bool(self.family and self.family.is_native)
        return why_it_cannot_share(self.saved_adapter, self.folder, takes_media=takes_media)

    @cached_property
    def own_tokens(self) -> str | None:
        """A hash of the adapter's tokens, if they are not the base's and a loaded copy can have only one tokenizer."""
        if not (self.adapter and self.folder and (self.backend == "vllm" or self.family)):
            return None
        own = self.tokenizer.source.tokens_digest
        return None if own == self.tokenizer.base.tokens_digest else own

    @property
    def avoids_bare_base(self) -> bool:
        """In a batch with adapters, vLLM's kernels for CPUs give a request that has none the last slot's adapter."""
        return bool(self.spec.adapter) and self.backend == "vllm" and not self.on_gpu

    @cached_property
    def host(self) -> str:
        """Equal for deployments that one loaded copy, or one connection pool, can serve."""
        if self.why_adapter_is_apart:
            return self.host_alone
        return self._host_with(self.own_tokens or ("adapters" if self.avoids_bare_base else None))

    @property
    def host_alone(self) -> str:
        """What `host` would be if no adapter shared its base."""
        return self._host_with(self.spec.adapter)

    def _host_with(self, distinction: str | None) -> str:
        spec = self.spec
        if not spec.is_local:
            return digest(self.key, spec.base_url, spec.api_key_env)
        files = (
            spec.model,
            spec.revision,
            distinction,
            self.task,
            spec.family,
            spec.parts,
            spec.processor_args,
            spec.language,
            *(spec.reasoning_tags or ()),  # a backend keeps them in a reply, even if they are special tokens
        )
        return digest(
            self.backend, files, self.dtype, self._arguments_that_matter, spec.device == "cpu", spec.gpu_index
        )

    @property
    def _arguments_that_matter(self) -> dict[str, Any]:
        return {name: value for name, value in self.spec.engine_args.items() if name not in _TUNING_ARGUMENTS}


def vllm_has(config: dict[str, Any]) -> bool:
    """Whether the installed vLLM has the model that a config.json describes."""
    names = [*(config.get("architectures") or ()), _THINKERS.get(config.get("model_type", ""))]
    return not vllm_architectures().isdisjoint(names)


@cache
def vllm_architectures() -> frozenset[str]:
    """Read from the text of vLLM's registry, since importing it takes many seconds and may fail without a GPU."""
    return frozenset(re.findall(r'"(\w+)": \(', _vllm_source("registry")))


def vllm_lacks_lora(architecture: str) -> bool:
    """Whether vLLM's source shows that it has this architecture without LoRA. A subclass of a model may inherit it."""
    entry = re.search(rf'"{re.escape(architecture)}": \(\s*"(\w+)",\s*"(\w+)"', _vllm_source("registry"))
    declared = entry and re.search(rf"^class {entry[2]}\(([^)]*)\)", _vllm_source(entry[1]), re.MULTILINE)
    bases = re.findall(r"[\w.]+", declared[1]) if declared else []
    is_plain = bool(bases) and all(base.startswith(("nn.", "Supports", "Has", "Is")) for base in bases)
    return is_plain and "SupportsLoRA" not in bases


def _vllm_source(module: str) -> str:
    installed = importlib.util.find_spec("vllm")
    if installed is None or installed.origin is None:
        return ""
    path = Path(installed.origin).parent / f"model_executor/models/{module}.py"
    return path.read_text(encoding="utf-8") if path.is_file() else ""
