"""One replica: started under a deadline, watched while it works, and started again when it dies."""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from harness.common.errors import InputError
from harness.models import Backend, Decoding, Message, ModelUnavailable, Reply, Request
from harness.models.calls import EngineDied, ModelMisconfigured
from harness.models.deployment import Deployment

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 30.0
_DEATHS_BEFORE_PROBING = 3
_MOST_DEATHS_IN_A_ROW = 6
_MOST_FAILED_STARTS = 3
_PAUSE_SECONDS = 2.0
# What a wrong setting, a wrong file or a missing library raises. A lack of memory is a RuntimeError.
_DUE_TO_INPUT = (InputError, ValueError, TypeError, LookupError, ImportError, FileNotFoundError, NotImplementedError)


def is_due_to_input(error: Exception) -> bool:
    """Whether a start that failed in this way would plainly fail again."""
    return isinstance(error, _DUE_TO_INPUT)


def cannot_load(deployment: Deployment, error: Exception) -> str:
    folders = (folder for each in (deployment, *deployment.sharers) for folder in (each.folder, each.adapter) if folder)
    if gone := next((folder for folder in folders if not folder.exists()), None):
        return f"cannot load {gone}: the folder is gone; if a trainer deleted it from a sweep, run again for the others"
    return f"cannot load {deployment.spec.model}: {type(error).__name__}: {error}"


class Supervisor:
    """`start` has the start-up deadline in it. `changed` is called whenever `is_ready` or `fault` changes."""

    def __init__(self, deployment: Deployment, start: Callable[[], Awaitable[Backend]], name: str) -> None:
        self._name = name
        self._replica = (secrets.token_hex(3), len(deployment.gpus) * deployment.on_gpu, deployment.concurrency)
        self.deployment = deployment
        self.fault: ModelUnavailable | None = None
        self.changed: Callable[[], None] = lambda: None
        self._start = start
        self._backend: Backend | None = None
        self._life: asyncio.Task[None] | None = None
        self._calls: set[asyncio.Task[Reply]] = set()
        self._death: asyncio.Future[str] | None = None
        self._last_progress = 0.0
        self._deaths_in_a_row = 0
        self._pauses = 0

    @property
    def is_ready(self) -> bool:
        return self.fault is None and not self._pauses and self._death is not None and not self._death.done()

    def start(self) -> None:
        self._life = self._life or asyncio.create_task(self._live())

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Within the block, the replica takes no new call."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self.changed()

    async def finish_calls(self) -> None:
        if self._calls:
            await asyncio.wait(self._calls)

    async def generate(self, request: Request) -> Reply:
        backend, death = self._backend, self._death
        assert backend is not None and death is not None
        if not self._calls:
            self._last_progress = time.monotonic()
        began, call = time.time(), asyncio.create_task(backend.generate(request))
        self._calls.add(call)
        try:
            reply = await call
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller and caller.cancelling():
                raise
            raise EngineDied(death.result() if death.done() else "the replica was stopped") from None
        except EngineDied as error:
            if not death.done():
                death.set_result(str(error))
            raise
        except ModelUnavailable as fault:
            self._retire(fault)
            raise
        finally:
            self._calls.discard(call)
            self._last_progress = time.monotonic()
        self._deaths_in_a_row = 0
        return replace(reply, served=(*self._replica, round(began, 3), round(max(0.0, time.time() - began), 4)))

    async def close(self) -> None:
        if self._life:
            self._life.cancel()
            await asyncio.wait([self._life])

    async def _live(self) -> None:
        while backend := await self._started():
            self._backend, death = backend, asyncio.get_running_loop().create_future()
            try:
                if self._deaths_in_a_row < _DEATHS_BEFORE_PROBING or await self._answers(backend):
                    self._death = death
                    self.changed()
                    cause = await self._watch(death)
                else:
                    cause = "it cannot answer the simplest request"
                log.warning("%s died (%s); its calls will be made again", self._name, cause)
                self.changed()
            finally:
                for call in self._calls:
                    call.cancel()
                await _shut_down(backend)
            self._deaths_in_a_row += 1
            if self._deaths_in_a_row == _MOST_DEATHS_IN_A_ROW:
                self._retire(ModelUnavailable(f"{self._name} died {_MOST_DEATHS_IN_A_ROW} times in a row: {cause}"))
                return

    async def _answers(self, backend: Backend) -> bool:
        """Whether the engine answers a trivial request.

        This tells a broken engine from a series of requests that kill it, such as one goal makes across its cells.
        """
        if self.deployment.task != "chat":
            return True
        formatting, adapter = self.deployment.formatting, self.deployment.spec.adapter
        probe = Request((Message("user", "Hello"),), Decoding(1), formatting=formatting, adapter=adapter)
        try:
            await asyncio.wait_for(backend.generate(probe), self.deployment.timeout)
        except Exception:
            return False
        self._deaths_in_a_row = 0
        return True

    async def _started(self) -> Backend | None:
        for tries in itertools.count(1):
            try:
                return await self._start()
            except ModelUnavailable as fault:
                self._retire(fault)
                break
            except Exception as error:
                message = cannot_load(self.deployment, error)
                # A model that has loaded before may only be waiting for memory. One that never has is the user's to
                # mend, after a second try in case the GPU or the file system was busy.
                passing = isinstance(error, EngineDied) or self._death is not None
                if tries >= (_MOST_FAILED_STARTS if passing else 1 if is_due_to_input(error) else 2):
                    self._retire((ModelUnavailable if passing else ModelMisconfigured)(message))
                    break
                log.warning("%s; trying again", message)
            await asyncio.sleep(_PAUSE_SECONDS)
        return None

    async def _watch(self, death: asyncio.Future[str]) -> str:
        """Wait until the replica dies or stalls, and return the cause.

        An endpoint never counts as stalled: each of its requests has its own time-out, and we cannot restart it.
        """
        limit = self.deployment.timeout
        while not (await asyncio.wait([death], timeout=limit / 4))[0]:
            if self.deployment.spec.is_local and self._calls and time.monotonic() - self._last_progress > limit:
                death.set_result(f"it finished no call in {limit:g} s")
        return death.result()

    def _retire(self, fault: ModelUnavailable) -> None:
        if self.fault is None and self.deployment.spec.is_local:
            log.warning("giving up %s: %s", self._name, fault)
        self.fault = self.fault or fault
        self.changed()


async def _shut_down(backend: Backend) -> None:
    """Shut a backend down. This runs to its end or its deadline, even if the run is cancelled meanwhile."""
    closing = asyncio.create_task(asyncio.wait_for(backend.close(), SHUTDOWN_SECONDS))
    try:
        await asyncio.wait([closing])
    finally:
        with suppress(Exception):
            await closing
