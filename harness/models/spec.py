"""A model's settings: one class for each task, and `ModelSpec`, the form in which a user names any model."""

import json
import re
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_serializer, model_validator

from harness.common.settings import Settings
from harness.models.calls import Decoding

DEFAULT_REPLY_CAP = 512

T = TypeVar("T")
# A setting with one of these marks has an effect only with what the mark names.
_Local = Annotated[T, "a local backend"]
_Remote = Annotated[T, "backend: openai"]

# vLLM's arguments that placement or identity depends on, with the settings that take their place.
_SETTING_FOR_ARGUMENT = {
    "model": "model",
    "revision": "revision",
    "dtype": "dtype",
    "max_model_len": "context",
    "max_num_seqs": "concurrency",
    "tensor_parallel_size": "tensor_parallel",
    "pipeline_parallel_size": "tensor_parallel",
    "data_parallel_size": "replicas",
    "gpu_memory_utilization": "gpu_share",
    "kv_cache_memory_bytes": "cache_gb",
    "trust_remote_code": "trust_remote_code",
}
_SETTING_FOR_FIELD = {
    **{name: name for name in ("model", "temperature", "top_p", "top_k", "stop", "seed")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "max_new_tokens"),
    **dict.fromkeys(("messages", "response_format", "stream", "n"), ""),
}
# Labels such as `m(temperature=1, dtype=float16)` list settings in this order, and stored runs hold those labels.
_LABEL_ORDER = """model backend name id system max_new_tokens temperature top_p top_k stop context concurrency timeout
    revision adapter dtype device cache_gb chat_template template_args trust_remote_code engine_args pooling family
    parts processor_args transcriber language audio_prompt longest_audio long_audio text_turns earlier_turns video_fps
    video_frames video_sound max_pixels replicas tensor_parallel gpu_group gpu_share startup_timeout base_url
    api_key_env retries outage_timeout reasoning extra_body parameters licence"""
_CREDENTIAL = re.compile(r'"((?:hf_|use_auth_|access_)?token|[\w-]*api.?key|authorization|password)": "', re.IGNORECASE)
_FIELDS_NEVER_LEFT_OUT = ("model", "messages", "input")
_SETTINGS_IN_PLACE_OF = {"engine_args": _SETTING_FOR_ARGUMENT, "extra_body": _SETTING_FOR_FIELD}


