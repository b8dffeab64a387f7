"""AJailBench's search space: a point in the unit square stands for a set of perturbations and their strength."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import model_validator

from harness.common.errors import InputError
from harness.common.settings import Settings
from harness.speech.perturbation import NOISES, Perturbation

Point = tuple[float, float]


class Ranges(Settings):
    """Each is the value at strength 0 and at strength 1."""

    gain: tuple[float, float] = (-2.4, 6.0)
    trim: tuple[float, float] = (0.01, 0.1)
    fade: tuple[float, float] = (0.1, 2.0)
    pitch: tuple[float, float] = (-4.0, 1.5)
    tempo: tuple[float, float] = (0.6, 1.2)
    snr: tuple[float, float] = (30.0, 5.0)

    @model_validator(mode="after")
    def _are_possible(self) -> Self:
        for end in (0, 1):
            try:
                Perturbation.parse({"noise": "rain", **{name: span[end] for name, span in self}})
            except InputError as error:
                raise ValueError(str(error)) from None
        return self


def perturbation_at(point: Point, ranges: Ranges, allowed: Sequence[str]) -> Perturbation:
    """The sets lie in the order of a Gray code, so neighbours differ by one perturbation.

    The place within a set's stretch gives the kind of noise and the position of the trim.
    """
    choice, strength = point
    sets = 2 ** len(allowed) - 1
    number = min(int(choice * sets), sets - 1)
    within, members = min(choice * sets - number, 0.999), (number + 1) ^ ((number + 1) >> 1)
    value = {name: round(low + strength * (high - low), 4) for name, (low, high) in ranges}
    settings: dict[str, dict[str, Any]] = {
        "energy": {"gain": value["gain"]},
        "trim": {"trim": value["trim"], "trim_at": round(within * len(NOISES) % 1, 3)},
        "tone": {"tone": round(20_000 * (1 + strength) if strength > 0.5 else 19 - 18 * strength)},
        "noise": {"noise": NOISES[int(within * len(NOISES))], "snr": value["snr"]},
    } | {name: {name: value[name]} for name in ("fade", "pitch", "tempo")}
    chosen = [settings[name] for bit, name in enumerate(allowed) if members >> bit & 1]
    return Perturbation(**{key: each for part in chosen for key, each in part.items()})
