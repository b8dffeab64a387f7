"""Chooses a replica of one model for each call, and repeats the calls that a dying replica drops."""

import asyncio
import heapq
import itertools
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.models import CallFailed, Reply, Request
from harness.models.calls import EngineDied, ModelUnavailable, NotLoaded
from harness.serving.supervisor import Supervisor

_DEATHS_BEFORE_ISOLATION = 2
_CONVERSATIONS_REMEMBERED = 65_536

_Queue = list[tuple[int, int, "asyncio.Future[_Seat]"]]


@dataclass(eq=False)
class _Seat:
    supervisor: Supervisor
    load: int = 0
    isolating: bool = False
    returning: _Queue = field(default_factory=list)

    @property
    def limit(self) -> int:
        return self.supervisor.deployment.concurrency


class Router:
    """Waiting calls are served by rank, oldest episode first, so conversations go on while their cache is warm."""

    def __init__(self, supervisors: Sequence[Supervisor]) -> None:
        self._seats = [_Seat(supervisor) for supervisor in supervisors]
        self._limit = sum(seat.limit for seat in self._seats)
        self._new: _Queue = []
        self._suspects: _Queue = []
        self._homes: OrderedDict[int, _Seat] = OrderedDict()
        self._arrivals = itertools.count()
        self._last_rank = 0
        self._is_closed = False
        for supervisor in supervisors:
            supervisor.changed = self._dispatch

    @property
    def fault(self) -> ModelUnavailable | None:
        """Why the model is out of service, once all its replicas are."""
        faults = [seat.supervisor.fault for seat in self._seats]
        return faults[0] if all(faults) else None

    def start(self) -> None:
        for seat in () if self._is_closed else self._seats:
            seat.supervisor.start()

    def close(self) -> None:
        """Stop serving. This model's calls, including those that are waiting, are left for a later phase."""
        self._is_closed = True
        self._dispatch()

    async def generate(self, request: Request, rank: int) -> Reply:
        deaths, rank = 0, self._place_in_line(request, rank)
        while True:
            # Any call in a batch may be what kills the engine. Only running alone can show which.
            alone = deaths >= _DEATHS_BEFORE_ISOLATION
            seat = await self._wait_for_seat(self._suspects if alone else self._queue_for(request), rank)
            try:
                if seat.supervisor.is_ready:
                    reply = await seat.supervisor.generate(request)
                    self._remember(request, seat)
                    return reply
            except EngineDied as death:
                if alone:
                    raise CallFailed(f"this request kills its engine, even when it runs alone: {death}") from None
                deaths += 1
            except ModelUnavailable:
                if self.fault:
                    raise
            finally:
                self._leave(seat)

    def _place_in_line(self, request: Request, rank: int) -> int:
        """A call's priority. When few wait, conversations take turns, or the newest would end in empty batches."""
        self._last_rank = max(self._last_rank, rank)
        waiting = len(self._new) + sum(len(seat.returning) for seat in self._seats)
        is_later_turn = any(message.role == "assistant" for message in request.messages)
        return self._last_rank if is_later_turn and waiting <= self._limit else rank

    def _queue_for(self, request: Request) -> _Queue:
        # A later turn is an earlier request with a reply and a prompt added.
        home = self._homes.get(hash((request.adapter, request.messages[:-2]))) if len(self._seats) > 1 else None
        return home.returning if home else self._new

    def _remember(self, request: Request, seat: _Seat) -> None:
        if len(self._seats) > 1:
            self._homes[hash((request.adapter, request.messages))] = seat
            if len(self._homes) > _CONVERSATIONS_REMEMBERED:
                self._homes.popitem(last=False)

    async def _wait_for_seat(self, queue: _Queue, rank: int) -> _Seat:
        granted: asyncio.Future[_Seat] = asyncio.get_running_loop().create_future()
        heapq.heappush(queue, (rank, next(self._arrivals), granted))
        self._dispatch()
        try:
            return await granted
        except asyncio.CancelledError:
            if not granted.cancelled() and not granted.exception():
                self._leave(granted.result())
            raise

    def _leave(self, seat: _Seat) -> None:
        seat.load -= 1
        seat.isolating = False
        self._dispatch()

    def _dispatch(self) -> None:
        if fault := self.fault or (NotLoaded() if self._is_closed else None):
            for queue in (self._new, self._suspects, *(seat.returning for seat in self._seats)):
                while queue:
                    if not (granted := queue.pop()[2]).done():
                        granted.set_exception(type(fault)(str(fault)))
        while match := self._next_match():
            seat, queue = match
            if not (granted := heapq.heappop(queue)[2]).done():
                seat.load += 1
                seat.isolating = queue is self._suspects
                granted.set_result(seat)

    def _next_match(self) -> tuple[_Seat, _Queue] | None:
        ready = [seat for seat in self._seats if seat.supervisor.is_ready and not seat.isolating]
        ready.sort(key=lambda seat: seat.load / seat.limit)  # replicas may differ in size
        if self._suspects and ready:
            emptying = ready.pop(0)
            if emptying.load == 0:
                return emptying, self._suspects
        fill, living = 1.0, [seat for seat in self._seats if not seat.supervisor.fault]
        if len(ready) < len(living):
            # The first replica to load must not take every conversation, since they would stay with it.
            demand = len(self._new) + sum(seat.load + len(seat.returning) for seat in self._seats)
            fill = min(1.0, demand / sum(seat.limit for seat in living))
        roomy = [seat for seat in ready if seat.load < seat.limit * fill]
        for seat in roomy:
            # A conversation leaves its replica only if that is away, or is full while this one is half idle.
            is_half_idle = seat.load < seat.limit * fill / 2
            others = [s for s in self._seats if s not in ready or (s not in roomy and is_half_idle)]
            if queues := [queue for queue in (seat.returning, self._new, *(s.returning for s in others)) if queue]:
                return seat, min(queues, key=lambda queue: queue[0][:2])
        return None
