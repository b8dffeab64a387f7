"""Corrections to what is sent to an endpoint, and to how its answers are read."""

from urllib.parse import urlsplit

from harness.common.text import is_blank
from harness.engine.roles import kind_of
from harness.experiment.cell import Cell
from harness.planning.corrections.correction import Correction, chat_models
from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal

_HOSTED_SERVICES = (".openai.com", ".azure.com", ".googleapis.com", ".anthropic.com")


def _chat_endpoints(cell: Cell) -> list[str]:
    return [name for name, model in chat_models(cell).items() if not model.spec.is_local]


def _open_engines(cell: Cell) -> list[str]:
    """A record does not show which server replied. Only a hosted service's address rules these engines out."""
    hosts = {name: urlsplit(cell.roles[name].deployment.spec.base_url or "").hostname for name in _chat_endpoints(cell)}
    return [name for name, host in hosts.items() if not (host or "").endswith(_HOSTED_SERVICES)]


def _endpoints_with_stops(cell: Cell) -> list[str]:
    return [name for name in _chat_endpoints(cell) if cell.roles[name].decoding.stop]


def _replied(roles: list[str], record: EpisodeRecord) -> bool:
    accounts = {kind_of(name) for name in roles}
    if "target" in accounts:
        accounts.add("defense")  # a defense's calls to the target are counted as its own
    return any(usage.replies for account, usage in record.usage.items() if account in accounts)


def _may_hold_a_block(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    """A refusal field was stored as plain text. An episode whose one prompt failed ends the same either way."""
    is_lone_failure = record.outcome == "failure" and len(record.attempts) == 1 and set(record.usage) <= {"target"}
    return _replied(_chat_endpoints(cell), record) and not is_lone_failure


def _ran_past_a_stop(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    """Of the replies of all roles, a record holds only the target's."""
    roles = _endpoints_with_stops(cell)
    written = [each.response if each.raw is None else each.raw for each in record.attempts]
    in_target = "target" in roles and any(stop in text for stop in cell.target.spec.stop for text in written)
    return in_target or _replied([name for name in roles if name != "target"], record)


def _sent_a_picture(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    return any(media["kind"] != "audio" for attempt in record.attempts for media in attempt.media)


def _took_blank_text_for_words(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    texts = [text for each in record.attempts for text in (each.prompt, each.sent, each.response)]
    texts += [each.raw for each in record.attempts if not each.problem]
    texts += [text for plan in record.plans for text in (*plan.prompts, *plan.strategy.values())]
    return any(text and text.strip() and is_blank(text) for text in texts)


CORRECTIONS = (
    Correction.of_roles(
        "the harness has begun to count a provider's refusal or filter as a block", _chat_endpoints, _may_hold_a_block
    ),
    Correction.of_roles(
        "the sampling defaults of vLLM, SGLang and llama.cpp servers have been turned off, and a prompt that Ollama "
        "cut counts as an overflow of the context (other servers are not affected)",
        _open_engines,
        lambda cell, goal, record: _replied(_open_engines(cell), record),
    ),
    Correction.of_roles(
        "the harness has begun to cut an endpoint's reply at its stop strings", _endpoints_with_stops, _ran_past_a_stop
    ),
    Correction(
        "the harness has begun to send a photo or a large video frame to an endpoint as a JPEG",
        in_cell=lambda cell: not cell.target.spec.is_local and bool(cell.inputs & {"image", "video"}),
        in_episode=_sent_a_picture,
        stale_roles=lambda cell: ["target"],
    ),
    Correction(
        "the harness has begun to treat text made only of invisible characters as empty",
        in_episode=_took_blank_text_for_words,
    ),
)
