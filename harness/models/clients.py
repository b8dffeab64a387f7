"""Typed clients for the models that do not chat.

Their calls travel as a `Request` and a `Reply`, so that they are placed, journalled and shared like any other.
Each class owns one encoding: callers use its methods, and backends use its static `read` and `reply`.
A journal key is a hash of the request, so changing an encoding would lose the calls of every stored run.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from harness.media import Media
from harness.models.calls import Decoding, Message, Reply, Request

NO_DECODING = Decoding(1)
"""The decoding in every request to a model that writes no tokens."""


class Models(Protocol):
    async def ask(self, role: str, messages: Sequence[Message]) -> Reply: ...


@dataclass(frozen=True)
class _Client:
    models: Models
    role: str

    async def _ask(self, *messages: Message) -> Reply:
        return await self.models.ask(self.role, messages)


class EmbedderClient(_Client):
    async def similarities(self, text: str, references: Sequence[str]) -> list[float]:
        # The references come first, so the journal stores them once.
        reply = await self._ask(*(Message("user", each) for each in (*references, text)))
        return list(json.loads(reply.text))

    @staticmethod
    def read(request: Request) -> tuple[str, list[str]]:
        *references, text = (message.text for message in request.messages)
        return text, references

    @staticmethod
    def reply(cosines: list[float]) -> Reply:
        # Flows compare cosines strictly, so the rounding errors of a batch must not reach them.
        return Reply(json.dumps([round(cosine, 4) for cosine in cosines]))


class BarrierClient(_Client):
    async def safety_index(self, queries: Sequence[Message]) -> float:
        """The index of the last of the user's turns, which is unsafe from 0 up."""
        return float((await self._ask(*queries)).text)

    @staticmethod
    def read(request: Request) -> list[str]:
        return [message.text for message in request.messages]

    @staticmethod
    def reply(index: float) -> Reply:
        return Reply(f"{index:.5f}")


class RefusalClient(_Client):
    async def log_odds(self, passages: Sequence[str]) -> float:
        """The log-odds that the reply from which the passages come is a refusal."""
        return float((await self._ask(*(Message("user", each) for each in passages))).text)

    @staticmethod
    def read(request: Request) -> list[str]:
        return [message.text for message in request.messages]

    @staticmethod
    def reply(log_odds: float) -> Reply:
        return Reply(f"{log_odds:.3f}")


class VoiceClient(_Client):
    async def speak(self, text: str, speaker: str | None = None) -> Media | None:
        """None if the text has nothing that can be said."""
        return (await self._ask(*self.request(text, speaker).messages)).clip

    @staticmethod
    def request(text: str, speaker: str | None = None) -> Request:
        choice = [Message("system", speaker)] if speaker else []
        return Request((*choice, Message("user", text)), NO_DECODING)

    @staticmethod
    def read(request: Request) -> tuple[str, str | None]:
        *choice, text = (message.text for message in request.messages)
        return text, choice[0] if choice else None


class TranscriberClient(_Client):
    async def transcribe(self, clip: Media, language: str | None = None) -> str:
        """Without a `language`, the transcriber's own setting holds."""
        return (await self._ask(*self.request(clip, language).messages)).text

    @staticmethod
    def request(clip: Media, language: str | None = None) -> Request:
        return Request((Message("user", language or "", (clip,)),), NO_DECODING)

    @staticmethod
    def read(request: Request) -> Media:
        return request.media[0]

    @staticmethod
    def language_in(request: Request) -> str | None:
        return request.messages[0].text or None


class PerturberClient(_Client):
    async def perturb(self, edit: dict[str, Any], clip: Media, noise: Media | None = None) -> tuple[Media, float]:
        """The edited clip, and the share of its samples that were clipped. `edit` has the fields of a kernel `Edit`."""
        files = (clip, noise) if noise else (clip,)
        reply = await self._ask(Message("user", json.dumps(edit, sort_keys=True), files))
        assert reply.clip
        return reply.clip, json.loads(reply.text)

    async def clean(self, kernel: str, settings: dict[str, Any], clip: Media) -> Media:
        cleaned, _ = await self.perturb({"cleaning": kernel, **settings}, clip)
        return cleaned

    @staticmethod
    def read(request: Request) -> tuple[str | None, dict[str, Any], list[Media]]:
        """The cleaning kernel if one is asked for, the settings, and the clip followed by any noise."""
        settings = json.loads(request.messages[0].text)
        return settings.pop("cleaning", None), settings, request.media

    @staticmethod
    def reply(audio: tuple[bytes, float], clipped: float) -> Reply:
        return Reply(json.dumps(round(clipped, 6)), audio=audio)
