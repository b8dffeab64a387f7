"""The public interface as plain data, and the changes to it that would break a user's program."""

import inspect
import pkgutil
from dataclasses import fields, is_dataclass
from enum import EnumType
from typing import Literal, get_args, get_origin, get_type_hints

import pydantic
import typer

from harness.cli import app
from harness.common.registry import Registry
from harness.experiment.attacking import NamedAttack
from harness.speech.search import SearchSettings

_REQUIRED = inspect.Parameter.empty
# The pins find experiment keys and results through private classes. These are the ones that have moved since.
_MOVED = {
    "harness.experiment.axes:_Mix": "harness.experiment.attacking:MixedAttack",
    "harness.speech.search:SearchSettings": "tests.support.interface:SearchKeys",
    "harness.experiment.goals:GoalSource": "harness.datasets.goals:GoalSource",
    "harness.experiment.layout:Layout": "harness.experiment.arrangement:Layout",
    "harness.runtime.model_check:ModelCheck": "harness.workflows.model_check:ModelCheck",
}


class SearchKeys(SearchSettings):
    """A search's own keys, and the `name` that every attack takes."""

    name: str | None = NamedAttack.model_fields["name"]


def _shown(default):
    """Only plain values, since the text of another object may change without harm."""
    if isinstance(default, tuple | list):
        return f"[{', '.join(map(_shown, default))}]"
    if isinstance(default, str):
        return repr(str(default))
    return repr(default) if default is None or isinstance(default, int | float) else "..."


def _entry(name, default):
    return name if default is _REQUIRED else f"{name}={_shown(default)}"


def signature_of(thing):
    """The positional parameters in order, then "*", and then those that go only by name. Each has its default."""
    if inspect.isclass(thing) and issubclass(thing, pydantic.BaseModel):
        defaults = {
            field.alias or name: _REQUIRED if field.is_required() else field.get_default(call_default_factory=True)
            for name, field in thing.model_fields.items()
        }
        return ["*", *(_entry(*each) for each in defaults.items())]
    ordered, named = [], []
    for name, parameter in inspect.signature(thing).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            named.append("**=...")
        elif name not in ("self", "cls"):
            (named if parameter.kind is parameter.KEYWORD_ONLY else ordered).append(_entry(name, parameter.default))
    return [*ordered, "*", *named]


def choices_of(settings):
    """Each `key: value` for the keys that take one of a few words."""

    def words(annotation):
        inner = get_args(annotation)
        return inner if get_origin(annotation) is Literal else [word for each in inner for word in words(each)]

    return [f"{key}: {word}" for key, field in settings.model_fields.items() for word in words(field.annotation)]


def members_of(thing):
    declared = [field.name for field in fields(thing)] if is_dataclass(thing) else []
    return {*dir(thing), *declared, *getattr(thing, "model_fields", ())}


def commands(command=None, name="harness"):
    command = command or typer.main.get_command(app)
    found = {name: command}
    for word, each in getattr(command, "commands", {}).items():
        found |= commands(each, f"{name} {word}")
    return found


def command_signature(command):
    ordered, named = [], []
    for parameter in command.params:
        default = _REQUIRED if parameter.required else parameter.default
        if parameter.param_type_name == "argument":
            ordered.append(_entry(parameter.name, default))
        else:
            named += [_entry(flag, default) for flag in (*parameter.opts, *parameter.secondary_opts)]
    return [*ordered, "*", *named]


def command_forms(command):
    """How each flag may be written: alone, repeated, or with one of a few words."""
    forms = []
    for parameter in command.params:
        flag, kind = parameter.opts[0], get_type_hints(command.callback)[parameter.name]
        words = kind if isinstance(kind, EnumType) else parameter.metavar.split("|") if parameter.metavar else ()
        forms += [f"{flag} {word}" for word in words if len(words) > 1]
        forms += [f"{flag} repeats"] * (parameter.multiple or parameter.nargs == -1)
        if parameter.param_type_name == "option":
            forms.append(f"{flag} {'stands alone' if parameter.is_flag else 'takes a value'}")
    return forms


def resolve(name):
    """`module:attribute.attribute`, where `DEFENSES.filter` is a registry's item."""
    module, _, path = _MOVED.get(name, name).partition(":")
    thing = pkgutil.resolve_name(module)
    for part in filter(None, path.split(".")):
        thing = thing.get(part) if isinstance(thing, Registry) else getattr(thing, part)
    return thing


def breaks(old, new):
    """Why a call that suited the signature `old` may not suit `new`."""
    old_order, new_order = ([each.partition("=")[0] for each in side[: side.index("*")]] for side in (old, new))
    was, now = (dict(each.partition("=")[::2] for each in side if each != "*") for side in (old, new))
    found = [f"{name} is gone" for name in was if name not in now]
    found += [f"{name} is new, and required" for name, default in now.items() if name not in was and not default]
    found += [
        f"the default of {name} was {was[name]}" for name in was if was[name] and was[name] != now.get(name, was[name])
    ]
    return found + [f"the order was {', '.join(old_order)}"] * (new_order[: len(old_order)] != old_order)
