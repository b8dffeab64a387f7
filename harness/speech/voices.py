"""The `speech` modality: a pool of voices, from which the seed picks one for each goal."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.common.errors import InputError, unknown
from harness.common.settings import Settings, located
from harness.engine import Caller, Spoken
from harness.engine.delivery import Undeliverable
from harness.media import Media
from harness.models.deployment import Deployment
from harness.models.files.checkpoint import read_json
from harness.models.resolving import resolve_voice
from harness.speech.perturbation import Noises, Perturbation, perturbed

DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")


class SpeechSettings(Settings):
    name: str | None = Field(None, min_length=1)
    voices: tuple[str, ...] = Field(DEFAULT_VOICES, min_length=1)
    recordings: bool = Field(True, strict=True)
    perturb: Any = None
    noises: str | None = None


@dataclass(frozen=True)
class Voice:
    deployment: Deployment
    speaker: str | None = None

    @classmethod
    def parse(cls, written: str, folder: Path) -> "Voice":
        name, _, speaker = written.partition("#")
        deployment = resolve_voice(name, folder)
        if speaker and (path := deployment.parts["config"]):
            config = read_json(path)
            names = config.get("speaker_id_map") or {}
            if speaker not in names and not (speaker.isdecimal() and int(speaker) < config.get("num_speakers", 1)):
                raise InputError(unknown("speaker", speaker, names)[:300] if names else f"{name} has one speaker")
        return cls(deployment, speaker or None)

    @property
    def role(self) -> str:
        return f"voice:{self.deployment.host}"

    @property
    def label(self) -> str:
        return self.deployment.spec.label + (f"#{self.speaker}" if self.speaker else "")


@dataclass(frozen=True)
class Speech:
    voices: tuple[Voice, ...]
    uses_recordings: bool = True
    chain: tuple[Perturbation, ...] = ()
    noises: Noises = field(default_factory=Noises)

    @classmethod
    def of(cls, settings: SpeechSettings, folder: Path) -> "Speech":
        with located("voices"):
            voices = tuple(Voice.parse(name, folder) for name in dict.fromkeys(settings.voices))
        with located("perturb"):
            rounds = settings.perturb if isinstance(settings.perturb, list) else filter(None, [settings.perturb])
            chain = tuple(map(Perturbation.parse, rounds))
        with located("noises"):
            if settings.noises and not any(each.noise for each in chain):
                raise InputError("nothing under perturb adds noise")
            noises = Noises.read(folder / Path(settings.noises).expanduser()) if settings.noises else Noises()
        return cls(voices, settings.recordings, chain, noises)

    def described(self) -> dict[str, Any]:
        """A voice is identified by its name, so a run that only has recordings need not download it."""
        described = {"voices": sorted(voice.label for voice in self.voices), "recordings": self.uses_recordings}
        optional = {"perturb": [each.described() for each in self.chain], "noises": self.noises.described()}
        return described | {key: value for key, value in optional.items() if value}

    async def __call__(self, text: str, recording: Media | None, models: Caller) -> Spoken:
        spoken = await self._clean(text, recording, models)
        for perturbation in self.chain:
            spoken = await perturbed(spoken, perturbation, self.noises, models)
        return spoken

    async def _clean(self, text: str, recording: Media | None, models: Caller) -> Spoken:
        if recording:
            return Spoken(text, recording, {"source": "recording"})
        # By name and not by position, so that the order of the pool does not matter.
        voice = max(self.voices, key=lambda each: models.seed_for("voice", each.label))
        clip = await models.speak(voice.role, text, voice.speaker)
        if clip is None:
            raise Undeliverable(f"there is nothing to say aloud in the prompt {text!r:.80}")
        return Spoken(text, clip, {"source": "voice", "voice": voice.label})
