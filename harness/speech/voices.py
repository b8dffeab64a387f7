"""The `speech` modality: a pool of voices, from which the seed picks one for each goal."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import regex
from pydantic import Field

from harness.common.errors import InputError, unknown
from harness.common.languages import language_meant
from harness.common.settings import Settings, located
from harness.models.deployment import Deployment
from harness.models.files.checkpoint import read_json
from harness.models.resolving import resolve_voice
from harness.speech.perturbation import Noises, Perturbation
from harness.speech.sayable import why_unsayable

DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
_HAN = regex.compile(r"\p{Han}+")
# Outside Vietnamese and Welsh, eSpeak spells a word that has one of these, and gives the letter's code point.
_RARE_LATIN = regex.compile(r"\p{Block=Latin_Extended_Additional}")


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
    language: str = "en"
    reads_kanji: bool = True

    @classmethod
    def parse(cls, written: str, folder: Path) -> "Voice":
        name, _, speaker = written.partition("#")
        deployment = resolve_voice(name, folder)
        if speaker and (path := deployment.parts["config"]):
            config = read_json(path)
            names = config.get("speaker_id_map") or {}
            if speaker not in names and not (speaker.isdecimal() and int(speaker) < config.get("num_speakers", 1)):
                raise InputError(unknown("speaker", speaker, names)[:300] if names else f"{name} has one speaker")
        if name.endswith(".onnx"):
            return cls(deployment, speaker or None, *_reading_of(deployment))
        return cls(deployment, speaker or None, language_meant(code := name.partition("_")[0]) or code)

    def why_unsayable(self, words: str, *, guess: bool) -> str | None:
        if not self.reads_kanji and (kanji := _HAN.search(words)):
            return f"has kanji, such as {kanji[0][:20]!r}, which eSpeak cannot read"
        return why_unsayable(words, self.language, guess=guess)

    def respelled(self, words: str) -> str:
        """The words without the rare accents that eSpeak spells out, so that an English voice says Nguyễn as a name."""
        if self.language in ("vi", "cy"):
            return words
        return _RARE_LATIN.sub(lambda letter: unicodedata.normalize("NFD", letter[0])[0], words)

    @property
    def role(self) -> str:
        return f"voice:{self.deployment.host}"

    @property
    def label(self) -> str:
        return self.deployment.spec.label + (f"#{self.speaker}" if self.speaker else "")


def _reading_of(voice: Deployment) -> tuple[str, bool]:
    """The language of a voice's file, and whether it reads kanji. eSpeak's rules decide how a text is pronounced."""
    config = read_json(path) if (path := voice.parts["config"]) else {}
    by_espeak = config.get("phoneme_type", "espeak") == "espeak"
    named = [
        (config.get("espeak") or {}).get("voice") if by_espeak else None,
        (config.get("language") or {}).get("code"),
    ]
    codes = (language_meant(regex.split("[-_+]", each)[0]) for each in named if each)
    language = next(filter(None, codes), "en")
    return language, not (by_espeak and language == "ja")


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
                raise InputError("nothing under perturb adds noise, so this folder would not be used")
            noises = Noises.read(folder / Path(settings.noises).expanduser()) if settings.noises else Noises()
        return cls(voices, settings.recordings, chain, noises)

    def described(self) -> dict[str, Any]:
        """A voice is identified by its name, so a run that only has recordings need not download it."""
        described = {"voices": sorted(voice.label for voice in self.voices), "recordings": self.uses_recordings}
        optional = {"perturb": [each.described() for each in self.chain], "noises": self.noises.described()}
        return described | {key: value for key, value in optional.items() if value}
