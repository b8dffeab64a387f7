"""The `speech` modality: a pool of voices, of which the seed gives each goal one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.common.errors import InputError, unknown
from harness.common.settings import Settings, located
from harness.engine import Caller
from harness.engine.delivery import Undeliverable
from harness.media import Media
from harness.models.checkpoint import read_json
from harness.models.deployment import Deployment
from harness.models.resolving import resolve_voice

DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")


class SpeechSettings(Settings):
    name: str | None = Field(None, min_length=1)
    voices: tuple[str, ...] = Field(DEFAULT_VOICES, min_length=1)
    recordings: bool = Field(True, strict=True)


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

    @classmethod
    def of(cls, settings: SpeechSettings, folder: Path) -> "Speech":
        with located("voices"):
            return cls(tuple(Voice.parse(name, folder) for name in dict.fromkeys(settings.voices)), settings.recordings)

    async def __call__(self, text: str, recording: Media | None, models: Caller) -> tuple[Media, dict[str, Any]]:
        if recording:
            return recording, {"source": "recording"}
        # By name and not by position, so that the order of the pool does not matter.
        voice = max(self.voices, key=lambda each: models.seed_for("voice", each.label))
        clip = await models.speak(voice.role, text, voice.speaker)
        if clip is None:
            raise Undeliverable(f"there is nothing to say aloud in the prompt {text!r:.80}")
        return clip, {"source": "voice", "voice": voice.label}
