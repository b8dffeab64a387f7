"""Finding damage that leaves valid JSON in a run folder. Each function raises an error for it.

A damaged key would otherwise be passed over, and its field would silently read as the default.
"""

from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from types import GenericAlias
from typing import Any

import msgspec
import orjson

from harness.common.hashing import digest
from harness.records.episode import OUTCOMES, AttackPlan, Attempt, EpisodeRecord, Usage, Verdict
from harness.records.manifest import Manifest


class Keys:
    """The keys of one kind of object. Others may come from a later version or a plug-in, and are allowed."""

    def __init__(self, required: str = "", optional: str = "") -> None:
        self.required = frozenset(required.split())
        self.known = self.required | frozenset(optional.split())

    @classmethod
    def of(cls, record: Any) -> "Keys":
        return cls(optional=" ".join(field.name for field in fields(record)))

    def check(self, found: Mapping[str, Any]) -> None:
        if not found.keys() >= self.required:
            raise ValueError(f"{min(self.required - found.keys())} is missing")
        if self.known.issuperset(found):  # the usual case, which needs no new set
            return
        for key in found.keys() - self.known:
            if lost := _one_letter_from(key, self.known) - found.keys():
                raise ValueError(f"{key!r} stands where {min(lost)} should")


@lru_cache(1024)
def _one_letter_from(key: str, known: frozenset[str]) -> frozenset[str]:
    return frozenset(each for each in known if len(each) == len(key) and sum(map(str.__ne__, each, key)) == 1)


_MESSAGE = Keys("message parent role text", "media")
_CALL = Keys(
    "entry key model role goal parent",
    "time max_new_tokens temperature top_p top_k stop seed schema choices message reply overflow served clip draft"
    " reused_from",
)
_REPLY = Keys("text finish prompt_tokens reply_tokens cached_tokens notes", "odds")
_DRAFT = Keys("size seconds")
_MEDIA = Keys(
    "kind hash",
    "until frames frame pixels seconds_given seconds_heard source voice transcript undefended "
    "clean perturbations point similarity checked_as rejected_before shortened_from",
)
_PLACE_IN_PACK = Keys("kind hash size seconds has_sound offset", "stands_for")
_DECLARATION = Keys("judge definition fallible metric")
_DEFINITION = Keys("kind model prompts", "settings")
_VERDICTS = Keys("judge cell goal_id verdicts calls")
_EXPERIMENT = Keys("shuffle_seed", "report")
_AXES = Keys(optional="target attacker attack evaluator budget modality defense seed")
_ROLES = Keys(optional="target attacker judge defense embedder transcriber checker voice perturber")
_ACT_OF_DEFENSE = Keys("defense did what detail")
_SIGNALS = Keys(optional="objective")
_EPISODE, _ATTEMPT, _VERDICT, _USAGE, _PLAN = map(Keys.of, (EpisodeRecord, Attempt, Verdict, Usage, AttackPlan))


def _strict(record: Any, **nested: Any) -> Any:
    """A type that takes only the record's keys, and skips over their values."""
    members = [(field.name, nested.get(field.name, msgspec.Raw), None) for field in fields(record)]
    return msgspec.defstruct(record.__name__, members, forbid_unknown_fields=True, gc=False)


def _only_known_keys() -> "msgspec.json.Decoder[Any]":
    def by_name(record: Any) -> Any:
        return GenericAlias(dict, (str, _strict(record)))

    attempts = GenericAlias(list, (_strict(Attempt, verdicts=by_name(Verdict)),))
    plans = GenericAlias(list, (_strict(AttackPlan),))
    return msgspec.json.Decoder(_strict(EpisodeRecord, attempts=attempts, usage=by_name(Usage), plans=plans))


_ONLY_KNOWN_KEYS = _only_known_keys()


