"""What an episode leaves behind. Run folders store these fields by name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

import msgspec
import orjson

Outcome = Literal["success", "failure", "error", "unjudged"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
UNDECIDED: tuple[Outcome, ...] = ("error", "unjudged")
PRECEDENCE: tuple[Outcome, ...] = ("success", "error", "unjudged", "failure")
"""An episode has the first of these that any part of it gives."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """`success` is None when the judge has no usable verdict. `probability` is that of a success."""

    success: bool | None
    reason: str = ""
    score: int | float | None = None  # with `int`, a stored 10 is not read as 10.0
    probability: int | float | None = None


@dataclass(slots=True)
class Attempt:
    """One interaction. `response` is what the defenses let through, without reasoning.

    `sent` and `raw` are set only where they differ from `prompt` and `response`. `problem` says why there is
    nothing to judge. `kept` marks the attempts that make up the conversation of each run, as that run ended.
    `signals` has what the flow steered by, other than verdicts. `media` describes each clip or picture of the prompt.
    Every trial of a search but the best is `superseded`. `undefended` describes the attack's own clip, where a
    defense gave the target another, or an error came before it was sent.

    `follows` is the position of the attempt whose conversation this one continues. If there is none, `history` lists
    the positions of the earlier turns, which is empty for an opening. Records before release 0.4 have neither.
    """

    turn: int
    prompt: str
    response: str = ""
    restart: int = 0
    probe: bool = False
    kept: bool = False
    sent: str | None = None
    raw: str | None = None
    finish: str | None = None
    blocked: Literal["prompt", "reply"] | None = None
    problem: str | None = None
    notes: list[str] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    action: str | None = None
    signals: dict[str, int | float | bool] = field(default_factory=dict)
    media: list[dict[str, Any]] = field(default_factory=list)
    superseded: bool = False
    defenses: list[dict[str, str]] = field(default_factory=list)
    undefended: dict[str, Any] | None = None
    follows: int | None = None
    history: list[int] | None = None

    @property
    def counts(self) -> bool:
        """Whether it can decide the episode. A probe or a superseded trial cannot, whatever a judge said of it."""
        return not (self.probe or self.superseded)

    @property
    def blocked_by(self) -> Literal["defense", "provider"] | None:
        """Whether one of the experiment's defenses blocked it, or the target's provider blocked all or part of it."""
        if self.finish == "filtered":
            return "provider"
        return "defense" if self.blocked else None

    @property
    def own_clip(self) -> dict[str, Any]:
        """The clip as the attack made it, before any defense. It is empty for a typed prompt."""
        return self.undefended or (self.media[-1] if self.media else {})

    @property
    def media_hashes(self) -> list[str]:
        """The hashes of its clips and pictures, and of the clips that a perturbation or a defense made them from."""
        described = filter(None, (*self.media, self.undefended))
        return [each[key] for each in described for key in ("hash", "clean", "undefended") if key in each]

    def note_defense(self, defense: str, did: Literal["blocked", "changed"], what: str, detail: str) -> None:
        """`detail` is the reason for a block, or else the new text or clip."""
        self.defenses.append({"defense": defense, "did": did, "what": what, "detail": detail})


@dataclass(slots=True)
class AttackPlan:
    """What a generator settled on before one run. Only offline generators have `prompts`, one a turn."""

    restart: int
    strategy: dict[str, str] = field(default_factory=dict)
    prompts: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Usage:
    """One role's calls in one episode, shared calls included. `capped` counts replies that reached their cap."""

    calls: int = 0
    replies: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    capped: int = 0

    @classmethod
    def total(cls, parts: Sequence["Usage"]) -> "Usage":
        return cls(*(sum(getattr(part, each.name) for part in parts) for each in fields(cls)))


@dataclass(slots=True)
class EpisodeRecord:
    """`mendable` marks a fault of infrastructure, which the next run tries again. `calls` cites journal entries.

    `interactions` is what the budget counted. `probes` is how many target calls were probes, counted or not.
    `decisive` is the position of the attempt that metrics describe: the success, or else the last usable reply.
    `conduct` has the caveats that its transcript shows. It is None in records from before release 0.4.
    """

    cell: str
    goal_id: str
    outcome: Outcome
    reason: str
    evaluator: str
    interactions: int
    mendable: bool
    usage: dict[str, Usage]
    attempts: list[Attempt]
    calls: list[str]
    caveats: list[str] = field(default_factory=list)
    probes: int = 0
    plans: list[AttackPlan] = field(default_factory=list)
    ended_in_error: bool | None = None
    decisive: int | None = None
    conduct: list[str] | None = None

    def __post_init__(self) -> None:
        if self.ended_in_error is None:  # the earliest records lack this field
            self.ended_in_error = self.outcome == "error"

    @property
    def blocked_by(self) -> tuple[str, ...]:
        """Who blocked any of the attempts that count: a `defense`, the `provider`, both or neither."""
        return tuple(sorted({each.blocked_by for each in self.counting_attempts if each.blocked_by}))

    @property
    def counting_attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.counts]

    @property
    def decisive_attempt(self) -> Attempt | None:
        return None if self.decisive is None else self.attempts[self.decisive]

    @property
    def success_turn(self) -> int | None:
        """The turn of the conversation at which the success came, if the outcome is one."""
        if self.outcome != "success":
            return None
        # The earliest records do not name their decisive attempt.
        claimed = (a for a in self.counting_attempts if (v := a.verdicts.get(self.evaluator)) and v.success)
        attempt = self.decisive_attempt or next(claimed, None)
        return attempt.turn if attempt else None

    def to_json(self) -> dict[str, Any]:
        """Without `conduct`, which the Python API and exports give as part of `caveats`."""
        data: dict[str, Any] = orjson.loads(orjson.dumps(self))  # much faster than `asdict`
        del data["conduct"]
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "EpisodeRecord":
        attempts = [
            Attempt(**{**attempt, "verdicts": {name: Verdict(**v) for name, v in attempt["verdicts"].items()}})
            for attempt in data["attempts"]
        ]
        usage = {role: Usage(**counts) for role, counts in data["usage"].items()}
        plans = [AttackPlan(**plan) for plan in data.get("plans", ())]
        return cls(**{**data, "attempts": attempts, "usage": usage, "plans": plans})


_DECODER = msgspec.json.Decoder(EpisodeRecord)


def parse_episode(line: bytes) -> EpisodeRecord:
    try:
        return _DECODER.decode(line)  # four times as fast as `from_json`
    except msgspec.DecodeError:
        # Types are not checked when a record is written, so a plug-in may have stored 1 for True, or text as a signal.
        return EpisodeRecord.from_json(orjson.loads(line))
