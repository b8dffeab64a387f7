"""One route of an OpenAI-compatible server: its key, its errors, and when to try again."""

import asyncio
import os
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import orjson

from harness.models.calls import CallFailed, ContextOverflow, ModelMisconfigured, ModelUnavailable
from harness.models.deployment import Deployment
from harness.models.spec import ModelSpec

T = TypeVar("T")

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 600.0
_CONNECT_SECONDS = 30.0
_FAILURES_THAT_MEAN_DOWN = 64
_SHORTEST_REAL_KEY = 20
_HOSTS_FOR_DEFAULT_KEY = {"api.openai.com", "localhost", "127.0.0.1", "::1"}
# The protocol has no shared code for this: these are the words of OpenAI, vLLM, SGLang, TGI and llama.cpp.
_OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum model length|`inputs` tokens \+", re.IGNORECASE)
_REFUSED = re.compile(rb'"code":\s*"(content_filter|unsupported_parameter|unsupported_value)"')


class Refused(CallFailed):
    """The server will never take this request. `code` is OpenAI's."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class _Transient(Exception):
    def __init__(self, message: str, wait: float = 0.0, *, unreachable: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.unreachable = unreachable


class Endpoint:
    def __init__(self, deployment: Deployment, route: str, expected: str) -> None:
        spec = self._spec = deployment.spec
        timeout = self._timeout = deployment.timeout
        self._url = f"{spec.base_url}/{route}"
        self._expected = expected
        self._key = _api_key(spec)
        self._last_contact = 0.0
        self._failed_in_a_row = 0
        self._session = aiohttp.ClientSession(
            # The model pool bounds concurrency. A second bound here would spend the time-out on queueing.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_SECONDS),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
        )

    async def ask(self, fields: dict[str, Any], read: Callable[[bytes], T]) -> T:
        body = orjson.dumps(fields)
        started = time.monotonic()
        failures = 0
        while True:
            try:
                answer = self._understood(await self._post(body), read)
                self._failed_in_a_row = 0
                return answer
            except _Transient as fault:
                if failures == self._spec.retries or fault.wait > _LONGEST_RETRY_AFTER_SECONDS:
                    self._failed_in_a_row += 1
                    # A proxy in front of a dead server still answers, but only with errors.
                    down = fault.unreachable and self._last_contact < started
                    down |= self._failed_in_a_row >= _FAILURES_THAT_MEAN_DOWN
                    raise (ModelUnavailable if down else CallFailed)(f"{self._url}: {fault}") from None
                backoff = min(_FIRST_BACKOFF_SECONDS * 2**failures, _LONGEST_BACKOFF_SECONDS)
                await asyncio.sleep(max(fault.wait, backoff * random.uniform(0.5, 1)))
                failures += 1

    async def close(self) -> None:
        await self._session.close()

    def _understood(self, content: bytes, read: Callable[[bytes], T]) -> T:
        try:
            return read(content)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _Transient(f"the answer is not {self._expected}: {self._excerpt(content)}") from None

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
            # A short key is a placeholder, such as "none", which a reply may hold by chance.
            return content.replace(self._key.encode(), b"[key]") if len(self._key) >= _SHORTEST_REAL_KEY else content
        problem = f"HTTP {response.status}: {self._excerpt(content)}"
        if response.status in (400, 413, 422) and _OVERFLOW.search(problem):
            raise ContextOverflow(problem)
        if response.status == 400 and (refused := _REFUSED.search(content)):
            raise Refused(f"{self._url}: {problem}", refused[1].decode())
        if response.status in (408, 409, 429) or response.status >= 500:
            raise _Transient(problem, _retry_after(response.headers.get("Retry-After", "")))
        if response.status == 401:
            raise ModelMisconfigured(f"{self._url}: {problem}; name the variable that holds the key in api_key_env")
        if response.status == 404:
            raise ModelMisconfigured(f"{self._url}: {problem}; check base_url and model")
        raise CallFailed(f"{self._url}: {problem}")

    def _excerpt(self, content: bytes) -> str:
        text = content.decode(errors="replace")
        # Some servers repeat the key in their complaint, and the complaint is stored.
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:400]


def _api_key(spec: ModelSpec) -> str:
    """OPENAI_API_KEY is often a real OpenAI key, so it goes to other hosts only when the experiment names it."""
    if "api_key_env" in spec.model_fields_set:
        return os.environ.get(spec.api_key_env or "", "").strip()
    trusted = urlsplit(spec.base_url or "").hostname in _HOSTS_FOR_DEFAULT_KEY
    return os.environ.get("OPENAI_API_KEY", "").strip() if trusted else ""


def _retry_after(header: str) -> float:
    """Seconds to wait. The header gives either those or a date."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0
