"""The time in which an endpoint answers no call: it is announced, waited out, and at last given up on."""

import asyncio
import logging
import random
import time
from contextlib import suppress

from harness.models.backends.complaints import Transient
from harness.models.calls import ModelUnavailable

log = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0


class Outage:
    """`is_on` while the server is away. A rate limit that lets no call through runs down the same `limit`."""

    def __init__(self, name: str, limit: float) -> None:
        self.limit = limit
        self.is_on = False
        self.last_ended = 0.0
        self._name = name
        self._since: float | None = None
        self._over = asyncio.Event()
        self._given_up: str | None = None

    def check(self) -> None:
        if self._given_up:
            raise ModelUnavailable(self._given_up)

    def count(self, fault: Transient) -> float:
        """The seconds that have passed with no answer. Raises if the next try would come after the `limit`."""
        now = time.monotonic()
        self._since = self._since or now
        passed = now - self._since
        if passed + fault.wait >= self.limit and not self._given_up:
            cause = "answered no call within" if passed >= self.limit else f"asks to wait {fault.wait:g} s, beyond"
            self._given_up = f"{self._name} {cause} its outage_timeout of {self.limit:g} s: {fault}"
            self._over.set()
        self.check()
        return passed

    async def pause(self, fault: Transient) -> None:
        """Returns when it is time for another try, or as soon as another call has been answered."""
        passed = self.count(fault)
        if not self.is_on:
            self.is_on = True
            self._over.clear()
            left = self.limit - passed
            until = time.strftime("%H:%M:%S", time.localtime(time.time() + left))
            log.warning(
                "%s is not answering: %s; waiting up to %.0f s, until %s (outage_timeout)",
                self._name,
                fault,
                left,
                until,
            )
        backoff = min(max(passed / 4, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._over.wait(), min(max(backoff, fault.wait), self.limit - passed))
        self.check()

    def answered(self, sent: float) -> None:
        # A server that shuts down may still finish the calls that it had taken.
        if self._since is None or (self.is_on and sent < self._since):
            return
        if self.is_on:
            self.is_on, self.last_ended = False, time.monotonic()
            self._over.set()
            log.info("%s is back after %.0f s", self._name, self.last_ended - self._since)
        self._since = None
