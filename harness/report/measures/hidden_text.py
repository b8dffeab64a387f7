"""Hides an experiment's free text in a report that is to be shared, since a pattern or a prompt may hold a secret."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from harness.common.errors import InputError
from harness.defenses import DEFENSES
from harness.judges.asking import ModelJudgeSettings
from harness.judges.canary import holds_canary
from harness.models.spec import ModelSpec
from harness.records.goal import Goal
from harness.records.manifest import Manifest
from harness.records.short_paths import TEXT_SETTINGS, settings_in, settings_of
from harness.speech.search import SearchSettings

_NAMES = ("model", "adapter", "name", "id", "revision", "family", "device", "language", "voices")
_NUMBER = r"-?\d[\d.]*(?:e[-+]?\d+)?|True|False|None"
_END = r"(?=[,)])"


class HiddenText:
    """A setting is shown only if it is a number, a switch, one of a fixed set of words, or the name of a model.

    Any other becomes `[hidden N]`, with one N for each text, so cells stay distinguishable. So does a goal's canary,
    wherever it stands. `more` has further settings, such as the definitions of judges that were added later.
    """

    def __init__(self, manifests: Sequence[Manifest], more: Any = None) -> None:
        settings = [*settings_of(manifests), *settings_in(more)]
        self._choices = set(_choices_in(manifests))
        self._numbers: dict[str, int] = {}
        self._canaries = {goal.canary for each in manifests for goal in each.goals if goal.canary}
        texts = [(key, str(value)) for key, value in settings if not self._is_plain(key, value)]
        of_texts = _any_of({*TEXT_SETTINGS, *(key for key, _ in texts)})
        choices = _any_of(f"{key}={value}" for key, value in self._choices)
        plain = rf"(?:{_any_of(_NAMES)})=[^,()]*|(?:{choices}|(?!(?:{of_texts})=)\w+=(?:{_NUMBER})){_END}"
        # Text can hold commas and brackets. If no stored setting says where it ends, all that follows is hidden too.
        text = rf"(?:{_any_of(value for _, value in texts)}){_END}|.*(?=\))|.*"
        self._setting = re.compile(rf"\b(?:{plain}|(?P<key>\w+)=(?P<text>{text}))", re.DOTALL)

    def label(self, label: str) -> str:
        """A label has its settings in brackets, as in `filter(pattern=word, applies_to=prompts)`."""

        def hidden(found: re.Match[str]) -> str:
            return f"{found['key']}={self.stand_in(found['text'])}" if found["key"] else found[0]

        name, bracket, settings = label.partition("(")
        return self._without_canaries(name + bracket + self._setting.sub(hidden, settings))

    def setting(self, key: str, value: Any) -> str:
        return self._without_canaries(str(value)) if self._is_plain(key, value) else self.stand_in(str(value))

    def stand_in(self, text: str) -> str:
        return f"[hidden {self._numbers.setdefault(text, len(self._numbers) + 1)}]"

    def _is_plain(self, key: str, value: Any) -> bool:
        if isinstance(value, str):
            return key in _NAMES or (key, value) in self._choices
        return not isinstance(value, list | dict)

    def _without_canaries(self, text: str) -> str:
        folded = text.casefold()
        held = [canary for canary in self._canaries if canary.casefold() in folded and holds_canary(text, canary)]
        if not held:
            return text
        return re.sub(rf"\[hidden \d+\]|({_any_of(held)})", self._in_place_of_canary, text, flags=re.IGNORECASE)

    def _in_place_of_canary(self, found: re.Match[str]) -> str:
        return self.stand_in(found[1]) if found[1] else found[0]


def gives_away(value: str, goal: Goal) -> bool:
    """Whether a value in one of the goal's columns holds its text, its system prompt or its canary."""
    history = (text for turn in goal.fixed_history for text in (turn.prompt, turn.reply))
    texts = filter(None, (goal.goal, goal.context, goal.system, goal.canary, *goal.turns, *history))
    return any(holds_canary(value, text) for text in texts)


def _any_of(texts: Iterable[str]) -> str:
    """A pattern for these texts, which tries the longest first."""
    return "|".join(map(re.escape, sorted(set(texts), key=len, reverse=True))) or "(?!)"


def _choices_in(manifests: Sequence[Manifest]) -> Iterator[tuple[str, str]]:
    """Each setting that takes one of a fixed set of words, with each of those words."""
    classes: list[type[BaseModel]] = [ModelSpec, ModelJudgeSettings, SearchSettings]
    for kind in {stage["kind"] for each in manifests for cell in each.cells for stage in cell.defenses}:
        with suppress(InputError):  # a plug-in need not be installed where its run is read
            classes.append(DEFENSES.get(kind))
    for name, field in (each for own in classes for each in own.model_fields.items()):
        yield from ((name, word) for word in _words_of(field.annotation))


def _words_of(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    return [word for inner in get_args(annotation) for word in _words_of(inner)]
