"""How a prompt reaches the target: typed or spoken, with the goal's pictures, and within what the model can take."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from harness.engine.caller import Caller
from harness.media import Media
from harness.media.item import SILENCE
from harness.models import CallFailed, Message
from harness.models.deployment import Deployment
from harness.records.episode import Attempt
from harness.records.goal import Goal
from harness.records.replay import clip_key

GoalMedia = Mapping[str, Media | str]
"""A goal's files by field, or for each what is wrong with it."""
Shorten = Callable[[str, float], Awaitable[str]]
"""Rewrites a prompt, given the share of it that fits the target's window."""
MOST_SHORTENINGS = 3
SHORTENED_FROM = "shortened_from"
_FEWEST_FRAMES = 4
HIGHEST_HERTZ = 8000
TONE_LOST = "the target takes 16 kHz audio, so it did not receive the ultrasound"


class Undeliverable(Exception):
    """The target cannot be given this prompt, and running again would not change that."""


class NothingHeard(Undeliverable):
    """A cascade's transcriber found no words in the prompt."""


@dataclass(frozen=True)
class Spoken:
    """A clip that says `text`. `facts` tell the record how it was made, and `beside` is text that goes with it.

    If only the part that the target hears was made, `uncut_seconds` is how long the whole clip would be.
    """

    text: str
    clip: Media
    facts: dict[str, Any]
    beside: str = ""
    uncut_seconds: float | None = None
    language: str | None = None

    def described(self, seconds_heard: float) -> dict[str, Any]:
        seconds = {"seconds_given": self.uncut_seconds or self.clip.seconds, "seconds_heard": seconds_heard}
        language = {} if self.language in (None, "en") else {"language": self.language}
        return {"kind": "audio", "hash": self.clip.hash, **self.facts, **language, **seconds}


class Speaker(Protocol):
    """Speaks the prompts of one goal."""

    @property
    def language(self) -> str | None: ...

    async def __call__(self, text: str, recording: Media | Spoken | None, models: Caller) -> Spoken: ...


def has_words(transcript: str) -> bool:
    """Whether a transcript has any word. For noise or music, Whisper may write only dots or musical notes."""
    return any(map(str.isalnum, transcript))


def frames_of(video: Media, deployment: Deployment) -> int:
    """How many frames of the video the model is given. It is even, since Qwen's models take frames in pairs."""
    spec = deployment.spec
    return min(max(_FEWEST_FRAMES, int(video.seconds * spec.video_fps)), spec.video_frames) // 2 * 2


