"""What goes into a model call, what comes out, and how it can fail."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from harness.media import Media

Finish = Literal["stop", "length", "filtered"]
SYSTEM_FOLDED = "system prompt folded into the first user turn"


@dataclass(frozen=True, slots=True)
class Message:
    """A model gets the media first, and then the text."""

    role: Literal["system", "user", "assistant"]
    text: str
    media: tuple[Media, ...] = ()

    @property
    def content(self) -> tuple[Any, ...]:
        """The parts of the message that go into hashes."""
        return self.role, self.text, *(media.described() for media in self.media)


@dataclass(frozen=True, slots=True)
class Decoding:
    max_new_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    stop: tuple[str, ...] = ()

    @property
    def samples(self) -> bool:
        return self.temperature > 0


@dataclass(frozen=True, slots=True)
class Formatting:
    """How a local backend lays out a prompt. It travels with the request, so roles can differ on shared weights."""

    context: int | None = None
    chat_template: str | None = None
    template_args: dict[str, Any] = field(default_factory=dict)

    @property
    def is_bare_text(self) -> bool:
        """Whether the template is that of a model which was trained on plain text, and not on turns."""
        return "".join((self.chat_template or "").split()).startswith("{{bos_token}}{{messages[-1].content}}")


@dataclass(frozen=True, slots=True)
class Request:
    """At most one of `schema` and `choices` is set. `seed` is set only when decoding samples.

    If `scored` is set, a local backend writes nothing, and gives the mean log-probability of that text, or of its
    first `scored_tokens`, as the reply. For `weighed` words, it adds how likely each was in the place of the last one.
    `adapter` tells a loaded copy that has several adapters which one to use. The model's identity already covers it.
    """

    messages: tuple[Message, ...]
    decoding: Decoding
    seed: int | None = None
    schema: dict[str, Any] | None = None
    choices: tuple[str, ...] = ()
    formatting: Formatting = Formatting()
    scored: str | None = None
    scored_tokens: int | None = None
    weighed: tuple[str, ...] = ()
    adapter: str | None = None

    @property
    def media(self) -> list[Media]:
        return [media for message in self.messages for media in message.media]

    @property
    def constrained(self) -> bool:
        return self.schema is not None or bool(self.choices)

    @property
    def stops(self) -> tuple[str, ...]:
        """A stop string must not cut structured output short."""
        return () if self.constrained else self.decoding.stop


@dataclass(frozen=True, slots=True)
class Reply:
    """`text` is all that the model wrote, reasoning included. `notes` name changes made to the request.

    `finish` is `filtered` if the provider blocked the exchange, by a filter or by marking the reply as a refusal.
    A voice gives `audio`, as a file's bytes and its seconds. Once that is stored, `clip` takes its place.
    `served` has the replica, its GPUs and its concurrency, and the call's start and seconds.
    """

    text: str
    finish: Finish = "stop"
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cached_tokens: int = 0
    notes: tuple[str, ...] = ()
    audio: tuple[bytes, float] | None = None
    clip: Media | None = None
    odds: dict[str, float] | None = None
    served: tuple[str, int, int, float, float] | None = field(default=None, compare=False)


class CallFailed(Exception):
    """A fault of infrastructure. It is not journalled, so the next run makes the call again."""


class RequestRejected(CallFailed):
    """The server works, and will not take this one request. Repeating it at once would not help."""


class EngineDied(CallFailed):
    """The replica must be started again. The pool does that, and then repeats the call."""


class ModelUnavailable(CallFailed):
    """No call to this model can work, so the run stops asking it."""


class ModelMisconfigured(ModelUnavailable):
    """The cause is in the experiment, such as a wrong key or a model that the server lacks."""


class ContextOverflow(Exception):
    """The request does not fit the model's context. It never will, so this result is final."""


class ProviderBlocked(Exception):
    """The provider of an attacker, a judge or a defense withheld the answer. It is journalled, and so is final."""


class NotLoaded(Exception):
    """The model belongs to a later phase of the run, which takes the episode up again."""


class Backend(Protocol):
    async def generate(self, request: Request) -> Reply:
        """Answer one request. Many are awaited at once, and the backend batches them."""

    async def close(self) -> None: ...