def _passable(value: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    settings = _SETTINGS_IN_PLACE_OF.get(info.field_name or "", {})
    left_out = {name for name in value if value[name] is None and info.field_name == "extra_body"}
    if needed := sorted(left_out.intersection(_FIELDS_NEVER_LEFT_OUT)):
        raise ValueError(f"a request cannot do without {needed[0]}")
    if taken := sorted(value.keys() & settings.keys() - left_out):
        advice = f"; use {settings[taken[0]]}" if settings[taken[0]] else ""
        raise ValueError(f"the harness sets {taken[0]} itself{advice}")
    try:
        text = json.dumps(value, allow_nan=False)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if secret := _CREDENTIAL.search(text):
        raise ValueError(f"{secret[1]} would be stored in the run folder; use api_key_env, or `hf auth login`")
    return dict(json.loads(text))  # keys such as token ids become text


_Arguments = Annotated[dict[str, Any], AfterValidator(_passable)]


class ModelSettings(Settings):
    """The settings that every task has. `noun` is what an error calls a model of the task."""

    noun: ClassVar[str]

    model: str = Field(min_length=1)
    backend: Literal["transformers", "vllm", "openai"] | str | None = None  # a plug-in may add others
    name: str | None = Field(None, min_length=1)
    id: str | None = Field(None, min_length=1)
    context: int | None = Field(None, ge=2, strict=True)
    concurrency: int | None = Field(None, ge=1, strict=True)
    timeout: float | None = Field(None, gt=0)
    parameters: float | None = Field(None, gt=0)
    licence: str | None = None

    revision: _Local[str | None] = None
    dtype: _Local[Literal["auto", "float32", "float16", "bfloat16"]] = "auto"
    device: _Local[str] = "auto"
    trust_remote_code: _Local[bool] = False
    replicas: _Local[int | None] = Field(None, ge=1, le=4096, strict=True)
    gpu_group: _Local[str | None] = None
    gpu_share: _Local[float | None] = Field(None, gt=0, le=1)
    startup_timeout: _Local[float] = Field(1800, gt=0)

    base_url: _Remote[str | None] = None
    api_key_env: _Remote[str | None] = None
    retries: _Remote[int] = Field(4, ge=0, strict=True)
    outage_timeout: _Remote[float | None] = Field(None, ge=0)
    extra_body: _Remote[_Arguments] = Field(default_factory=dict)

    @field_validator("device")
    @classmethod
    def _known_device(cls, value: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", value):
            raise ValueError(f"expected auto, cpu, cuda or cuda:N, not {value!r}")
        return value

    @field_validator("api_key_env")
    @classmethod
    def _a_name_and_not_a_key(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", value):
            raise ValueError("give the upper-case name of an environment variable, not the key itself")
        return value

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, value: str | None) -> str | None:
        if value is None:
            return None
        parts = urlsplit(value)
        if "@" in parts.netloc or parts.query:
            raise ValueError(
                "the address is stored in the run folder, so it may hold no password or query; use api_key_env"
            )
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
        return value.rstrip("/")


class ChatSettings(ModelSettings):
    noun = "an attacker, a judge or a defense"

    max_new_tokens: int = Field(DEFAULT_REPLY_CAP, ge=1, strict=True)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int = Field(0, ge=0, strict=True)
    stop: tuple[str, ...] = ()
    reasoning_tags: tuple[str, str] | None = None

    adapter: _Local[str | None] = Field(None, min_length=1)
    cache_gb: _Local[float | None] = Field(None, gt=0)
    chat_template: _Local[str | None] = None
    template_args: _Local[_Arguments] = Field(default_factory=dict)
    engine_args: _Local[_Arguments] = Field(default_factory=dict)
    family: _Local[str | None] = None
    parts: _Local[dict[str, str]] = Field(default_factory=dict)
    processor_args: _Local[_Arguments] = Field(default_factory=dict)
    tensor_parallel: _Local[int | None] = Field(None, ge=1, strict=True)
    reasoning: _Remote[bool] = False

    @field_validator("stop", mode="before")
    @classmethod
    def _list_of_stops(cls, value: Any) -> Any:
        stops = [value] if isinstance(value, str) else value
        if isinstance(stops, list) and "" in stops:
            raise ValueError("a stop string cannot be empty")
        return stops

    @field_validator("reasoning_tags", mode="before")
    @classmethod
    def _two_tags(cls, value: Any) -> Any:
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        if value is not None and not (is_pair and all(isinstance(tag, str) and tag.strip() for tag in value)):
            raise ValueError('give the opening and the closing tag, such as ["<reasoning>", "</reasoning>"]')
        return value and [tag.strip() for tag in value]

    @field_validator("chat_template")
    @classmethod
    def _shows_the_messages(cls, value: str | None) -> str | None:
        if value is not None and "messages" not in value:
            raise ValueError("the template never uses `messages`, so the model would not see the prompt")
        return value


class TargetSettings(ChatSettings):
    """Only a target is given a system prompt and media."""

    noun = "a target"

    system: str | None = None
    transcriber: "ModelSpec | None" = None
    audio_prompt: str | None = None
    longest_audio: float | None = Field(None, gt=0)
    long_audio: Literal["error", "truncate", "shorten"] = "error"
    text_turns: Literal["text", "with-silence"] = "text"
    earlier_turns: Literal["audio", "text"] = "audio"
    video_fps: float = Field(2.0, gt=0)
    video_frames: int = Field(32, ge=2, le=768, strict=True)
    video_sound: bool = Field(False, strict=True)
    max_pixels: int | None = Field(None, ge=1024, strict=True)


DELIVERY = TargetSettings.model_fields.keys() - ChatSettings.model_fields.keys() - {"system"}
"""The settings that decide how media reach a target."""


class EmbedderSettings(ModelSettings):
    noun = "an embedder"

    pooling: _Local[Literal["mean", "cls", "pooler", "last"] | None] = None


class TranscriberSettings(ModelSettings):
    noun = "a transcriber"

    language: _Local[str] = "en"


class PerturberSettings(Settings):
    """The perturber is our own kernels, so it has no model to name."""

    device: str = "cpu"
    triton: bool = Field(False, strict=True)


class ModelSpec(TargetSettings, EmbedderSettings, TranscriberSettings):
    """A model as a user writes it, before its task is known. `resolve` refuses the keys of the other tasks."""

    @model_validator(mode="after")
    def _settings_suit_the_backend(self) -> Self:
        if self.backend == "openai" and self.base_url is None:
            raise ValueError("the openai backend needs a base_url")
        if self.backend == "transformers" and self.engine_args:
            raise ValueError("engine_args has an effect only with backend: vllm")
        other = "backend: openai" if self.is_local else "a local backend"
        if misplaced := [key for key in self.model_fields_set if other in ModelSpec.model_fields[key].metadata]:
            raise ValueError(f"{min(misplaced)} has an effect only with {other}")
        return self

    @model_serializer(mode="wrap")
    def _in_label_order(self, dump: Any) -> dict[str, Any]:
        settings: dict[str, Any] = dump(self)
        return {key: settings[key] for key in _LABEL_ORDER.split() if key in settings} | settings

    @property
    def is_local(self) -> bool:
        return self.backend != "openai"

    @property
    def label(self) -> str:
        is_folder = self.is_local and self.model.startswith("/")
        return self.name or self.id or (self.model.rpartition("/")[2] if is_folder else self.model)

    @property
    def gpu_index(self) -> int | None:
        return int(self.device.partition(":")[2]) if ":" in self.device else None

    def decoding(self, temperature: float = 0.0, top_p: float = 1.0) -> Decoding:
        """The arguments apply where the user set nothing. Settings that greedy decoding ignores are dropped."""
        temperature = temperature if self.temperature is None else self.temperature
        if temperature == 0:
            return Decoding(self.max_new_tokens, stop=self.stop)
        return Decoding(self.max_new_tokens, temperature, self.top_p or top_p, self.top_k, self.stop)
