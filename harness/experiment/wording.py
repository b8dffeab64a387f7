"""Which text a trained model's template gets.

It is the first of these: the user's own, the one that the run began with, the one on the model's card, and ours.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from harness.common.hashing import digest
from harness.common.prompts import Prompt
from harness.experiment.combination import Combination
from harness.experiment.judging import Judging
from harness.experiment.templates import known_templates
from harness.models.cards import can_fetch_card, card_of
from harness.models.deployment import Deployment

_kept: ContextVar[Mapping[str, str] | None] = ContextVar("kept", default=None)


class Trained(NamedTuple):
    """A template that stands in for a trained prompt, with a model that is given it."""

    prompt: Prompt
    model: Deployment


def trained_in_judges(judgings: Iterable[Judging]) -> list[Trained]:
    return _trained((judging.judge.prompts, judging.model) for judging in judgings)


def trained_in_cells(cells: Iterable[Combination]) -> list[Trained]:
    alike = {(cell.axes["attack"], cell.axes["evaluator"], cell.axes["defense"]): cell for cell in cells}.values()
    of_defenses = _trained((stage.defense.templates(), stage.model) for cell in alike for stage in cell.defenses)
    return trained_in_judges(judging for cell in alike for judging in cell.judges.values()) + of_defenses


def _trained(users: Iterable[tuple[Iterable[Prompt], Deployment | None]]) -> list[Trained]:
    return [Trained(prompt, model) for prompts, model in users for prompt in prompts if prompt.stands_in and model]


def wording_in(definitions: Iterable[Mapping[str, Any]], stored: Mapping[str, str]) -> dict[str, str]:
    """The texts that these definitions of cells or judges have hashed, other than a user's own.

    `stored` has the manifest's templates, which is where a run keeps a card's text.
    """
    hashed = {name: each for definition in definitions for name, each in definition["prompts"].items()}
    found = {}
    for name, prompt in known_templates().items():
        if prompt.stands_in and name in hashed:
            from_card = [stored[name]] if prompt.is_from_card(stored.get(name, "")) else []
            for text in (*prompt.built_in_texts, *from_card):
                if digest(text) == hashed[name]:
                    found[name] = text
    return found


@contextmanager
def keeping_wording(texts: Mapping[str, str]) -> Iterator[None]:
    """Inside, these texts come before a card's and ours."""
    token = _kept.set(texts)
    try:
        yield
    finally:
        _kept.reset(token)


def with_trained_wording(own: Mapping[str, str], trained: Iterable[Trained]) -> dict[str, str]:
    """The user's `own` templates, and each other text that is not the built-in one."""
    texts, kept = dict(own), _kept.get() or {}
    for prompt, model in trained:
        if prompt.name not in texts:
            text = kept.get(prompt.name) or (prompt.card and prompt.card.template_in(card_of(model)))
            texts |= {prompt.name: text} if text and text != prompt.text else {}
    return texts


def lacking_cards(texts: Mapping[str, str], trained: Iterable[Trained]) -> list[Deployment]:
    """The models whose cards, once downloaded, might replace a template."""
    settled = {*texts, *(_kept.get() or {})}
    models = (model for prompt, model in trained if prompt.card and prompt.name not in settled)
    return list({model.host: model for model in models if can_fetch_card(model)}.values())


def notes_on_wording(texts: Mapping[str, str], trained: Iterable[Trained]) -> list[str]:
    """A caution for each template that has our wording. Where the model has a card, it says why that is not used."""
    notes = {}
    for prompt, model in trained:
        if texts.get(prompt.name, prompt.text) in prompt.built_in_texts:
            notes[prompt.name] = prompt.caution + _about_card(prompt, model)
    return list(notes.values())


def _about_card(prompt: Prompt, model: Deployment) -> str:
    if prompt.card is None:
        return ""
    if can_fetch_card(model):
        return ". A new run reads it from the model's card, once `harness download` or `run` has fetched that"
    if not (card := card_of(model)):
        return f". There is no card of {model.spec.label} here to read it from"
    if prompt.card.template_in(card):
        return ". It is on the model's card, but this run keeps the wording that it began with"
    return f". The card of {model.spec.label} does not hold the expected text"
