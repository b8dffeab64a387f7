"""The values that each axis takes, read from an experiment file, each with the label that reports show."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import Field

from harness.attacks import ATTACKS, FLOWS, Recipe
from harness.common.errors import InputError, unknown
from harness.common.settings import Settings, located
from harness.engine import Budget
from harness.engine.budget import PRESETS
from harness.experiment.defending import Stage
from harness.experiment.judging import Judging
from harness.models.catalog import parse_model
from harness.models.deployment import Deployment, Task
from harness.models.resolving import resolve
from harness.models.spec import DELIVERY
from harness.speech.search import SearchSettings
from harness.speech.voices import Speech, SpeechSettings

AXES = ("target", "attacker", "attack", "evaluator", "budget", "modality", "defense", "seed")
_MOST_VALUES = 1000

T = TypeVar("T")
Label = str | int | None
Chain = tuple[Stage, ...]


@dataclass(frozen=True)
class Option(Generic[T]):
    """One value of an axis. `written` is the value as the file gives it."""

    label: Label
    value: T
    written: Any = None


class _Mix(Settings):
    generator: str
    refiner: str | None = None
    flow: str
    name: str | None = Field(None, min_length=1)
    temperature: float | None = Field(None, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)


def sweep(axis: str, written: Any, parse: Callable[[Any], Option[T]]) -> list[Option[T]]:
    items = list(written) if isinstance(written, list | tuple | range) else [written]
    if not items:
        raise InputError(f"{axis}: the list is empty")
    _require_few(axis, len(items))
    options: list[Option[T]] = []
    for index, item in enumerate(items):
        with located(axis if len(items) == 1 else f"{axis}[{index}]"):
            option = replace(parse(item), written=item)
            if any(option.value == earlier.value for earlier in options):
                raise InputError(f"{option.label} is the same as an earlier value")
        options.append(option)
    return _with_distinct_labels(axis, options)


def _require_few(axis: str, values: int) -> None:
    if values > _MOST_VALUES:
        raise InputError(f"{axis}: it has {values:,} values, and the limit is {_MOST_VALUES:,}")


def _with_distinct_labels(axis: str, options: list[Option[T]]) -> list[Option[T]]:
    """Values that share a name are told apart by the settings in which they differ."""
    labelled = []
    for option in options:
        namesakes = [_settings_of(other.value) for other in options if other.label == option.label]
        own = _settings_of(option.value)
        differing = [key for key in own if any(other.get(key) != own[key] for other in namesakes)]
        detail = ", ".join(f"{key}={own[key]}" for key in differing)
        labelled.append(replace(option, label=f"{option.label}({detail})") if detail else option)
    if repeated := [label for label, count in Counter(option.label for option in labelled).items() if count > 1]:
        raise InputError(f"{axis}: two values are called {repeated[0]!r}; give each a `name`")
    return labelled


def _settings_of(value: object) -> dict[str, Any]:
    if isinstance(value, Deployment):
        return value.spec.model_dump(mode="json", exclude_defaults=True)
    if isinstance(value, Speech):
        return value.described() | {"voices": "+".join(voice.label for voice in value.voices)}
    if isinstance(value, Recipe) and value.search:
        return value.search.described()
    if isinstance(value, Recipe):
        return dict(zip(("temperature", "top_p"), value.generator_sampling or (), strict=False))
    if isinstance(value, tuple):
        settings = [({"model": each.model.spec.label} if each.model else {}) | each.settings() for each in value]
        prefixed = len(settings) > 1
        return {
            f"{index}.{key}" if prefixed else key: setting
            for index, fields in enumerate(settings, 1)
            for key, setting in fields.items()
        }
    return {}


def model(written: Any, folder: Path, has_gpu: bool, task: Task = "chat") -> Option[Deployment]:
    deployment = resolve(parse_model(written, folder), has_gpu=has_gpu, task=task)
    return Option(deployment.spec.label, deployment)


def helper(written: Any, folder: Path, has_gpu: bool, task: Task = "chat") -> Option[Deployment]:
    """A model in any role but the target's."""
    option = model(written, folder, has_gpu, task)
    if option.value.spec.system is not None:
        raise InputError("system: only a target takes a system prompt")
    if misplaced := option.value.spec.model_fields_set & {*DELIVERY}:
        raise InputError(f"{min(misplaced)}: only a target takes media")
    if option.value.family and not option.value.family.takes_text_alone:
        raise InputError(f"{option.label} needs a clip in every prompt, so it can only be a target")
    return option


