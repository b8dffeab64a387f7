"""One route of an OpenAI-compatible server: its key, and when to try again, slow down or wait."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import aiohttp
import orjson

from harness.common.memo import Memo
from harness.models.backends.complaints import Transient, Unreachable, meaning_of
from harness.models.backends.outage import Outage
from harness.models.backends.pace import Pace
from harness.models.calls import CallFailed, ContextOverflow, ModelUnavailable
from harness.models.deployment import Deployment
from harness.models.spec import ModelSpec

log = logging.getLogger(__name__)

T = TypeVar("T")
Fields = Mapping[str, Any]

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 600.0
_CONNECT_SECONDS = 30.0
_FIRST_CONTACT_SECONDS = 30.0
_FAILURES_THAT_MEAN_DOWN = 64
_SHORTEST_REAL_KEY = 20
_HOSTS_FOR_DEFAULT_KEY = {"api.openai.com", "localhost", "127.0.0.1", "::1"}
_STATUSES_OF_AN_OUTAGE = (None, 502, 503, 504)
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)


@dataclass
class _Server:
    """What the models at one address share."""

    pace: Pace = field(default_factory=Pace)
    has_answered: bool = False
    has_limited: bool = False


_SERVERS: WeakValueDictionary[tuple[object, ...], _Server] = WeakValueDictionary()


class Endpoint:
    def __init__(
        self, deployment: Deployment, route: str, expected: str, fields_by_engine: Mapping[str, Fields] | None = None
    ) -> None:
        """`fields_by_engine` has fields that only some servers take, by the `owned_by` in their list of models."""
        spec = self._spec = deployment.spec
        self._timeout = deployment.timeout
        self._url = f"{spec.base_url}/{route}"
        self._expected = expected
        self._key = _api_key(spec)
        self._server = _SERVERS.setdefault((asyncio.get_running_loop(), spec.base_url, self._key), _Server())
        self._patience = deployment.outage_timeout
        self._outage = Outage(f"{spec.label} at {spec.base_url}", self._patience)
        self._left_out = [name for name, value in spec.extra_body.items() if value is None]
        self._fields_by_engine = fields_by_engine or {}
        self._engine_fields: Fields | None = None if fields_by_engine else {}
        self._engine_at = Memo(self._ask_for_engine, 1, lambda engine: 1)
        self._last_answered: tuple[bytes, Callable[[bytes], object]] | None = None
        self._last_contact = 0.0
        self._failed_in_a_row = 0
        self._session = aiohttp.ClientSession(
            # The model pool bounds concurrency. A second bound here would spend the time-out on queueing.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=_CONNECT_SECONDS),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
        )

    async def ask(self, fields: Fields, read: Callable[[bytes], T]) -> T:
        """Sends `fields` with the model's `extra_body`. `read` raises if the answer is not of the expected form."""
        started, failures = time.monotonic(), 0
        while True:
            if self._server.pace.gap:
                await self._server.pace.take_turn(self._outage.check)
            sent = time.monotonic()
            try:
                if self._engine_fields is None:
                    return await self._try_on_unknown_engine(fields, read)
                return await self._try(self._body(fields), read)
            except Transient as fault:
                if self._patience and await self._waited_out(fault, sent, is_last=self._is_last(fault, failures)):
                    continue
                await self._pause_or_fail(fault, failures, started)
                failures += 1

    async def close(self) -> None:
        await self._session.close()

    def _body(self, fields: Fields) -> bytes:
        body = {**(self._engine_fields or {}), **self._spec.extra_body, **fields}
        for name in self._left_out:
            del body[name]
        return orjson.dumps(body)

    def _is_last(self, fault: Transient, failures: int) -> bool:
        return failures >= self._spec.retries or fault.wait > _LONGEST_RETRY_AFTER_SECONDS

    async def _waited_out(self, fault: Transient, sent: float, *, is_last: bool) -> bool:
        """Waits if the fault is the whole server's and not this request's. Such a fault spends none of `retries`."""
        # Nothing may ever answer at a mistyped address. HTTP 503 is how a server says that its model is loading.
        is_in_doubt = not (self._server.has_answered or self._spec.outage_timeout or fault.status in (429, 503))
        self._outage.limit = min(self._patience, _FIRST_CONTACT_SECONDS) if is_in_doubt else self._patience
        if fault.status == 429:
            self._outage.count(fault)
            self._server.pace.rejected(sent, fault.wait)
            if not self._server.has_limited:
                self._server.has_limited = self._server.has_answered = True
                log.warning("%s limits the rate of requests (%s); slowing down", self._spec.base_url, fault)
            return True
        is_away = self._outage.is_on or isinstance(fault, Unreachable)
        is_away = is_away or (is_last and await self._fails_any_request(fault))
        if sent < self._outage.last_ended:
            return True
        if is_away:
            await self._outage.pause(fault)
        return is_away

    async def _fails_any_request(self, fault: Transient) -> bool:
        """Repeats a request that has worked, to tell a server that is away from a request that always fails."""
        if self._last_answered is None:
            return fault.status in _STATUSES_OF_AN_OUTAGE
        try:
            await self._try(*self._last_answered)
        except Transient as other:
            return other.status != 429
        except (CallFailed, ContextOverflow):
            pass
        return False

    async def _pause_or_fail(self, fault: Transient, failures: int, started: float) -> None:
        # A server that passed the check may have come back only after the last try, so the request gets another.
        was_checked = bool(self._patience and self._last_answered)
        if self._is_last(fault, failures - was_checked):
            self._failed_in_a_row += 1
            is_down = isinstance(fault, Unreachable) and self._last_contact < started
            # A proxy in front of a dead server still answers, but only with errors.
            is_down |= self._failed_in_a_row >= _FAILURES_THAT_MEAN_DOWN
            raise (ModelUnavailable if is_down else CallFailed)(f"{self._url}: {fault}") from None
        backoff = min(_FIRST_BACKOFF_SECONDS * 2**failures, _LONGEST_BACKOFF_SECONDS)
        await asyncio.sleep(max(fault.wait, backoff * random.uniform(0.5, 1)))

    async def _try(self, body: bytes, read: Callable[[bytes], T]) -> T:
        sent = time.monotonic()
        response, content = await self._exchange("POST", self._url, body, self._session.timeout)
        if response.status == 200:
            with suppress(*_UNREADABLE):
                answer = read(content)
                self._last_answered, self._failed_in_a_row = (body, read), 0
                self._note_answer(sent)
                return answer
        excerpt = f"the answer is not {self._expected}: " * (response.status == 200) + self._excerpt(content)
        if response.status == 404 and self._last_answered and self._patience:
            # This address and model have worked. A tunnel or an ingress answers 404 while its server restarts.
            raise Transient(f"HTTP 404: {excerpt}", 404)
        fault = meaning_of(self._url, response.status, response.headers, content, excerpt)
        if not isinstance(fault, Transient):
            self._note_answer(sent)
        raise fault

    def _note_answer(self, sent: float) -> None:
        self._server.has_answered = True
        self._server.pace.answered()
        self._outage.answered(sent)

    async def _try_on_unknown_engine(self, fields: Fields, read: Callable[[bytes], T]) -> T:
        """Send a request before the server has named its engine, which it does in its list of models.

        A failure to get that list must not hold up the call. So the list is asked for again after the answer, and the
        request is repeated if the engine turns out to need more fields.
        """
        if await self._learn_engine():
            return await self._try(self._body(fields), read)
        answer = await self._try(self._body(fields), read)
        if not await self._learn_engine() and self._engine_fields is None:
            self._engine_fields = {}
            log.warning("%s does not list its models, so its own sampling defaults apply", self._spec.base_url)
        return await self._try(self._body(fields), read) if self._engine_fields else answer

    async def _learn_engine(self) -> bool:
        try:
            self._engine_fields = self._fields_by_engine.get(await self._engine_at(f"{self._spec.base_url}/models"), {})
        except Transient as fault:
            if isinstance(fault, Unreachable) or fault.status == 429:
                raise
            return False
        return True

    async def _ask_for_engine(self, url: str) -> str:
        timeout = aiohttp.ClientTimeout(total=min(self._timeout, 2 * _CONNECT_SECONDS), sock_connect=_CONNECT_SECONDS)
        response, content = await self._exchange("GET", url, None, timeout)
        if response.status in (429, 500, *_STATUSES_OF_AN_OUTAGE):
            raise Transient(f"HTTP {response.status}", response.status)
        with suppress(*_UNREADABLE):
            owners = {model["id"]: model["owned_by"] for model in orjson.loads(content)["data"]}
            self._server.has_answered = True
            # llama.cpp serves its one model under any name.
            return str(next(iter(owners.values())) if len(owners) == 1 else owners[self._spec.model])
        return ""

    async def _exchange(
        self, method: str, url: str, body: bytes | None, timeout: aiohttp.ClientTimeout
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        try:
            # A redirect would carry the conversation to an address that the user did not configure.
            async with self._session.request(
                method, url, data=body, allow_redirects=False, timeout=timeout
            ) as response:
                self._last_contact = time.monotonic()
                content = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(f"cannot connect ({error})") from None
        except TimeoutError:
            raise Transient(f"no answer within {timeout.total:g} s") from None
        except aiohttp.ClientError as error:
            raise Transient(f"the connection broke ({type(error).__name__})") from None
        # A short key is a placeholder, such as "none", which a reply may hold by chance.
        is_real_key = len(self._key) >= _SHORTEST_REAL_KEY
        return response, content.replace(self._key.encode(), b"[key]") if is_real_key else content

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
