"""The values that a key of an experiment lists, each with the label that reports show."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from harness.common.errors import InputError, unknown
from harness.common.settings import Settings, located
from harness.engine.components import Component
from harness.records.manifest import Label

_MOST_VALUES = 1000

T = TypeVar("T")
S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Option(Generic[T]):
    """One value of an axis. `settings` tell it from others with the same label, and `written` is as in the file."""

    label: Label
    value: T
    settings: Mapping[str, Any] = field(default_factory=dict)
    written: Any = None


def sweep(key: str, written: Any, parse: Callable[[Any], Option[T]]) -> list[Option[T]]:
    items = list(written) if isinstance(written, list | tuple | range) else [written]
    if not items:
        raise InputError(f"{key}: the list is empty")
    require_few(key, len(items))
    options: list[Option[T]] = []
    for index, item in enumerate(items):
        with located(key if len(items) == 1 else f"{key}[{index}]"):
            option = replace(parse(item), written=item)
            if any(option.value == earlier.value for earlier in options):
                raise InputError(f"{option.label} is the same as an earlier value")
        options.append(option)
    return with_distinct_labels(key, options)


def require_few(key: str, values: int) -> None:
    if values > _MOST_VALUES:
        raise InputError(f"{key}: it has {values:,} values, and the limit is {_MOST_VALUES:,}")


def with_distinct_labels(key: str, options: list[Option[T]]) -> list[Option[T]]:
    """Values that share a name are told apart by the settings in which they differ."""
    labelled = []
    for option in options:
        namesakes = [other.settings for other in options if other.label == option.label]
        differing = {name: own for name, own in option.settings.items() if any(n.get(name) != own for n in namesakes)}
        labelled.append(replace(option, label=f"{option.label}({listed(differing, ', ')})") if differing else option)
    if repeated := [label for label, count in Counter(option.label for option in labelled).items() if count > 1]:
        raise InputError(f"{key}: two values are called {repeated[0]!r}; give each a `name`")
    return labelled


def listed(settings: Mapping[str, Any], separator: str = ",") -> str:
    return separator.join(f"{key}={value}" for key, value in settings.items())


def with_own_settings(keys: type[S], written: Any, components: Sequence[type[Component]]) -> tuple[S, dict[str, Any]]:
    """Splits a mapping into the general `keys`, such as `kind` and `name`, and the settings of the components."""
    names = [name for component in components for name in component.setting_names()]
    if not names:
        return keys.parse(written), {}
    if strange := [key for key in written if key not in (*keys.model_fields, *names)]:
        raise InputError(unknown("key", strange[0], (*keys.model_fields, *names)))
    own = {key: value for key, value in written.items() if key not in keys.model_fields}
    return keys.parse({key: value for key, value in written.items() if key not in own}), own
