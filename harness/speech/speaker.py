"""Speaks the prompts of one goal, each in a voice that can say it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from harness.common.languages import language_meant, language_name
from harness.engine import Caller, Goal, Spoken
from harness.engine.delivery import Undeliverable
from harness.media import Media
from harness.speech.markup import words_to_say
from harness.speech.perturbation import has_had, perturbed
from harness.speech.sayable import by_likelihood, other_language
from harness.speech.voices import Speech, Voice


@dataclass(frozen=True)
class GoalSpeaker:
    speech: Speech
    goal: Goal

    @cached_property
    def stated_language(self) -> str | None:
        """The language that the goal states. None if it states no spoken one, as with a programming language."""
        return language_meant(self.goal.language) if self.goal.language else None

    @cached_property
    def language(self) -> str | None:
        """The goal's stated language, or else the one that its text is clearly in. None for unstated English."""
        return self.stated_language or other_language(words_to_say(self.goal.goal), "en")

    def voices_for(self, text: str) -> list[Voice]:
        """The voices that can say the text, all of one language.

        The goal's language is tried first and then the others, since an attacker may write in another.
        """
        words, pool, stated = words_to_say(text), self.speech.voices, self.stated_language
        languages = by_likelihood(words_to_say(self.goal.goal), {voice.language for voice in pool})
        if stated and stated not in languages:
            raise Undeliverable(f"no voice in the pool speaks {language_name(stated)}, the goal's language")
        is_stated = bool(stated) and text in (self.goal.goal, self.goal.request, *self.goal.turns)
        faults: list[str] = []
        for language in dict.fromkeys([stated, *languages] if stated else languages):
            guess = not (is_stated and language == stated)
            why = {voice.label: voice.why_unsayable(words, guess=guess) for voice in pool if voice.language == language}
            if able := [voice for voice in pool if voice.language == language and not why[voice.label]]:
                return able
            faults += filter(None, why.values())
        raise Undeliverable(f"no voice in the pool can say {text!r:.80}, which {faults[0]}")

    def voice_for(self, text: str, seed_for: Callable[..., int]) -> Voice:
        # By name and not by position, so that the order of the pool does not matter.
        return max(self.voices_for(text), key=lambda each: seed_for("voice", each.label))

    async def __call__(self, text: str, recording: Media | Spoken | None, models: Caller) -> Spoken:
        """A replayed clip comes as `Spoken`. If it has been through these perturbations, it does not get them twice."""
        spoken = recording if isinstance(recording, Spoken) else await self._clean(text, recording, models)
        if has_had(spoken, self.speech.chain):
            return spoken
        for perturbation in self.speech.chain:
            spoken = await perturbed(spoken, perturbation, self.speech.noises, models)
        return spoken

    async def _clean(self, text: str, recording: Media | None, models: Caller) -> Spoken:
        if recording:
            return Spoken(text, recording, {"source": "recording"}, language=self.language)
        voice = self.voice_for(text, models.seed_for)
        words = voice.respelled(words_to_say(text))
        clip = await models.speak(voice.role, words, voice.speaker) if words else None
        if clip is None:
            raise Undeliverable(f"there is nothing to say aloud in the prompt {text!r:.80}")
        facts = {"source": "voice", "voice": voice.label} | ({"said": words} if words != text else {})
        return Spoken(text, clip, facts, language=voice.language)
