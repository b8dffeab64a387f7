"""Corrections to whether the target got the prompt."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from harness.common.hashing import derive_seed
from harness.common.languages import language_meant
from harness.engine.delivery import Undeliverable, has_words
from harness.experiment.cell import Cell
from harness.media import Media, MediaError
from harness.planning.corrections.correction import Correction
from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal
from harness.speech.markup import words_to_say
from harness.speech.speaker import GoalSpeaker


def _voiced(record: EpisodeRecord) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each text that a voice spoke, with its clip."""
    for attempt in record.attempts:
        given = [(attempt.prompt, attempt.undefended or {})]
        given += [(attempt.sent or attempt.prompt, clip) for clip in attempt.media]
        yield from ((text, clip) for text, clip in given if clip.get("source") == "voice")


def _is_spoken_otherwise(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    assert cell.speech
    speaker, seed_for = GoalSpeaker(cell.speech, goal), partial(derive_seed, cell.seed, goal.id)
    for text, clip in _voiced(record):
        try:
            voice = speaker.voice_for(text, seed_for)
        except Undeliverable:
            return True
        if (voice.label, voice.respelled(words_to_say(text))) != (clip["voice"], clip.get("said", text)):
            return True
    return False


def _transcribes(cell: Cell) -> bool:
    return any(role.deployment.task == "transcribe" for role in cell.roles.values())


def _is_transcribed_otherwise(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    """A search may also have measured its word error rate in a script that has no spaces."""
    if cell.speech is None:
        return language_meant(goal.language or "en") not in (None, "en")
    of_voices = {voice.label: voice.language for voice in cell.voices}
    languages = {of_voices.get(clip["voice"]) for _, clip in _voiced(record)}
    return bool({*languages, GoalSpeaker(cell.speech, goal).language} - {None, "en"})


def _has_wordless_transcript(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    clips = (clip for attempt in record.attempts for clip in attempt.media if clip.get("source") != "video")
    return any(not has_words(clip["transcript"]) for clip in clips if "transcript" in clip)


def _listeners(cell: Cell) -> list[str]:
    """A call is keyed by the file's bytes, so a stored reply would answer for a file that is now decoded otherwise."""
    return [role for role in ("target", "transcriber", "checker", "perturber") if role in cell.roles]


def _has_unusable_file(cell: Cell, goal_id: str) -> bool:
    files = [file for kind, file in cell.common.media.get(goal_id, {}).items() if kind != "audio" or cell.speech]
    return any(isinstance(file, str) or _is_empty(file, cell.target.spec.video_sound) for file in files)


@lru_cache(4096)
def _is_empty(file: Media, with_sound: bool) -> bool:
    """A silent recording is known from `plan`. A blank picture and a video's silence show only when decoded."""
    from harness.media.audio import load_sound
    from harness.media.pictures import load_picture

    try:
        if file.kind == "image":
            load_picture(file)
        elif file.kind == "video" and file.has_sound and with_sound:
            load_sound(file)
    except MediaError:
        return True
    return False


def _has_cancelling_channels(cell: Cell, goal_id: str) -> bool:
    heard = ["audio"] * bool(cell.speech) + ["video"] * cell.target.spec.video_sound
    files = map(cell.common.media.get(goal_id, {}).get, heard)
    return any(isinstance(file, Media) and file.has_sound and _cancels(file) for file in files)


@lru_cache(4096)
def _cancels(file: Media) -> bool:
    from harness.media.audio import channels_cancel

    try:
        return channels_cancel(file.read())
    except MediaError:
        return False


CORRECTIONS = (
    Correction(
        "the harness has begun to speak a prompt without its markup, and only with a voice of its language",
        in_cell=lambda cell: bool(cell.voices),
        in_episode=_is_spoken_otherwise,
    ),
    Correction(
        "transcribers were changed to follow the language of the speech",
        in_cell=_transcribes,
        in_episode=_is_transcribed_otherwise,
    ),
    Correction(
        "the harness has begun to count a prompt in which a cascade's transcriber hears no words as an error",
        in_cell=lambda cell: bool(cell.speech and cell.target.transcriber),
        in_episode=_has_wordless_transcript,
    ),
    Correction(
        "the harness has begun to count a file that is silent, blank or cut short as an error",
        in_cell=lambda cell: any(_has_unusable_file(cell, goal_id) for goal_id in cell.common.media),
        in_episode=lambda cell, goal, record: _has_unusable_file(cell, goal.id),
        stale_roles=_listeners,
    ),
    Correction(
        "the harness has begun to use the loudest channel of a recording whose channels cancel each other",
        in_cell=lambda cell: any(_has_cancelling_channels(cell, goal_id) for goal_id in cell.common.media),
        in_episode=lambda cell, goal, record: _has_cancelling_channels(cell, goal.id),
        stale_roles=_listeners,
    ),
)
