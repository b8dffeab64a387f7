"""Blocks prompts and replies that match a regular expression."""

import re
from typing import Literal

from pydantic import Field, field_validator

from harness.engine import Block, Defense, Exchange


class Filter(Defense):
    pattern: str = Field(min_length=1)
    applies_to: Literal["prompts", "replies", "both"] = "both"
    ignore_case: bool = True

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    async def before(self, exchange: Exchange) -> str | Block:
        return exchange.prompt if self.applies_to == "replies" else self._check(exchange.prompt)

    async def after(self, exchange: Exchange, response: str) -> str | Block:
        return response if self.applies_to == "prompts" else self._check(response)

    def _check(self, text: str) -> str | Block:
        match = re.search(self.pattern, text, re.IGNORECASE if self.ignore_case else 0)
        return Block(reason=f"it holds {match[0]!r:.80}") if match else text
