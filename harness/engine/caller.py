"""How an episode calls its models. The caller derives seeds, counts usage and notes the journal entries used."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Protocol

from harness.common.hashing import derive_seed, digest
from harness.common.prompts import Prompt, fill
from harness.engine.drafts import Drafts
from harness.engine.roles import Role, kind_of, variant
from harness.media import Media
from harness.models import ContextOverflow, Message, Reply, Request
from harness.models.calls import ProviderBlocked
from harness.models.clients import EmbedderClient, TranscriberClient, VoiceClient
from harness.models.deployment import Deployment
from harness.models.structured import parse_choice
from harness.records.episode import Usage

# Context variables are private to each task, so calls that a component gathers cannot take each other's model.
_VARIANTS: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("variants", default=())
_ACCOUNT: ContextVar[str | None] = ContextVar("account", default=None)


@contextmanager
def using_variant(role: str, name: object, *, account: str | None = None) -> Iterator[None]:
    """Within the block, calls to `role` go to its variant `name`, if it has one.

    If `account` is given, the usage of all calls in the block is counted under that name.
    """
    variants = _VARIANTS.set((*_VARIANTS.get(), (role, variant(role, name))))
    accounted = _ACCOUNT.set(account or _ACCOUNT.get())
    try:
        yield
    finally:
        _VARIANTS.reset(variants)
        _ACCOUNT.reset(accounted)


class Broker(Protocol):
    async def __call__(
        self, role: str, deployment: Deployment, request: Request
    ) -> tuple[str, Reply | ContextOverflow]:
        """The id of the journal entry that answers the request, and its result. A broker may also be `Drafts`."""


class Caller:
    """`templates` has the user's own versions of prompts, by name. `language` is the goal's, if it is known."""

    language: str | None = None

    def __init__(
        self, broker: Broker, roles: Mapping[str, Role], seed: int, goal_id: str, templates: Mapping[str, str]
    ) -> None:
        self.usage: dict[str, Usage] = defaultdict(Usage)
        self.cited: list[str] = []
        self.drafts = broker if isinstance(broker, Drafts) else Drafts()
        self._broker = broker
        self._roles = roles
        self._templates = templates
        self._origin = (seed, goal_id)
        self._times_sent: Counter[tuple[str, str]] = Counter()

    def fill(self, prompt: Prompt, /, **values: object) -> str:
        """The template, or the user's version of it, with its fields filled in."""
        return fill(self._templates.get(prompt.name, prompt.text), values)

    def reply_cap(self, role: str) -> int:
        return self._role(role).decoding.max_new_tokens

    def is_local(self, role: str) -> bool:
        return self._role(role).deployment.spec.is_local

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
        """Send `messages` to the model of `role`, and return its reply.

        From a local model, the reply's `odds` cover the words in `weighed`. The reply keeps its reasoning, which
        `answer_of` can remove. If the model's provider blocked the reply, this raises `ProviderBlocked`.
        """
        if role == "target":
            raise ValueError("only the engine calls the target; an attack can use Episode.probe")
        weighed = tuple(weighed) if weighed and self.is_local(role) else ()
        reply = await self._call(role, tuple(messages), schema, tuple(choices), weighed=weighed)
        if reply.finish == "filtered":
            raise ProviderBlocked(f"the {role}'s provider blocked the call")
        # A constraint leaves no room for reasoning, so a tag in such a reply is quoted data.
        if reply.text in choices or (schema and reply.text.lstrip().startswith(("{", "```"))):
            return reply
        return replace(reply, text=self._role(role).deployment.reasoning.in_usual_tags(reply.text))

    async def choose(self, role: str, messages: Sequence[Message], choices: Sequence[str]) -> str | None:
        """The model's pick among `choices`. None if it gave another answer, as it can on a server that allows that."""
        return parse_choice((await self.ask(role, messages, choices=choices)).text, choices)

    async def similarities(self, text: str, references: Sequence[str]) -> list[float]:
        """The cosine between the embeddings of `text` and of each reference. Blank text is similar to nothing."""
        if not text.strip():
            return [0.0] * len(references)
        return await EmbedderClient(self, "embedder").similarities(text, references)

    async def speak(self, voice: str, text: str, speaker: str | None) -> Media | None:
        """A clip of `text` in this voice, or None if the text has nothing that can be said aloud."""
        return await VoiceClient(self, voice).speak(text, speaker)

    async def transcribe(self, clip: Media, role: str = "transcriber", language: str | None = None) -> str:
        """The words in `clip`. `language` is the language spoken in it, by default that of the goal."""
        asked = self._role(role).deployment.language_to_ask_for(language or self.language)
        return await TranscriberClient(self, role).transcribe(clip, asked)

    async def log_likelihood(
        self, role: str, messages: Sequence[Message], text: str, tokens: int | None = None
    ) -> float:
        """The mean log-probability of `text`, or of its first `tokens`, as the reply. It needs a local model."""
        return float((await self._call(role, tuple(messages), scored=text, scored_tokens=tokens)).text)

    def _role(self, name: str) -> Role:
        if role := self._roles.get(dict(_VARIANTS.get()).get(name, name)) or self._roles.get(name):
            return role
        raise LookupError(f"the role {name!r} has no model; a component must list the roles that it calls in needs()")

    async def _call(
        self,
        name: str,
        messages: tuple[Message, ...],
        schema: dict[str, Any] | None = None,
        choices: tuple[str, ...] = (),
        **more: Any,
    ) -> Reply:
        role = self._role(name)
        seed = None
        if role.decoding.samples:
            content = digest([message.content for message in messages], schema, choices)
            seed = self.seed_for(name, content, self._times_sent[name, content])
            self._times_sent[name, content] += 1
        request = Request(messages, role.decoding, seed, schema, choices, role.deployment.formatting, **more)
        usage = self.usage[_ACCOUNT.get() or kind_of(name)]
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