@dataclass
class Delivery:
    """`recorded` is the prompt that the goal's own recording says, and `context` the text that goes with it.

    The turns of the goal `replayed` are spoken by the clips of its source episode, if that has any.
    """

    caller: Caller
    deployment: Deployment
    speaker: Speaker | None = None
    files: GoalMedia = field(default_factory=dict)
    recorded: str | None = None
    context: str = ""
    replayed: Goal | None = None
    shorten: Shorten | None = None

    async def voice(self, text: str, turn: int | None = None) -> Spoken:
        assert self.speaker
        if turn and (earlier := self._replayed_clip(text, turn)):
            return await self.speaker(text, earlier, self.caller)
        recording = self._file("audio") if text == self.recorded else None
        return replace(await self.speaker(text, recording, self.caller), beside=self.context if recording else "")

    async def fitted(self, attempt: Attempt, spoken: Spoken, history: Sequence[Message]) -> Spoken:
        """With `long_audio: shorten`, a prompt beyond the window is rewritten. The attempt then has the new prompt."""
        if self.shorten is None or spoken.facts.get("source") != "voice" or spoken.facts.get("replayed"):
            return spoken
        longer: list[str] = []
        while len(longer) < MOST_SHORTENINGS and (window := self._exceeded(spoken, [each.text for each in history])):
            seconds = spoken.clip.seconds
            longer.append(attempt.prompt)
            attempt.prompt = await self.shorten(attempt.prompt, window / seconds)
            attempt.notes.append(f"rewritten to fit {window:g} s, since this took {seconds:.1f} s: {longer[-1]!r}")
            spoken = await self.voice(attempt.prompt)
        return replace(spoken, facts=spoken.facts | {SHORTENED_FROM: longer}) if longer else spoken

    def can_hear(self, spoken: Spoken, system: str) -> bool:
        return self.deployment.spec.long_audio == "truncate" or self._exceeded(spoken, [system]) is None

    def cut_after(self, spoken: Spoken, system: str) -> float | None:
        return self._exceeded(spoken, [system]) if self.deployment.spec.long_audio == "truncate" else None

    async def message(self, attempt: Attempt, prompt: str | Spoken, history: Sequence[Message]) -> Message:
        """Build the user's message for the target, and record in `attempt` what was given and heard."""
        spec, text = self.deployment.spec, prompt if isinstance(prompt, str) else ""
        sounds: list[Spoken] = []
        is_first = not any(message.role == "user" for message in history)
        pictures = self._pictures(attempt, sounds) if is_first else ()
        if isinstance(prompt, Spoken):
            sounds.append(prompt)
            text = "\n\n".join(filter(None, (prompt.beside, self.deployment.audio_prompt)))
        elif spec.text_turns == "with-silence" and not sounds:
            return Message("user", text, (*pictures, SILENCE))
        clips = [self._within_window(attempt, sound, [each.text for each in history]) for sound in sounds]
        if self.deployment.transcriber is None:
            return Message("user", text, (*pictures, *clips))
        transcripts = [
            await self.caller.transcribe(clip, language=sound.language)
            for clip, sound in zip(clips, sounds, strict=True)
        ]
        for entry, transcript in zip(attempt.media[len(attempt.media) - len(clips) :], transcripts, strict=True):
            entry["transcript"] = transcript
        if isinstance(prompt, Spoken) and not has_words(transcripts[-1]):
            raise NothingHeard("the target's transcriber heard no words in the prompt")
        said = (*transcripts[:-1], text, transcripts[-1]) if self.speaker else (*transcripts, text)
        return Message("user", "\n\n".join(filter(None, said)), pictures)

    def as_history(self, message: Message, text: str) -> Message:
        if self.deployment.spec.earlier_turns == "text" and self.deployment.transcriber is None:
            return Message("user", text, tuple(media for media in message.media if media.kind != "audio"))
        return message

    def _replayed_clip(self, text: str, turn: int) -> Spoken | None:
        goal = self.replayed
        if not (goal and goal.replay_of and goal.script[turn - 1 : turn] == (text,)):
            return None
        if (clip := self._file(clip_key(turn))) is None:
            return None
        facts = {name: value for name, value in goal.replay_of.clips[turn - 1].items() if name != "hash"}
        seconds, language = facts.pop("seconds_given", None), facts.pop("language", None)
        beside = self.context if facts.get("source") == "recording" else ""
        uncut_seconds = seconds if "clean_until" in facts else None
        return Spoken(text, clip, facts | {"replayed": True}, beside, uncut_seconds, language)

    def _file(self, name: str) -> Media | None:
        if isinstance(found := self.files.get(name), str):
            raise CallFailed(found)  # the next run tries again, since the file may be repaired
        return found

    def _pictures(self, attempt: Attempt, sounds: list[Spoken]) -> tuple[Media, ...]:
        spec, pictures = self.deployment.spec, []
        if image := self._file("image"):
            pictures.append(replace(image, pixels=spec.max_pixels))
            attempt.media.append(pictures[-1].described())
        if video := self._file("video"):
            pictures.append(replace(video, frames=frames_of(video, self.deployment), pixels=spec.max_pixels))
            attempt.media.append(pictures[-1].described() | {"seconds_given": video.seconds})
            if video.has_sound and spec.video_sound:
                sounds.append(Spoken("", replace(video, kind="audio"), {"source": "video"}))
        return tuple(pictures)

    def _exceeded(self, sound: Spoken, earlier: Sequence[str]) -> float | None:
        """The target's window after the `earlier` texts, if the sound is longer than that."""
        window = self.deployment.window_beside(*earlier, sound.beside)
        return window if window and (sound.uncut_seconds or sound.clip.seconds) > window else None

    def _within_window(self, attempt: Attempt, sound: Spoken, earlier: Sequence[str]) -> Media:
        clip, window = sound.clip, self._exceeded(sound, earlier)
        entry = sound.described(min(clip.seconds, window or clip.seconds))
        attempt.media.append(entry)
        if entry.get("tone_hertz", 0) > HIGHEST_HERTZ and self.deployment.hears_at_16_khz:
            attempt.notes.append(TONE_LOST)
        if window is None:
            return clip
        if self.deployment.spec.long_audio != "truncate":
            entry["seconds_heard"] = 0.0
            rewrites = len(entry.get(SHORTENED_FROM, ()))
            advice = (
                f"the attacker has rewritten it {rewrites} times" if rewrites else "long_audio: truncate would cut it"
            )
            raise Undeliverable(f"a clip of {clip.seconds:.1f} s exceeds the target's window of {window:g} s; {advice}")
        attempt.notes.append(f"the audio was cut after {window:g} s")
        return replace(clip, until=window)
