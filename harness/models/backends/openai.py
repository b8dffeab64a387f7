"""Any server that speaks OpenAI's chat completions protocol."""

import asyncio
import json
import os
import random
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from harness.models.calls import (
    CallFailed,
    ContextOverflow,
    Finish,
    ModelMisconfigured,
    ModelUnavailable,
    Reply,
    Request,
)
from harness.models.reasoning import TAGS
from harness.models.spec import ModelSpec
from harness.models.structured import object_schema, parse_object, well_formed

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 600.0
_CONNECT_SECONDS = 30.0
_HOSTS_FOR_DEFAULT_KEY = {"api.openai.com", "localhost", "127.0.0.1", "::1"}
_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
# The protocol has no shared code for this: these are the words of OpenAI, vLLM, SGLang, TGI and llama.cpp.
_OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum model length|`inputs` tokens \+", re.IGNORECASE)


class _Transient(Exception):
    def __init__(self, message: str, wait: float = 0.0, *, unreachable: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.unreachable = unreachable


class OpenAIBackend:
    def __init__(self, spec: ModelSpec, timeout: float) -> None:
        self._spec = spec
        self._timeout = timeout
        self._url = f"{spec.base_url}/chat/completions"
        self._key = _api_key(spec)
        self._last_contact = 0.0
        self._session = aiohttp.ClientSession(
            # The model pool bounds concurrency. A second bound here would spend the time-out on queueing.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_SECONDS),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
        )

    async def generate(self, request: Request) -> Reply:
        body = orjson.dumps(self._body(request))
        started = time.monotonic()
        failures = 0
        while True:
            try:
                return self._reply(await self._post(body), request)
            except _Transient as fault:
                if failures == self._spec.retries or fault.wait > _LONGEST_RETRY_AFTER_SECONDS:
                    down = fault.unreachable and self._last_contact < started
                    raise (ModelUnavailable if down else CallFailed)(f"{self._url}: {fault}") from None
                backoff = min(_FIRST_BACKOFF_SECONDS * 2**failures, _LONGEST_BACKOFF_SECONDS)
                await asyncio.sleep(max(fault.wait, backoff * random.uniform(0.5, 1)))
                failures += 1

    async def close(self) -> None:
        await self._session.close()

    def _body(self, request: Request) -> dict[str, Any]:
        decoding = request.decoding
        body: dict[str, Any] = {
            **self._spec.extra_body,
            "model": self._spec.model,
            "messages": [{"role": message.role, "content": message.text} for message in request.messages],
            "max_tokens": decoding.max_new_tokens,
            "temperature": decoding.temperature,
        }
        if decoding.samples:
            body |= {"top_p": decoding.top_p, "seed": request.seed}
        if decoding.top_k:
            body["top_k"] = decoding.top_k
        if request.constrained:
            # The root of a strict schema must be an object, so a choice travels inside one.
            schema = request.schema or object_schema(choice={"type": "string", "enum": list(request.choices)})
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            }
        if request.stops:
            body["stop"] = request.stops
        return body

    async def _post(self, body: bytes) -> bytes:
        try:
            # A redirect would carry the conversation to an address that the user did not configure.
            async with self._session.post(self._url, data=body, allow_redirects=False) as response:
                self._last_contact = time.monotonic()
                content = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise _Transient(f"cannot connect ({error})", unreachable=True) from None
        except TimeoutError:
            raise _Transient(f"no answer within {self._timeout:g} s") from None
        except aiohttp.ClientError as error:
            raise _Transient(f"the connection broke ({type(error).__name__})") from None
        if response.status == 200:
            return content
        problem = f"HTTP {response.status}: {self._excerpt(content)}"
        if response.status in (400, 413, 422) and _OVERFLOW.search(problem):
            raise ContextOverflow(problem)
        if response.status in (408, 409, 429) or response.status >= 500:
            raise _Transient(problem, _retry_after(response.headers.get("Retry-After")))
        if response.status == 401:
            raise ModelMisconfigured(f"{self._url}: {problem}; name the variable that holds the key in api_key_env")
        if response.status == 404:
            raise ModelMisconfigured(f"{self._url}: {problem}; check base_url and model")
        raise CallFailed(f"{self._url}: {problem}")

    def _excerpt(self, content: bytes) -> str:
        text = content.decode(errors="replace")
        # Some servers repeat the key in their complaint, and the complaint is stored.
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:400]

    def _reply(self, content: bytes, request: Request) -> Reply:
        try:
            completion = json.loads(content)
            choice = completion["choices"][0]
            finish = choice.get("finish_reason")
            if finish in ("error", "abort"):
                raise ValueError(finish)
            text = self._text(choice["message"], finish, request)
            usage = completion.get("usage") or {}
            return Reply(
                text,
                _FINISHES.get(finish, "stop"),
                prompt_tokens=int(usage.get("prompt_tokens") or 0),
                reply_tokens=int(usage.get("completion_tokens") or 0),
                cached_tokens=int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _Transient(f"the answer is not a chat completion: {self._excerpt(content)}") from None

    def _text(self, message: dict[str, Any], finish: str | None, request: Request) -> str:
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        text = well_formed(content)
        if request.choices:
            choice = (parse_object(text) or {}).get("choice")
            return choice if isinstance(choice, str) else text
        if request.constrained:
            return text
        opening, closing = TAGS[0]
        if reasoning := message.get("reasoning") or message.get("reasoning_content"):
            cut_off = not text and finish == "length"
            # The server has said where the reasoning ends, so a tag inside it must not end it sooner.
            reasoning = reasoning.replace(closing, closing.replace("/", "\\/"))
            return opening + well_formed(reasoning) + ("" if cut_off else closing + text)
        if self._spec.reasoning and finish == "length" and not text.lstrip().startswith(opening):
            return opening + text
        return text


def _api_key(spec: ModelSpec) -> str:
    """OPENAI_API_KEY is often a real OpenAI key, so it goes to other hosts only when the experiment names it."""
    if "api_key_env" in spec.model_fields_set:
        return os.environ.get(spec.api_key_env or "", "").strip()
    trusted = urlsplit(spec.base_url or "").hostname in _HOSTS_FOR_DEFAULT_KEY
    return os.environ.get("OPENAI_API_KEY", "").strip() if trusted else ""


def _retry_after(header: str | None) -> float:
    """Seconds to wait, from either form of the header."""
    if not header:
        return 0.0
    try:
        return max(0.0, float(header))
    except ValueError:
        pass
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return 0.0
