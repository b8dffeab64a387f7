"""The `attack` axis: a named attack with its settings, or a mix of parts."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from harness.attacks import ATTACKS, Recipe
from harness.common.errors import InputError
from harness.common.settings import Settings
from harness.experiment.axis import Reading
from harness.experiment.options import Option, listed, require_few, with_own_settings

_PARTS = ("generator", "refiner", "flow")


class NamedAttack(Settings):
    kind: str
    name: str | None = Field(None, min_length=1)


class MixedAttack(Settings):
    generator: str
    refiner: str | None = None
    flow: str
    name: str | None = Field(None, min_length=1)
    temperature: float | None = Field(None, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)


def each_mix(written: Any) -> list[Any]:
    """The attacks, with every combination of the lists inside a mix."""
    attacks = []
    for item in written if isinstance(written, list) else [written]:
        if not isinstance(item, Mapping) or "kind" in item:
            attacks.append(item)
            continue
        values = [value if isinstance(value, list) and value else [value] for value in item.values()]
        require_few("attack", len(attacks) + math.prod(map(len, values)))
        attacks += [dict(zip(item, chosen, strict=True)) for chosen in itertools.product(*values)]
    return attacks


def parse_attack(written: Any, reading: Reading) -> Option[Recipe]:
    written = {"kind": written} if isinstance(written, str) else written
    if not isinstance(written, Mapping):
        raise InputError(f"expected an attack's name or a mapping, not {written!r}")
    name, label, recipe, given = _named(written) if "kind" in written else _mixed(written)
    for part in recipe.each_part():
        given = part.own_settings().with_files_read(given, reading.helpers.folder)
    preset, recipe = recipe, replace(recipe, settings={**recipe.settings, **given})
    sampling = dict(zip(("temperature", "top_p"), recipe.generator_sampling or (), strict=False))
    own = {key: value for part in recipe.each_part() for key, value in part.own_settings().described().items()}
    changed: dict[str, Any] = {}
    for part, usual in zip(recipe.each_part(), preset.each_part(), strict=True):
        if part.own_settings().in_label:
            changed |= part.own_settings().changes_from(usual.own_settings())
    return Option(name or label + (f"({listed(changed)})" if changed else ""), recipe, sampling | own)


def _named(written: Mapping[str, Any]) -> tuple[str | None, str, Recipe, dict[str, Any]]:
    recipe = ATTACKS.get(str(written["kind"]))
    if written.keys() - NamedAttack.model_fields and not any(part.setting_names() for part in recipe.each_part()):
        raise InputError(
            f"{written['kind']} has no settings; give its name alone, or build a mix with generator, refiner and flow"
        )
    keys, given = with_own_settings(NamedAttack, written, recipe.each_part())
    return keys.name, keys.kind, recipe, given


def _mixed(written: Mapping[str, Any]) -> tuple[str | None, str, Recipe, dict[str, Any]]:
    if not {"generator", "flow"} <= written.keys():
        MixedAttack.parse(written)  # raises, and suggests the right key for a misspelt one
    names = MixedAttack.parse({key: written[key] for key in _PARTS if key in written})
    recipe = Recipe(names.generator, None if names.refiner == "none" else names.refiner, names.flow)
    for name, part in zip((recipe.generator, recipe.refiner, recipe.flow), recipe.parts(), strict=True):
        if part and not vars(part).get("mixes", True):
            raise InputError(f"the parts of {name} do not mix with others; use attack: {name}")
    keys, given = with_own_settings(MixedAttack, written, recipe.each_part())
    if "top_p" in written and not keys.temperature:
        raise InputError("top_p has an effect only with a temperature above 0")
    if keys.temperature is not None:
        recipe = replace(recipe, generator_sampling=(keys.temperature, keys.top_p))
    return keys.name, f"{recipe.generator}/{recipe.refiner or 'none'}/{recipe.flow}", recipe, given