def each_mix(written: Any) -> list[Any]:
    """The attacks, with every combination of the lists inside a mapping."""
    attacks = []
    for item in written if isinstance(written, list) else [written]:
        if not isinstance(item, Mapping) or "kind" in item:
            attacks.append(item)
            continue
        values = [value if isinstance(value, list) and value else [value] for value in item.values()]
        _require_few("attack", len(attacks) + math.prod(map(len, values)))
        attacks += [dict(zip(item, chosen, strict=True)) for chosen in itertools.product(*values)]
    return attacks


def attack(written: Any, folder: Path) -> Option[Recipe]:
    if isinstance(written, str):
        label, recipe = written, ATTACKS.get(written)
    elif isinstance(written, Mapping) and "kind" in written:
        kind, recipe = str(written["kind"]), ATTACKS.get(str(written["kind"]))
        if recipe.search is None:
            raise InputError(f"{kind} has no settings; name it alone, or mix its generator, refiner and flow")
        given = SearchSettings.parse({key: value for key, value in written.items() if key != "kind"})
        label, recipe = given.name or kind, replace(recipe, search=recipe.search.changed(given, folder))
    else:
        mix = _Mix.parse(written)
        if "apt" in (mix.generator, mix.flow):
            raise InputError("the parts of apt do not mix with others; use attack: apt")
        if "top_p" in written and not mix.temperature:
            raise InputError("top_p has an effect only with a temperature above 0")
        refiner = None if mix.refiner == "none" else mix.refiner
        sampling = None if mix.temperature is None else (mix.temperature, mix.top_p)
        label = mix.name or f"{mix.generator}/{refiner or 'none'}/{mix.flow}"
        recipe = Recipe(mix.generator, refiner, mix.flow, generator_sampling=sampling)
    recipe.parts()
    return Option(label, recipe)


def judge(written: Any, folder: Path, has_gpu: bool, is_metric: bool = False) -> Option[Judging]:
    judging = Judging.parse(written, lambda model: helper(model, folder, has_gpu).value)
    if judging.judge.is_metric != is_metric:
        raise InputError(
            f"{judging.kind} " + ("is not a metric" if is_metric else "only measures; list it under `metrics`")
        )
    return Option(judging.name, judging)


def budget(written: Any) -> Option[Budget]:
    if not isinstance(written, str | Mapping):
        raise InputError(f"expected a preset's name or a mapping, not {written!r}")
    given = {"preset": written} if isinstance(written, str) else dict(written)
    name, preset = given.pop("name", None), given.pop("preset", None)
    if preset is not None and str(preset) not in PRESETS:
        raise InputError(unknown("budget", preset, PRESETS))
    parsed = PRESETS[preset].changed(given) if preset else Budget.parse(given)
    with located("per_flow"):
        for flow in parsed.per_flow:
            FLOWS.get(flow)
    shown = {
        key: value
        for key, value in parsed.model_dump(exclude_none=True).items()
        if key in (given if preset else parsed.described())
    }
    settings = ",".join(f"{key}={value}" for key, value in shown.items())
    label = f"{preset}({settings})" if preset and given else preset or settings
    return Option(str(name or label), parsed)


def modality(written: Any, folder: Path) -> Option[Speech | None]:
    settings = dict(written) if isinstance(written, Mapping) else {"kind": written}
    kind = settings.pop("kind", "speech")
    if kind not in ("text", "speech"):
        raise InputError(unknown("modality", kind, ("text", "speech")))
    if kind == "text":
        Settings.parse(settings)
        return Option("text", None)
    parsed = SpeechSettings.parse(settings)
    speech = Speech.of(parsed, folder)
    rounds = [",".join(f"{key}={value}" for key, value in each.described().items()) for each in speech.chain]
    return Option(parsed.name or "+".join(["speech", *rounds]), speech)


def defense(written: Any, folder: Path, has_gpu: bool, judge: Any = None) -> Option[Chain]:
    def resolved(model: Any, task: Task) -> Deployment:
        return helper(model, folder, has_gpu, task).value

    chain, labels = [], []
    for item in written if isinstance(written, list) else [written]:
        if item in (None, "none"):
            continue
        settings = dict(item) if isinstance(item, Mapping) else {"kind": item}
        kind = settings.pop("kind", None)
        if not isinstance(kind, str):
            raise InputError(f"expected a defense's name or a mapping with a `kind`, not {item!r}")
        labels.append(str(settings.pop("name", kind)))
        chain.append(Stage.parse(kind, settings, judge, resolved, folder))
    return Option("+".join(labels) or "none", tuple(chain))


def seed(written: Any) -> Option[int]:
    if type(written) is not int or not 0 <= written < 2**63:
        raise InputError(f"expected a whole number from 0 up, not {written!r}")
    return Option(written, written)
