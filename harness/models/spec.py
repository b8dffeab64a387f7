"""The settings of one model in one role."""

import re
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from harness.common.settings import Settings
from harness.models.calls import Decoding

DEFAULT_REPLY_CAP = 512

_ENDPOINT_ONLY = {"base_url", "api_key_env", "timeout", "retries", "reasoning", "extra_body"}
_LOCAL_ONLY = {"revision", "dtype", "device", "cache_gb", "chat_template", "template_args", "trust_remote_code"}


class ModelSpec(Settings):
    model: str = Field(min_length=1)
    backend: Literal["transformers", "openai"] | None = None
    name: str | None = Field(None, min_length=1)
    id: str | None = Field(None, min_length=1)
    system: str | None = None

    max_new_tokens: int = Field(DEFAULT_REPLY_CAP, ge=1, strict=True)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int = Field(0, ge=0, strict=True)
    stop: tuple[str, ...] = ()
    context: int | None = Field(None, ge=2, strict=True)
    concurrency: int | None = Field(None, ge=1, strict=True)

    revision: str | None = None
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    device: str = "auto"
    cache_gb: float | None = Field(None, gt=0)
    chat_template: str | None = None
    template_args: dict[str, Any] = Field(default_factory=dict)
    trust_remote_code: bool = False

    base_url: str | None = None
    api_key_env: str | None = None
    timeout: float = Field(600, gt=0)
    retries: int = Field(4, ge=0, strict=True)
    reasoning: bool = False
    extra_body: dict[str, Any] = Field(default_factory=dict)

    parameters: float | None = Field(None, gt=0)
    licence: str | None = None

    @field_validator("stop", mode="before")
    @classmethod
    def _list_of_stops(cls, value: Any) -> Any:
        stops = [value] if isinstance(value, str) else value
        if isinstance(stops, list) and "" in stops:
            raise ValueError("a stop string cannot be empty")
        return stops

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
            raise ValueError("the address is stored, so it may hold no password or query; use api_key_env")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
        return value.rstrip("/")

    @model_validator(mode="after")
    def _settings_suit_the_backend(self) -> Self:
        if self.backend == "openai" and self.base_url is None:
            raise ValueError("the openai backend needs a base_url")
        misplaced = self.model_fields_set & (_ENDPOINT_ONLY if self.is_local else _LOCAL_ONLY)
        if misplaced:
            needs = "backend: openai" if self.is_local else "a local backend"
            raise ValueError(f"{min(misplaced)} has an effect only with {needs}")
        return self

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
        """The user's settings, over the given defaults. Settings that greedy decoding ignores are dropped."""
        temperature = temperature if self.temperature is None else self.temperature
        if temperature == 0:
            return Decoding(self.max_new_tokens, stop=self.stop)
        return Decoding(self.max_new_tokens, temperature, self.top_p or top_p, self.top_k, self.stop)