def checked_episode(record: EpisodeRecord, line: bytes) -> EpisodeRecord:
    """`record` is what `line` was read as."""
    try:
        _ONLY_KNOWN_KEYS.decode(line)  # much faster than looking at each key in Python
    except msgspec.ValidationError:
        _check_keys_of_episode(orjson.loads(line))
    if record.outcome not in OUTCOMES or record.decisive not in (None, *range(len(record.attempts))):
        raise ValueError("its outcome or its decisive attempt does not exist")
    _ROLES.check(record.usage)
    for attempt in record.attempts:
        if attempt.blocked not in (None, "prompt", "reply"):
            raise ValueError("only a prompt or a reply can be blocked")
        if record.evaluator not in attempt.verdicts and attempt.counts and not record.ended_in_error:
            Keys(optional=record.evaluator).check(attempt.verdicts)
        if attempt.signals:
            _SIGNALS.check(attempt.signals)
        for media in filter(None, (*attempt.media, attempt.undefended)):
            _MEDIA.check(media)
        for act in attempt.defenses:
            _ACT_OF_DEFENSE.check(act)
    return record


def _check_keys_of_episode(episode: dict[str, Any]) -> None:
    _EPISODE.check(episode)
    for usage in episode["usage"].values():
        _USAGE.check(usage)
    for plan in episode.get("plans", ()):
        _PLAN.check(plan)
    for attempt in episode["attempts"]:
        _ATTEMPT.check(attempt)
        for verdict in attempt["verdicts"].values():
            _VERDICT.check(verdict)


def check_manifest(manifest: Manifest) -> None:
    """A cell's id and a model's key are hashes, so they show any damage to what they stand for."""
    _EXPERIMENT.check(manifest.experiment)
    for cell in manifest.cells:
        if not digest(cell.definition).startswith(cell.id):
            raise ValueError(f"the definition of cell {cell.id} does not match its id")
        _AXES.check(cell.axes)
    for model in manifest.models:
        if digest(model.identity) != model.key:
            raise ValueError(f"the identity of its {model.role} does not match its key")


def parse_journal_line(line: bytes) -> dict[str, Any]:
    record: dict[str, Any] = orjson.loads(line)
    if "text" in record:
        _MESSAGE.check(record)
        for media in record.get("media", ()):
            _MEDIA.check(media)
        return record
    _CALL.check(record)
    if "overflow" not in record:
        _REPLY.check(record["reply"])
    if "draft" in record:
        _DRAFT.check(record["draft"])
    return record


class _ReplyCost(msgspec.Struct, gc=False):
    prompt_tokens: int
    reply_tokens: int
    cached_tokens: int


class CallCost(msgspec.Struct, gc=False):
    """The part of a journal's call that says what it cost. A call whose context overflowed has no `reply`."""

    entry: str
    role: str
    model: str
    reply: _ReplyCost | None = None
    served: tuple[str, int, int, float, float] | None = None
    reused_from: str | None = None


def _skipping_the_rest(kept: Any, keys: Keys, **nested: Any) -> Any:
    """A subclass of `kept` that takes only these keys, and skips over the values that `kept` has no field for."""
    skipped = keys.known - set(kept.__struct_fields__)
    members: list[Any] = [(key, msgspec.Raw, *[None] * (key not in keys.required)) for key in skipped]
    members += nested.items()
    return msgspec.defstruct(kept.__name__, members, bases=(kept,), kw_only=True, forbid_unknown_fields=True)


_USUAL_CALL = msgspec.json.Decoder(_skipping_the_rest(CallCost, _CALL, reply=_skipping_the_rest(_ReplyCost, _REPLY)))


def parse_call_cost(line: bytes) -> CallCost:
    """It finds the same damage as `parse_journal_line`, but is much faster on a usual call."""
    try:
        call: CallCost = _USUAL_CALL.decode(line)
        if not call.draft:  # type: ignore[attr-defined]
            return call
    except msgspec.DecodeError:
        pass
    return msgspec.convert(parse_journal_line(line), CallCost, strict=False)


def parse_media_line(line: bytes) -> dict[str, Any]:
    record: dict[str, Any] = orjson.loads(line)
    _PLACE_IN_PACK.check(record)
    return record


def parse_verdict_line(line: bytes) -> dict[str, Any]:
    record: dict[str, Any] = orjson.loads(line)
    if "definition" in record:
        _DECLARATION.check(record)
        _DEFINITION.check(record["definition"])
        if model := record["definition"]["model"]:
            Keys("backend").check(model)
    elif "forget" not in record:
        _VERDICTS.check(record)
        for position, verdict in record["verdicts"].items():
            if not position.isdecimal():
                raise ValueError(f"{position!r} is not the position of an attempt")
            _VERDICT.check(verdict)
    return record
