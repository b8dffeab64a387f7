"""What a server's error means. The protocol fixes neither the shape of an error nor its codes."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from harness.models.calls import CallFailed, ContextOverflow, ModelMisconfigured, ModelUnavailable, RequestRejected

# OpenAI's and Azure's.
_POLICY_CODE = re.compile(
    r"content_?filter(ed)?|invalid_prompt|moderation_blocked|\w+_policy|\w*policy_?violation", re.IGNORECASE
)
# A gateway may replace the code, and keep the message.
_POLICY_WORDS = re.compile(
    r"flagged as potentially violating our usage policy|rejected as a result of our safety system"  # OpenAI
    r"|limited access to this content for safety reasons|flagged for possible (biological|cybersecurity) risk"  # OpenAI
    r"|requires moderation.*input was flagged"  # OpenRouter, with HTTP 403
    r"|triggering Azure OpenAI's content management policy"
    r"|Output blocked by content filtering policy"  # Anthropic
)
# OpenAI's codes for an empty account, and Gemini's for a quota that lasts until tomorrow.
_QUOTA_CODE = re.compile(
    r"insufficient_quota|billing_\w+|credit_balance_exhausted|\w+_(spend|usage)_limit_exceeded|\w+PerDay[\w-]*"
)
_FIELD_CODES = {"unsupported_parameter", "unsupported_value", "unknown_parameter"}
_FIELD_WORDS = re.compile(r"Unrecognized request argument|Unknown name \S+ Cannot find field")  # OpenAI; Gemini
_WRONG_KEY_WORDS = re.compile(r"API key not valid|pass a valid API key")  # Gemini answers these with HTTP 400
_PLAIN_OVERFLOW = re.compile(
    r"maximum (context|model) length|context_length_exceeded|string_above_max_length"  # OpenAI, Azure and vLLM
    r"|Input tokens exceed the configured limit"  # OpenAI
    r"|exceeds the maximum number of tokens"  # Gemini
    r"|exceeds the maximum allowed length|prompt is too long"  # SGLang
    r"|exceeds the available context|is too large to process|larger than the max context"  # llama.cpp
    r"|exceed_context_size_error"  # llama.cpp
    r"|(exceeds|longer than) the (model's )?context length"  # Ollama and SGLang
    r"|`inputs` tokens \+",  # TGI
    re.IGNORECASE,
)
# Not enough with HTTP 500: llama.cpp says "Context size has been exceeded" when its calls together fill the cache.
_MENTION_OF_CONTEXT = re.compile(r"context[ _](length|size|window)", re.IGNORECASE)
# Ollama and SGLang say this with HTTP 503. As with a rate limit, sending more slowly mends it.
_FULL_QUEUE = re.compile(r"maximum pending requests exceeded|The request queue is full")
_CHARACTERS_READ = 400  # a longer message may go on to quote the prompt


class Transient(Exception):
    """Another try may work, after `wait` seconds if the server named a time. `status` is None if it sent nothing."""

    def __init__(self, message: str, status: int | None = None, wait: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait


class Unreachable(Transient):
    """Nothing took the connection."""


class AgainstPolicy(RequestRejected):
    """The provider's filter rejected the prompt."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class CapSpent(RequestRejected):
    """The model reached the reply cap before it wrote any text. OpenAI's reasoning models report that as an error."""


class FieldRejected(ModelMisconfigured):
    """The server does not take one of the request's fields, or its value."""


def error_in(content: bytes) -> dict[str, Any]:
    """The body's error as an object. Gemini wraps it in a list, vLLM once had no wrapper, and Ollama gives a string."""
    try:
        error = json.loads(content)
    except (ValueError, RecursionError):
        return {"message": content.decode(errors="replace")}
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error.get("detail") or error
    return error if isinstance(error, dict) else {"message": error}


def meaning_of(url: str, status: int, headers: Mapping[str, str], content: bytes, excerpt: str) -> Exception:
    """The exception for an answer that is not the result. `excerpt` is the part of `content` that may be stored."""
    error, problem = error_in(content), f"HTTP {status}: {excerpt}"
    located, codes = f"{url}: {problem}", _codes_of(error)
    words = " ".join([*codes, str(error.get("message"))[:_CHARACTERS_READ]])
    if status == 200 and re.fullmatch(r"[45]\d\d", str(error.get("code"))):
        status = int(error["code"])  # a gateway sends its headers before it knows the result
    if code := next(filter(_POLICY_CODE.fullmatch, codes), None):
        return AgainstPolicy(located, code)
    if status in (200, 400, 403) and (phrase := _POLICY_WORDS.search(words)):
        return AgainstPolicy(located, phrase[0])
    if status == 402 or any(map(_QUOTA_CODE.fullmatch, codes)):
        return ModelUnavailable(f"{url}: the quota is used up: {problem}")
    if status in (200, 400, 413, 422, 500) and _PLAIN_OVERFLOW.search(words):
        return ContextOverflow(problem)
    if status in (400, 413, 422) and _MENTION_OF_CONTEXT.search(words):
        return ContextOverflow(problem)
    if "max_tokens or model output limit was reached" in words:
        return CapSpent(located)
    if status == 401 or _WRONG_KEY_WORDS.search(words):
        return ModelMisconfigured(f"{located}; name the variable that holds the key in api_key_env")
    if status == 404:
        return ModelMisconfigured(f"{located}; check base_url and model")
    if _FIELD_CODES.intersection(codes) or _FIELD_WORDS.search(words):
        return FieldRejected(f"{located}; a null leaves a field out, as in extra_body: {{seed: null}}")
    if status == 429 and "Request too large" in words:  # one request exceeds OpenAI's limit per minute
        return RequestRejected(located)
    if (status == 200 and "rate_limit_exceeded" in codes) or (status == 503 and _FULL_QUEUE.search(words)):
        status = 429
    if status in (200, 408, 409, 429) or status >= 500:
        return Transient(problem, status, _seconds_to_wait(headers, error))
    return (RequestRejected if status >= 400 else CallFailed)(located)


def _codes_of(error: dict[str, Any]) -> list[str]:
    """The error's codes. They are never read from its message, since that may quote the prompt."""
    parts = [error, *_objects(error.get("innererror")), *_objects(error.get("inner_error"))]
    parts += [each for detail in _objects(error.get("details")) for each in _objects(detail.get("violations"))]
    return [code for part in parts for key in ("code", "type", "quotaId") if isinstance(code := part.get(key), str)]


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _seconds_to_wait(headers: Mapping[str, str], error: dict[str, Any]) -> float:
    """`Retry-After` gives seconds or a date. OpenAI and Azure may give milliseconds, and Gemini uses the body."""
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    delays = (str(each["retryDelay"]) for each in _objects(error.get("details")) if "retryDelay" in each)
    stated = headers.get("Retry-After") or next(delays, "").removesuffix("s")
    with suppress(ValueError):
        return max(0.0, float(stated))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(stated).timestamp() - time.time())
    return 0.0
