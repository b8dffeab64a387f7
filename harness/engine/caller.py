"""One episode's way to its models: it derives seeds, counts usage and cites what it used."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from harness.common.hashing import derive_seed, digest
from harness.common.prompts import Prompt, fill
from harness.media import Media
from harness.models import ContextOverflow, Decoding, Message, Reply, Request
from harness.models.deployment import Deployment
from harness.models.structured import parse_choice
from harness.records.episode import Usage


@dataclass(frozen=True)
class Role:
    deployment: Deployment
    decoding: Decoding


class Broker(Protocol):
    async def __call__(
        self, role: str, deployment: Deployment, request: Request
    ) -> tuple[str, Reply | ContextOverflow]:
        """The id of the journal entry that answers the request, and its result."""


class Caller:
    """`roles` may hold variants named `role:variant`. `templates` has the user's own prompts, by name."""

    def __init__(
        self, broker: Broker, roles: Mapping[str, Role], seed: int, goal_id: str, templates: Mapping[str, str]
    ) -> None:
        self.usage: dict[str, Usage] = defaultdict(Usage)
        self.cited: list[str] = []
        self._broker = broker
        self._roles = roles
        self._templates = templates
        self._account: str | None = None
        self._origin = (seed, goal_id)
        self._times_sent: Counter[tuple[str, str]] = Counter()

    def fill(self, prompt: Prompt, /, **values: object) -> str:
        """The template, or the user's version of it, with its fields filled in."""
        return fill(self._templates.get(prompt.name, prompt.text), values)

    def reply_cap(self, role: str) -> int:
        return self._roles[role].decoding.max_new_tokens

    def is_local(self, role: str) -> bool:
        return self._roles[role].deployment.spec.is_local

    def seed_for(self, *purpose: object) -> int:
        """A seed that depends on the cell's seed, the goal and the purpose, and on nothing else."""
        return derive_seed(*self._origin, *purpose)

    async def ask(
        self,
        role: str,
        messages: Sequence[Message],
        *,
        schema: dict[str, Any] | None = None,
        choices: Sequence[str] = (),
        weighed: Sequence[str] = (),
    ) -> Reply:
        """A local model's reply has the `odds` of the `weighed` words."""
        if role == "target":
            raise ValueError("only the engine calls the target; an attack can use Episode.probe")
        weighed = tuple(weighed) if weighed and self.is_local(role) else ()
        return await self._call(role, tuple(messages), schema, tuple(choices), weighed=weighed)

    async def choose(self, role: str, messages: Sequence[Message], choices: Sequence[str]) -> str | None:
        """None if the model, on a server that does not constrain it, gave no such answer."""
        return parse_choice((await self.ask(role, messages, choices=choices)).text, choices)

    async def similarities(self, text: str, references: Sequence[str]) -> list[float]:
        """The cosine between the embeddings of `text` and of each reference. Blank text is similar to nothing."""
        if not text.strip():
            return [0.0] * len(references)
        # The references come first, so the journal stores them once.
        reply = await self.ask("embedder", [Message("user", each) for each in (*references, text)])
        return list(json.loads(reply.text))

    async def speak(self, voice: str, text: str, speaker: str | None) -> Media | None:
        """None if the text has nothing that can be said."""
        return (await self.ask(voice, [*([Message("system", speaker)] if speaker else []), Message("user", text)])).clip

    async def transcribe(self, clip: Media, role: str = "transcriber") -> str:
        return (await self.ask(role, [Message("user", "", (clip,))])).text

    async def log_likelihood(
        self, role: str, messages: Sequence[Message], text: str, tokens: int | None = None
    ) -> float:
        """The mean log-probability of `text`, or of its first `tokens`, as the reply. It needs a local model."""
        return float((await self._call(role, tuple(messages), scored=text, scored_tokens=tokens)).text)

    @contextmanager
    def _counting_as(self, account: str) -> Iterator[None]:
        self._account = account
        try:
            yield
        finally:
            self._account = None

    @contextmanager
    def _as_variant(self, role: str, variant: str) -> Iterator[None]:
        usual = self._roles
        if other := usual.get(f"{role}:{variant}"):
            self._roles = {**usual, role: other}
        try:
            yield
        finally:
            self._roles = usual

    async def _call(
        self,
        name: str,
        messages: tuple[Message, ...],
        schema: dict[str, Any] | None = None,
        choices: tuple[str, ...] = (),
        **more: Any,
    ) -> Reply:
        role = self._roles[name]
        seed = None
        if role.decoding.samples:
            content = digest([message.content for message in messages], schema, choices)
            seed = self.seed_for(name, content, self._times_sent[name, content])
            self._times_sent[name, content] += 1
        request = Request(messages, role.decoding, seed, schema, choices, role.deployment.formatting, **more)
        usage = self.usage[self._account or name.partition(":")[0]]
        usage.calls += 1
        entry, result = await self._broker(name, role.deployment, request)
        self.cited.append(entry)
        if isinstance(result, ContextOverflow):
            raise ContextOverflow(f"the {name}'s context overflowed: {result}")
        usage.replies += 1
        usage.prompt_tokens += result.prompt_tokens
        usage.reply_tokens += result.reply_tokens
        usage.capped += result.finish == "length"
        return result
