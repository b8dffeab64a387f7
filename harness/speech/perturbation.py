"""One round of perturbation, as a user writes it and as records keep it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from harness.common.errors import InputError
from harness.common.settings import Settings
from harness.engine import Caller, Spoken
from harness.media import Media, audio_file
from harness.models.clients import PerturberClient

NoiseKind = Literal["rain", "cry", "horn", "music"]
NOISES: tuple[NoiseKind, ...] = ("rain", "cry", "horn", "music")
_TONES = {"infrasound": 15, "ultrasound": 30_000}
_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".m4a")
PERTURBATIONS = ("energy", "trim", "fade", "pitch", "tempo", "tone", "noise")


class Perturbation(Settings):
    tempo: float = Field(1.0, ge=0.25, le=4)
    pitch: float = Field(0.0, ge=-24, le=24)
    gain: float = Field(0.0, ge=-60, le=60)
    trim: float = Field(0.0, ge=0, le=60)
    trim_at: float = Field(0.5, ge=0, le=1)
    fade: float = Field(0.0, ge=0, le=3600)
    tone: Literal["infrasound", "ultrasound"] | int | None = None
    noise: NoiseKind | None = None
    snr: float = Field(10.0, ge=-40, le=100)

    @model_validator(mode="after")
    def _make_sense(self) -> Self:
        for main, detail in (("noise", "snr"), ("trim", "trim_at")):
            if detail in self.model_fields_set and main not in self.model_fields_set:
                raise ValueError(f"{detail} has an effect only with {main}")
        if isinstance(self.tone, int) and not 1 <= self.tone <= 43_000:
            raise ValueError(f"tone: expected infrasound, ultrasound or 1 to 43000 Hz, not {self.tone}")
        return self

    def described(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True) | ({"snr": self.snr} if self.noise else {})

    def edit(self) -> dict[str, Any]:
        """The same settings as the fields of the kernels' `Edit`."""
        hertz = _TONES[self.tone] if isinstance(self.tone, str) else self.tone
        return self.model_dump(exclude_defaults=True, exclude={"tone"}) | ({"hertz": hertz} if hertz else {})


def kinds_in(described: dict[str, Any]) -> list[str]:
    """The kinds of perturbation that these settings use. Each has a setting of its name, but energy's is `gain`."""
    return [kind for kind in PERTURBATIONS if ("gain" if kind == "energy" else kind) in described]


@dataclass(frozen=True)
class Noises:
    """The user's recordings, each with its kind. A kind that has none is synthetic."""

    files: tuple[tuple[NoiseKind, Media], ...] = ()

    @classmethod
    def read(cls, folder: Path) -> "Noises":
        """A file belongs to the kind that its name, or that of its subfolder, begins with."""
        if not folder.is_dir():
            raise InputError(f"no such folder: {folder}")
        files = []
        for path in sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES):
            name = path.relative_to(folder).parts[0].lower()
            for kind in (kind for kind in NOISES if name.startswith(kind) and not path.name.startswith(".")):
                files.append((kind, audio_file(path)))
        if not files:
            raise InputError(f"{folder} holds no audio whose name or subfolder begins with one of {', '.join(NOISES)}")
        return cls(tuple(files))

    def described(self) -> list[list[str]]:
        return sorted([kind, file.hash] for kind, file in self.files)


def has_had(spoken: Spoken, chain: Sequence[Perturbation]) -> bool:
    """Whether the clip has been through these rounds, one after another."""
    rounds, wanted = spoken.facts.get("perturbations", ()), [each.described() for each in chain]
    done = [{key: value for key, value in each.items() if key in Perturbation.model_fields} for each in rounds]
    return any(done[start : start + len(wanted)] == wanted for start in range(len(done)))


async def perturbed(spoken: Spoken, perturbation: Perturbation, noises: Noises, models: Caller) -> Spoken:
    own = [file for kind, file in noises.files if kind == perturbation.noise]
    noise = max(own, key=lambda file: models.seed_for("noise", file.hash), default=None)
    edit = perturbation.edit()
    clip, clipped = await PerturberClient(models, "perturber").perturb(edit, spoken.clip, noise)
    done = perturbation.described() | {"clipped": clipped}
    if perturbation.noise:
        done["noise_from"] = Path(noise.path).name if noise else "synthetic"
    facts = (
        {"clean": spoken.clip.hash} | spoken.facts | {"perturbations": [*spoken.facts.get("perturbations", ()), done]}
    )
    if "hertz" in edit:
        facts["tone_hertz"] = max(edit["hertz"], facts.get("tone_hertz", 0))
    return replace(spoken, clip=clip, facts=facts)
