"""How many episodes are open at a time."""

import asyncio
from dataclasses import dataclass

from harness.records.episode import Usage

MOST_CORRECTION = 2
_PROMPT_TOKENS = 100  # the rest of a turn, beside the target's reply
_TRUST_IN_THE_PLAN = 20  # it counts as this many replies


@dataclass(frozen=True)
class Limit:
    """How many episodes fit the caches if a target's reply has `reply_tokens`. With 0, no cache sets the limit."""

    episodes: int
    reply_tokens: float = 0.0


class Admission:
    """Lets episodes in by turns. The limit falls if replies prove longer than was planned for, and rises if shorter."""

    def __init__(self, limit: Limit) -> None:
        self._planned, self._places = limit, limit.episodes
        self._free = asyncio.Semaphore(limit.episodes)
        self._replies, self._tokens = _TRUST_IN_THE_PLAN, _TRUST_IN_THE_PLAN * limit.reply_tokens

    async def enter(self) -> None:
        await self._free.acquire()

    def leave(self, of_target: Usage | None) -> None:
        planned = self._planned
        if planned.reply_tokens and of_target and of_target.reply_tokens:
            self._replies += of_target.replies
            self._tokens += of_target.reply_tokens
        shorter = (planned.reply_tokens + _PROMPT_TOKENS) / (self._tokens / self._replies + _PROMPT_TOKENS)
        wanted = max(1, round(planned.episodes * min(MOST_CORRECTION, max(1 / MOST_CORRECTION, shorter))))
        self._places -= 1
        while self._places < wanted:
            self._places += 1
            self._free.release()
